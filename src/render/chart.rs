//! A chart that is safe to hand to helm: from an artifact, from a release's record, or from the local disk.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context as _, ensure};
use base64::prelude::*;
use regex::Regex;
use serde_json::Value;

use crate::helm::{ChartRef, Record, crds_in};
use crate::json::{Json, hash_of, is_empty, plain, walk};
use crate::store::files::{Files, MOST_BYTES, folder_of};
use crate::text::pattern;
use crate::yaml;

/// The template functions whose result differs from one call to the next.
static UNSTABLE_FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) [{(|=-] \s* (?: rand[A-Z]\w* | gen[A-Z]\w* | uuidv4 | shuffle | htpasswd | bcrypt | encryptAES
                             | keys | values | ago ) \b
               | \b now \s* [|)}-]",
    )
});

pub struct Chart {
    pub reference: ChartRef,
    /// The top chart's `values.yaml`, as it is written and as data.
    pub defaults_text: String,
    pub defaults: Value,
    /// Whether one of its files names a function that gives another result each time.
    pub may_be_unstable: bool,
    /// The values schemas that were left out, because checking them would fetch or open other files.
    pub unchecked_schemas: Vec<String>,
    /// Is equal for charts with the same files.
    pub fingerprint: u64,
    files: Files,
    /// Helm applies `.helmignore` to a folder, and not to an archive.
    is_folder: bool,
}

impl Chart {
    /// `build` replaces the part of its version after the `+`, as Flux does for a chart from an OCI artifact.
    pub fn from_archive(archive: &[u8], build: Option<&str>) -> anyhow::Result<Self> {
        let mut files = Files::default();
        for (path, content) in Files::unpack(archive)?.iter() {
            if let Some((_, inner)) = path.split_once('/') {
                files.insert(inner, content.clone())?;
            }
        }
        if let Some(build) = build {
            let mut metadata = read_metadata(&files)?;
            let version = plain(metadata.at("version"));
            metadata.put(&["version"], format!("{}+{build}", version.split('+').next().unwrap_or_default()));
            files.insert("Chart.yaml", yaml::to_string(&metadata))?;
        }
        Self::new(files, false)
    }

    pub fn from_path(path: &Path) -> anyhow::Result<Self> {
        if path.is_dir() {
            return Self::new(Files::read_folder(path)?, true);
        }
        ensure!(path.metadata()?.len() <= MOST_BYTES as u64, "it is too large for a chart");
        Self::from_archive(&std::fs::read(path)?, None)
    }

    /// Fails unless the record holds the whole chart. Helm stores no subchart, not even a library.
    pub fn from_record(record: &Record) -> anyhow::Result<Self> {
        let chart = record.body.at("chart");
        let hooks = record.body.items("hooks").iter().map(|hook| hook.text("path"));
        let sources = record.body.text("manifest").lines().filter(|line| line.starts_with("# Source: "));
        let has_subcharts = !chart.items("metadata.dependencies").is_empty()
            || !chart.items("lock.dependencies").is_empty()
            || sources.chain(hooks).any(|source| source.contains("/charts/"));
        ensure!(!has_subcharts, "revision {} does not store the chart's subcharts", record.revision());
        ensure!(!chart.items("templates").is_empty(), "revision {} stores no templates", record.revision());
        let mut files = Files::default();
        for file in chart.items("templates").iter().chain(chart.items("files")) {
            files.insert(file.text("name"), BASE64_STANDARD.decode(file.text("data"))?)?;
        }
        files.insert("Chart.yaml", yaml::to_string(chart.at("metadata")))?;
        if !is_empty(chart.at("values")) {
            files.insert("values.yaml", yaml::to_string(chart.at("values")))?;
        }
        if let Some(schema) = chart.some_text("schema") {
            files.insert("values.schema.json", BASE64_STANDARD.decode(schema)?)?;
        }
        Self::new(files, false)
    }

    fn new(mut files: Files, is_folder: bool) -> anyhow::Result<Self> {
        unpack_subcharts(&mut files)?;
        let metadata = read_metadata(&files)?;
        let field = |name: &str| if metadata.at(name).is_null() { String::new() } else { plain(metadata.at(name)) };
        let defaults_text = files.text("values.yaml").unwrap_or_default();
        let has_templates = |path: &str| path.contains("templates/") || path.ends_with("values.yaml");
        let may_be_unstable = files
            .iter()
            .any(|(path, text)| has_templates(path) && UNSTABLE_FUNCTION.is_match(&String::from_utf8_lossy(text)));
        Ok(Self {
            reference: ChartRef { name: field("name"), version: field("version"), app_version: field("appVersion") },
            // Helm will say what is wrong with a file that does not parse.
            defaults: yaml::parse_map(&defaults_text).unwrap_or_default(),
            defaults_text,
            may_be_unstable,
            unchecked_schemas: remove_remote_schemas(&mut files),
            fingerprint: hash_of(&Vec::from_iter(files.iter())),
            files,
            is_folder,
        })
    }

    pub fn bytes(&self) -> usize {
        self.files.bytes()
    }

    /// Returns the path to give to helm.
    pub(super) fn write_to(&self, folder: &Path) -> io::Result<PathBuf> {
        let path = folder.join(if self.is_folder { "chart" } else { "chart.tgz" });
        if self.is_folder {
            self.files.write_to(&path)?;
        } else {
            std::fs::write(&path, self.files.pack("chart")?)?;
        }
        Ok(path)
    }

    /// The CRDs in its `crds` folder, and in that of each subchart for which `is_enabled` holds.
    pub fn crds(&self, is_enabled: impl Fn(&str) -> bool) -> Vec<Value> {
        let mut crds = Vec::new();
        for (path, content) in self.files.iter() {
            let subchart = path.split_once("/crds/").map(|(folder, _)| folder).filter(|it| it.starts_with("charts/"));
            if path.starts_with("crds/") || subchart.is_some_and(&is_enabled) {
                crds.extend(crds_in(content));
            }
        }
        crds
    }
}

fn read_metadata(files: &Files) -> anyhow::Result<Value> {
    let text = files.text("Chart.yaml").context("it has no Chart.yaml, so it is not a chart")?;
    yaml::parse_map(&text).context("its Chart.yaml does not parse")
}

/// A subchart that stayed packed could hide a schema from the check below.
fn unpack_subcharts(files: &mut Files) -> anyhow::Result<()> {
    let is_packed = |path: &&str| path.ends_with(".tgz") && folder_of(path).rsplit('/').next() == Some("charts");
    loop {
        let Some(path) = files.paths_in("").find(is_packed).map(str::to_owned) else { return Ok(()) };
        let archive = files.remove(&path).unwrap_or_default();
        let mut subchart = Files::default();
        subchart.unpack_into("", &archive).with_context(|| format!("cannot unpack {path}"))?;
        // Two versions of one subchart have the same folder inside their archives.
        let folder = path.trim_end_matches(".tgz");
        for (inner, content) in subchart.iter() {
            if let Some((_, inner)) = inner.split_once('/') {
                files.insert(&format!("{folder}/{inner}"), content.clone())?;
            }
        }
    }
}

fn remove_remote_schemas(files: &mut Files) -> Vec<String> {
    let schemas = files.iter().filter(|(path, _)| path.ends_with("values.schema.json"));
    let remote: Vec<String> =
        schemas.filter(|(_, text)| !is_self_contained(text)).map(|(path, _)| path.into()).collect();
    for path in &remote {
        files.remove(path);
    }
    remote
}

fn is_self_contained(schema: &[u8]) -> bool {
    const BUILT_IN: [&str; 6] = [
        "schema",
        "draft-04/schema",
        "draft-06/schema",
        "draft-07/schema",
        "draft/2019-09/schema",
        "draft/2020-12/schema",
    ];
    let Ok(schema) = serde_json::from_slice::<Value>(schema) else { return false };
    let mut is_self_contained = true;
    walk(&schema, &mut |node| {
        for keyword in ["$ref", "$dynamicRef", "$recursiveRef"] {
            is_self_contained &= node.get(keyword).and_then(Value::as_str).is_none_or(|target| target.starts_with('#'));
        }
        if let Some(dialect) = node.get("$schema").and_then(Value::as_str) {
            let path =
                dialect.strip_prefix("http://json-schema.org/").or(dialect.strip_prefix("https://json-schema.org/"));
            is_self_contained &= path.is_some_and(|path| BUILT_IN.contains(&path.trim_end_matches('#')));
        }
    });
    is_self_contained
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::testing::RecordBuilder;

    fn archive(extra: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let mut files = Files::default();
        files.insert("Chart.yaml", "name: app\nversion: 1.0.0+old\n").unwrap();
        for (path, content) in extra {
            files.insert(path, content.clone()).unwrap();
        }
        files.pack("app").unwrap()
    }

    #[test]
    fn a_schema_that_refers_elsewhere_is_left_out_at_any_depth() {
        let schema = |value: Value| ("values.schema.json", value.to_string().into_bytes());
        let local = schema(json!({"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/a"}));
        let remote = schema(json!({"properties": {"a": {"$ref": "https://example.com/a.json"}}}));
        let chart = Chart::from_archive(&archive(&[local, ("charts/db-1.tgz", archive(&[remote]))]), None).unwrap();
        assert_eq!(chart.unchecked_schemas, ["charts/db-1/values.schema.json"]);
        assert!(chart.files.get("values.schema.json").is_some());
    }

    #[test]
    fn an_artifacts_digest_goes_into_the_version() {
        assert_eq!(Chart::from_archive(&archive(&[]), Some("abc")).unwrap().reference.version, "1.0.0+abc");
    }

    #[test]
    fn a_chart_is_unstable_only_if_it_names_such_a_function() {
        let is_unstable = |text: &str| {
            Chart::from_archive(&archive(&[("templates/a.yaml", text.into())]), None).unwrap().may_be_unstable
        };
        assert!(is_unstable("{{ randAlphaNum 8 }}") && is_unstable("{{ now | date \"2006\" }}"));
        assert!(!is_unstable("{{ .Values.known }}"));
    }

    #[test]
    fn a_record_with_subcharts_is_not_a_whole_chart() {
        let record = RecordBuilder::new(1).with("chart.templates", json!([{"name": "templates/a", "data": ""}]));
        assert!(Chart::from_record(&record.record()).is_ok());
        assert!(Chart::from_record(&record.with("chart.lock.dependencies", json!([{}])).record()).is_err());
    }
}
