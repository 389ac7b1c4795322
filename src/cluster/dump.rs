//! Reads the objects out of what people save from `kubectl get`: YAML or JSON, zipped or not, a file or a folder.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::request::group_of;
use crate::json::{Json, count_values};
use crate::text::{decode, size};
use crate::yaml;

pub const HOW_TO_SAVE: &str = "save a usable file with `kubectl get helmreleases,secrets -A -o yaml`, \
    and add workloads, pods and Flux's other kinds to see health and causes";
const MAX_BYTES: usize = 512 << 20;
const MAX_JSON_VALUES: usize = 30_000_000;
const MAX_FOLDER_DEPTH: usize = 8;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Lines that start like this are not data. They come along when output is copied from a terminal or a ticket.
const NOISE_PREFIXES: [&str; 5] = ["```", "$ ", "PS ", "Warning: ", "No resources found"];

/// Reads a file or a folder. The path `-` means standard input.
pub fn read_dump(path: &Path) -> anyhow::Result<Vec<Value>> {
    let mut dump = Dump { objects: Vec::new(), fragment: None, bytes_left: MAX_BYTES };
    let is_stdin = path == "-";
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    if is_stdin {
        dump.read(std::io::stdin().lock()).with_context(|| name.clone())?;
    } else {
        dump.read_path(path, 0)?;
    }
    if dump.objects.is_empty() {
        let resemblance = dump.fragment.map(|fragment| format!(": it looks like {fragment}")).unwrap_or_default();
        bail!("{name}: no Kubernetes objects in it{resemblance}; {HOW_TO_SAVE}");
    }
    Ok(dump.objects)
}

struct Dump {
    objects: Vec<Value>,
    /// What the first document that is not an object seems to be.
    fragment: Option<&'static str>,
    /// All files of a folder count towards one limit.
    bytes_left: usize,
}

impl Dump {
    fn read_path(&mut self, path: &Path, depth: usize) -> anyhow::Result<()> {
        let name = || path.display().to_string();
        if !path.is_dir() {
            return self.read_file(path).with_context(name);
        }
        for entry in sorted_entries(path).with_context(name)? {
            let file_name = entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_hidden = file_name.starts_with('.');
            if is_hidden {
                continue;
            }
            if is_data_file(&file_name) || (entry.is_dir() && depth < MAX_FOLDER_DEPTH) {
                self.read_path(&entry, depth + 1)?;
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let file = std::fs::File::open(path)?;
        self.check_size(file.metadata()?.len())?;
        self.read(file)
    }

    fn read(&mut self, source: impl Read) -> anyhow::Result<()> {
        let mut bytes = self.read_within_limit(source)?;
        if bytes.starts_with(&GZIP_MAGIC) {
            bytes = self.decompress(&bytes)?;
        }
        self.bytes_left -= bytes.len();
        let text = blank_out_noise(decode(&bytes)?);
        // Parsing takes the most memory, so the bytes are freed before it.
        drop(bytes);
        if let Some(lookalike) = lookalike(&text) {
            bail!("it looks like {lookalike}; {HOW_TO_SAVE}");
        }
        if text.trim_start().starts_with(['{', '[']) { self.read_json(&text) } else { self.read_yaml(&text) }
    }

    /// Measures the output first, so that a small file cannot take all that memory just to be refused.
    fn decompress(&self, compressed: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut output = MultiGzDecoder::new(compressed).take(self.bytes_left as u64 + 1);
        let output_size = std::io::copy(&mut output, &mut std::io::sink()).context("not valid gzip")?;
        self.check_size(output_size)?;
        self.read_within_limit(MultiGzDecoder::new(compressed))
    }

    fn read_json(&mut self, text: &str) -> anyhow::Result<()> {
        if count_values(text.as_bytes()) > MAX_JSON_VALUES {
            bail!("it holds more than the limit of {MAX_JSON_VALUES} values");
        }
        let parsed: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
        let documents = match parsed {
            Ok(documents) => documents,
            // YAML in flow style starts the same way as JSON.
            Err(error) => return self.read_yaml(text).map_err(|_| anyhow!("not valid JSON: {error}")),
        };
        for document in documents {
            self.add(document, None)?;
        }
        Ok(())
    }

    fn read_yaml(&mut self, text: &str) -> anyhow::Result<()> {
        let mut reader = yaml::Reader::with_limit(2 * MAX_BYTES);
        for piece in yaml::split(text) {
            for output in split_appended_outputs(piece.text) {
                let lines_before = piece.lines_before + output.lines_before;
                let in_file = |error: yaml::Error| yaml::Error { line: error.line + lines_before, ..error };
                let document = reader.read(output.text).map_err(in_file)?;
                self.add(document, None)?;
            }
        }
        Ok(())
    }

    fn read_within_limit(&self, source: impl Read) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(self.bytes_left as u64 + 1).read_to_end(&mut bytes)?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    fn check_size(&self, bytes: u64) -> anyhow::Result<()> {
        if bytes > self.bytes_left as u64 {
            bail!("the input is larger than the limit of {}", size(MAX_BYTES));
        }
        Ok(())
    }

    /// Adds an object, or all items of a list. `list` is the list that the document was an item of.
    fn add(&mut self, mut document: Value, list: Option<&Value>) -> anyhow::Result<()> {
        if let Some(Value::Array(items)) = take_items(&mut document) {
            for item in items {
                self.add(item, Some(&document))?;
            }
            return Ok(());
        }
        // Items of a list straight from the API have no type of their own, and take the list's.
        if let Some(list) = list
            && document.kind().is_empty()
        {
            document.put(&["kind"], list.kind().trim_end_matches("List"));
            document.put(&["apiVersion"], list.text("apiVersion"));
        }
        if is_misspelled_helm_release(&document) {
            bail!(
                "{} looks like a HelmRelease, but its `kind` is missing or misspelled; {HOW_TO_SAVE}",
                document.name()
            );
        }
        if !document.kind().is_empty() && !document.name().is_empty() {
            self.objects.push(document);
        } else if list.is_some_and(Value::is_object) && document.at("metadata").is_object() {
            // Skipping a broken item in silence would make the rest look complete.
            let missing = if document.kind().is_empty() { "kind" } else { "metadata.name" };
            bail!("object number {} has no {missing}; the file may have been cut short", self.objects.len() + 1);
        } else if self.fragment.is_none() {
            self.fragment = describe_fragment(&document);
        }
        Ok(())
    }
}

/// Recognises output that is made for people, and has lost too much to be read back.
fn lookalike(text: &str) -> Option<&'static str> {
    let first = text.lines().find(|line| !line.trim().is_empty())?;
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    if first.starts_with("Name: ") && has_line("Labels: ") && has_line("Annotations: ") {
        return Some("the output of `kubectl describe`");
    }
    if first.starts_with("NAME: ") && has_line("REVISION: ") {
        return Some("the output of `helm status`");
    }
    None
}

fn describe_fragment(document: &Value) -> Option<&'static str> {
    if document.at("metadata").is_object() {
        Some("an object without a `kind` or a name")
    } else if document.get("status").is_some() || document.get("conditions").is_some() {
        Some("the status of an object, without the object")
    } else if document.get("spec").is_some() {
        Some("the spec of an object, without the object")
    } else {
        None
    }
}

/// HelmRelease is the only kind in these groups. Passing over such an object would hide a release without a word.
fn is_misspelled_helm_release(document: &Value) -> bool {
    let is_in_its_group = matches!(group_of(document.text("apiVersion")), "helm.toolkit.fluxcd.io" | "helm.fluxcd.io");
    is_in_its_group && !document.name().is_empty() && document.kind() != "HelmRelease"
}

fn sorted_entries(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

fn is_data_file(name: &str) -> bool {
    let uncompressed = name.trim_end_matches(".gz");
    [".yaml", ".yml", ".json"].iter().any(|ending| uncompressed.ends_with(ending))
}

/// Takes the items out of a bare array or a Kubernetes list. An object with a name is not a list, even with `items`.
fn take_items(document: &mut Value) -> Option<Value> {
    if document.is_array() {
        Some(document.take())
    } else if document.name().is_empty() {
        document.take_out(&["items"])
    } else {
        None
    }
}

/// Empties the lines that are not data, so that the other lines keep their numbers. No data is lost, because kubectl
/// indents any data that starts like such a line.
fn blank_out_noise(text: String) -> String {
    let is_noise = |line: &str| NOISE_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
    if !text.lines().any(is_noise) {
        return text;
    }
    text.split_inclusive('\n').map(|line| if is_noise(line) { "\n" } else { line }).collect()
}

/// Splits the outputs of several commands that `>>` joined without a `---`. A repeated top-level key starts the next.
fn split_appended_outputs(document: &str) -> Vec<yaml::DocumentText<'_>> {
    let mut outputs = Vec::new();
    let mut seen_keys = HashSet::new();
    let mut lines_before = 0;
    let mut start = 0;
    let mut end = 0;
    for (index, line) in document.split_inclusive('\n').enumerate() {
        if let Some((key @ ("apiVersion" | "kind" | "items"), _)) = line.split_once(':') {
            if seen_keys.contains(key) {
                outputs.push(yaml::DocumentText { lines_before, text: document.get(start..end).unwrap_or_default() });
                seen_keys.clear();
                lines_before = index;
                start = end;
            }
            seen_keys.insert(key);
        }
        end += line.len();
    }
    outputs.push(yaml::DocumentText { lines_before, text: document.get(start..).unwrap_or_default() });
    outputs
}
