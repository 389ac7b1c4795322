//! A chart that is safe to hand to helm: from an artifact, from a release's record, or from the local disk.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use anyhow::{Context as _, ensure};
use base64::prelude::*;
use bytes::Bytes;
use memchr::memmem;
use regex::Regex;
use semver::BuildMetadata;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::served::NewKind;
use crate::helm::{ChartRef, Record, crds_in};
use crate::json::{Json, hash_of, is_empty, plain, walk};
use crate::store::files::{Files, MOST_BYTES, folder_of};
use crate::text::{hex, parse_version, pattern, read_bytes};
use crate::yaml;

/// The template functions whose result differs from one call to the next.
static UNSTABLE_FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) [{(|=-] \s* (?: rand[A-Z]\w* | gen[A-Z]\w* | uuidv4 | shuffle | htpasswd | bcrypt | encryptAES
                             | keys | values | ago ) \b
               | \b now \s* [|)}-]",
    )
});

#[derive(Clone)]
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
    /// The kinds that each file of CRDs defines, by the file's hash.
    kinds: OnceLock<Vec<(String, NewKind)>>,
    /// Helm applies `.helmignore` to a folder, and not to an archive.
    is_folder: bool,
}

impl Chart {
    pub fn from_archive(archive: &[u8]) -> anyhow::Result<Self> {
        Self::new(Files::unpack(archive)?.without_top_folder()?, false)
    }

    /// Flux puts a digest, a commit or a generation after the `+` of a version, and writes the rest in its usual form.
    pub fn with_build(&self, build: &str) -> anyhow::Result<Self> {
        let mut metadata = read_metadata(&self.files)?;
        metadata.put(&["version"], version_with_build(&self.reference.version, build)?);
        let mut chart = self.with_file("Chart.yaml", &metadata)?;
        chart.reference.version = metadata.text("version").into();
        Ok(chart)
    }

    pub fn with_defaults(&self, defaults: Value) -> anyhow::Result<Self> {
        let chart = self.with_file("values.yaml", &defaults)?;
        Ok(Self { defaults_text: yaml::to_string(&defaults), defaults, ..chart })
    }

    fn with_file(&self, path: &str, content: &Value) -> anyhow::Result<Self> {
        let mut chart = self.clone();
        chart.files.insert(path, yaml::to_string(content))?;
        chart.fingerprint = hash_of(&(self.fingerprint, path, content));
        Ok(chart)
    }

    pub fn from_path(path: &Path) -> anyhow::Result<Self> {
        if path.is_dir() {
            return Self::new(Files::read_folder(path)?, true);
        }
        Self::from_archive(&read_bytes(path, MOST_BYTES)?)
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

    pub fn new(mut files: Files, is_folder: bool) -> anyhow::Result<Self> {
        unpack_subcharts(&mut files)?;
        let metadata = read_metadata(&files)?;
        let field = |name: &str| if metadata.at(name).is_null() { String::new() } else { plain(metadata.at(name)) };
        let defaults_text = files.text("values.yaml").unwrap_or_default();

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
            fingerprint: files.fingerprint(),
            files,
            kinds: OnceLock::new(),
            is_folder,
        })
    }

    pub fn bytes(&self) -> usize {
        self.files.bytes()
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Whether any of its templates has this word.
    pub fn mentions(&self, word: &str) -> bool {
        self.files.iter().any(|(path, text)| has_templates(path) && memmem::find(text, word.as_bytes()).is_some())
    }

    /// Returns the path to give to helm.
    pub(super) fn write_to(&self, folder: &Path, overrides: &Files) -> anyhow::Result<PathBuf> {
        let mut files = self.files.clone();
        files.copy(overrides, "", "")?;
        let path = folder.join(if self.is_folder { "chart" } else { "chart.tgz" });
        if self.is_folder {
            files.write_to(&path)?;
        } else {
            std::fs::write(&path, files.pack("chart")?)?;
        }
        Ok(path)
    }

    /// The files in its `crds` folder and in those of its subcharts, each with its hash.
    fn crd_files(&self) -> impl Iterator<Item = (String, &Bytes)> {
        static CRD_FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(charts/[^/]+/)*crds/.*\.(?i:ya?ml|json)$"));
        let files = self.files.iter().filter(|(path, _)| CRD_FILE.is_match(path));
        files.map(|(_, content)| (hex(&Sha256::digest(content)), content))
    }

    /// The kinds that its CRDs define, each with the hash of its file. The first call parses them all.
    pub fn kinds(&self) -> &[(String, NewKind)] {
        self.kinds.get_or_init(|| {
            let mut kinds = Vec::new();
            for (hash, content) in self.crd_files() {
                for crd in crds_in(content) {
                    kinds.extend(NewKind::defined_by(&crd).map(|kind| (hash.clone(), kind)));
                }
            }
            kinds
        })
    }

    /// The CRDs in the files that have these hashes.
    pub fn crds(&self, hashes: &BTreeSet<String>) -> Vec<Value> {
        let enabled = self.crd_files().filter(|(hash, _)| hashes.contains(hash));
        let by_name: BTreeMap<String, Value> =
            enabled.flat_map(|(_, content)| crds_in(content)).map(|crd| (crd.name().into(), crd)).collect();
        by_name.into_values().collect()
    }
}

fn has_templates(path: &str) -> bool {
    path.contains("templates/") || path.ends_with("values.yaml")
}

pub fn version_with_build(version: &str, build: &str) -> anyhow::Result<String> {
    let (mut parsed, _) =
        parse_version(version).with_context(|| format!("the chart's version {version} is not valid"))?;
    parsed.build = BuildMetadata::new(build)?;
    Ok(parsed.to_string())
}

pub fn read_metadata(files: &Files) -> anyhow::Result<Value> {
    let text = files.text("Chart.yaml").context("it has no Chart.yaml, so it is not a chart")?;
    yaml::parse_map(&text).context("its Chart.yaml does not parse")
}

/// A subchart that stayed packed could hide a schema from the check below.
fn unpack_subcharts(files: &mut Files) -> anyhow::Result<()> {
    let is_packed = |path: &&str| path.ends_with(".tgz") && folder_of(path).rsplit('/').next() == Some("charts");
    loop {
        let Some(path) = files.paths_in("").find(is_packed).map(str::to_owned) else { return Ok(()) };
        let archive = files.remove(&path).unwrap_or_default();
        let subchart = Files::unpack(&archive).with_context(|| format!("cannot unpack {path}"))?;
        // Two versions of one subchart have the same folder inside their archives.
        files.copy(&subchart.without_top_folder()?, "", path.trim_end_matches(".tgz"))?;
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
        let chart = Chart::from_archive(&archive(&[local, ("charts/db-1.tgz", archive(&[remote]))])).unwrap();
        assert_eq!(chart.unchecked_schemas, ["charts/db-1/values.schema.json"]);
        assert!(chart.files.get("values.schema.json").is_some());
    }

    #[test]
    fn a_build_goes_into_the_version_in_its_usual_form() {
        assert_eq!(
            Chart::from_archive(&archive(&[])).unwrap().with_build("abc").unwrap().reference.version,
            "1.0.0+abc"
        );
        assert_eq!(version_with_build("v1.16", "0a").unwrap(), "1.16.0+0a");
    }

    #[test]
    fn a_chart_is_unstable_only_if_it_names_such_a_function() {
        let is_unstable =
            |text: &str| Chart::from_archive(&archive(&[("templates/a.yaml", text.into())])).unwrap().may_be_unstable;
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
