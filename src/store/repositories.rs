//! The little that is kept of a repository's artifact: its text in the clear, and hashes of its charts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::artifact::Artifact;
use super::cpu_pool;
use super::files::Files;
use crate::cluster::Client;
use crate::helm::{Summary, template_hash};
use crate::json::{Json, plain, walk};
use crate::yaml;

/// Without an answer more is masked, which is better than a page that does not come.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// The newest contents of each source, by the source's UID.
#[derive(Default)]
pub(super) struct Repositories(Mutex<HashMap<String, Arc<Fetch>>>);

struct Fetch {
    digest: String,
    began: Instant,
    contents: OnceCell<Option<Arc<Contents>>>,
}

pub struct Contents {
    /// Its values, one on each line. Neither a substitution nor SOPS can have put these into a release.
    pub clear_text: Arc<str>,
    /// By folder.
    pub charts: HashMap<String, ChartInGit>,
}

pub struct ChartInGit {
    pub version: String,
    /// A hash of each, by its path in the chart.
    pub templates: BTreeMap<String, u64>,
    /// As `Summary::hash_values` gives it.
    pub defaults: Option<u64>,
    /// It has a `.helmignore` that could keep a template out of the package.
    pub may_ignore_templates: bool,
}

impl Repositories {
    /// Of the source's current artifact. `None` if that cannot be fetched.
    pub async fn contents_of(&self, client: &Client, source: &Value) -> Option<Arc<Contents>> {
        let artifact = Artifact::of(source)?;
        let read = async || {
            let archive = tokio::time::timeout(PATIENCE, artifact.fetch(client)).await.ok()?.ok()?;
            let cut_down =
                |files: Files| Arc::new(Contents { clear_text: clear_text(&files).into(), charts: charts(&files) });
            cpu_pool::run(move || Files::unpack(&archive).ok().map(cut_down)).await.ok()?
        };
        self.fetch_of(source.uid(), &artifact).contents.get_or_init(read).await.clone()
    }

    fn fetch_of(&self, source: &str, artifact: &Artifact) -> Arc<Fetch> {
        let mut fetches = self.0.lock();
        if let Some(fetch) = fetches.get(source)
            && fetch.digest == artifact.digest
            && !(matches!(fetch.contents.get(), Some(None)) && fetch.began.elapsed() > RETRY_AFTER)
        {
            return fetch.clone();
        }
        let fetch =
            Arc::new(Fetch { digest: artifact.digest.clone(), began: Instant::now(), contents: OnceCell::new() });
        fetches.insert(source.into(), fetch.clone());
        fetch
    }
}

fn charts(files: &Files) -> HashMap<String, ChartInGit> {
    let folders = files.iter().filter_map(|(path, _)| path.strip_suffix("Chart.yaml"));
    let chart = |folder: &str| {
        let document = |name: &str| yaml::parse_map(&files.text(&format!("{folder}{name}"))?).ok();
        let own = files.iter().filter_map(|(path, content)| Some((path.strip_prefix(folder)?, content)));
        let templates = own.filter(|(path, _)| path.starts_with("templates/"));
        let ignored = files.text(&format!("{folder}.helmignore")).unwrap_or_default();
        Some(ChartInGit {
            version: plain(document("Chart.yaml")?.at("version")),
            templates: templates.map(|(path, content)| (path.into(), template_hash(content))).collect(),
            defaults: document("values.yaml").map(|defaults| Summary::hash_values(&defaults)),
            may_ignore_templates: ["templates", "test", ".yaml"].iter().any(|word| ignored.contains(word)),
        })
    };
    folders.filter_map(|folder| Some((folder.trim_end_matches('/').to_owned(), chart(folder)?))).collect()
}

/// The keys and values that YAML files have in the clear, one on each line.
pub(super) fn clear_text(files: &Files) -> String {
    let mut values = BTreeSet::new();
    for (_, content) in files.iter().filter(|(path, _)| [".yaml", ".yml"].iter().any(|ending| path.ends_with(ending))) {
        for document in yaml::split(&String::from_utf8_lossy(content)) {
            let Ok(document) = yaml::parse_map(document.text) else { continue };
            // A CRD is large, and holds nobody's values.
            if makes_secret(&document) || document.kind() == "CustomResourceDefinition" {
                continue;
            }
            walk(&document, &mut |node| match node {
                Value::Object(map) => values.extend(map.keys().cloned()),
                Value::String(_) | Value::Number(_) => values.extend([plain(node)]),
                Value::Null | Value::Bool(_) | Value::Array(_) => {}
            });
        }
    }
    Vec::from_iter(values).join("\n")
}

/// A Secret is still a secret if somebody has committed it as it is.
fn makes_secret(document: &Value) -> bool {
    let mut is_found = false;
    walk(document, &mut |node| {
        let has_entries = node.get("stringData").is_some() || node.kind() == "Secret" && node.get("data").is_some();
        is_found |= has_entries || node.get("secretGenerator").is_some();
    });
    is_found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_documents_that_make_no_secret_are_clear() {
        let mut files = Files::default();
        for (path, text) in [
            ("web.yaml", "kind: Secret\nstringData: {a: one}\n---\nspec: {valuesFrom: [{kind: Secret}], b: shown}"),
            ("list.yaml", "kind: List\nitems: [{kind: Secret, data: {a: two}}]"),
            ("kustomization.yaml", "secretGenerator: [{literals: [a=three]}]"),
            ("broken.yaml", "kind: Secret\nstringData: {a: four"),
            ("db.env", "a: five"),
            ("windows.yml", "\u{feff}kind: Secret\r\ndata: {a: six}\r\n---\r\nb: shown too\r\n"),
        ] {
            files.insert(path, text).unwrap();
        }
        assert_eq!(clear_text(&files), "Secret\nb\nkind\nshown\nshown too\nspec\nvaluesFrom");
    }
}
