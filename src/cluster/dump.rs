//! Reads the objects out of what people save from `kubectl get`: YAML or JSON, zipped or not, a file or a folder.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use crate::json::{Json, count_values};
use crate::text::{decode, size};
use crate::yaml;

const MAX_BYTES: usize = 512 << 20;
const MAX_JSON_VALUES: usize = 30_000_000;
const MAX_FOLDER_DEPTH: usize = 8;
/// How the lines start that come along when output is copied from a terminal or a ticket.
const WRAPPING: [&str; 5] = ["```", "$ ", "PS ", "Warning: ", "No resources found"];

/// `-` is standard input.
pub fn read_dump(path: &Path) -> anyhow::Result<Vec<Value>> {
    let mut dump = Dump { objects: Vec::new(), room: MAX_BYTES };
    let name = if path == "-" {
        dump.read(std::io::stdin().lock()).context("standard input")?;
        "standard input".into()
    } else {
        dump.read_path(path, 0)?;
        path.display().to_string()
    };
    if dump.objects.is_empty() {
        bail!("{name}: no Kubernetes objects in it; save some with `kubectl get helmreleases,secrets -A -o yaml`");
    }
    Ok(dump.objects)
}

struct Dump {
    objects: Vec<Value>,
    room: usize,
}

impl Dump {
    fn read_path(&mut self, path: &Path, depth: usize) -> anyhow::Result<()> {
        let name = || path.display().to_string();
        if !path.is_dir() {
            return self.read_file(path).with_context(name);
        }
        let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<_> = entries.with_context(name)?;
        entries.sort();
        for entry in entries {
            let name = entry.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_data =
                [".yaml", ".yml", ".json"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending));
            if !name.starts_with('.') && (is_data || (entry.is_dir() && depth < MAX_FOLDER_DEPTH)) {
                self.read_path(&entry, depth + 1)?;
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let file = std::fs::File::open(path)?;
        self.check_room(file.metadata()?.len())?;
        self.read(file)
    }

    fn read(&mut self, source: impl Read) -> anyhow::Result<()> {
        let mut bytes = self.bounded(source)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            // Measured first, so that a small file cannot take all that memory just to be refused.
            let mut inflated = MultiGzDecoder::new(&*bytes).take(self.room as u64 + 1);
            self.check_room(std::io::copy(&mut inflated, &mut std::io::sink()).context("not valid gzip")?)?;
            bytes = self.bounded(MultiGzDecoder::new(&*bytes))?;
        }
        self.room -= bytes.len();
        let text = unwrapped(decode(&bytes));
        drop(bytes);
        if text.trim_start().starts_with(['{', '[']) { self.read_json(&text) } else { self.read_yaml(&text) }
    }

    fn read_json(&mut self, text: &str) -> anyhow::Result<()> {
        if count_values(text.as_bytes()) > MAX_JSON_VALUES {
            bail!("it holds more than the limit of {MAX_JSON_VALUES} values");
        }
        match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>() {
            Ok(documents) => documents.into_iter().try_for_each(|document| self.add(document, None)),
            // YAML in flow style starts the same way.
            Err(error) => self.read_yaml(text).map_err(|_| anyhow!("not valid JSON: {error}")),
        }
    }

    fn read_yaml(&mut self, text: &str) -> anyhow::Result<()> {
        let mut reader = yaml::Reader::with_limit(2 * MAX_BYTES);
        for piece in yaml::split(text) {
            for (lines_before, text) in appended_outputs(piece.text) {
                let placed =
                    |error: yaml::Error| yaml::Error { line: error.line + piece.lines_before + lines_before, ..error };
                self.add(reader.read(text).map_err(placed)?, None)?;
            }
        }
        Ok(())
    }

    fn bounded(&self, source: impl Read) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(self.room as u64 + 1).read_to_end(&mut bytes)?;
        self.check_room(bytes.len() as u64).map(|()| bytes)
    }

    fn check_room(&self, bytes: u64) -> anyhow::Result<()> {
        if bytes > self.room as u64 {
            bail!("the input is larger than the limit of {}", size(MAX_BYTES));
        }
        Ok(())
    }

    /// Items of a list straight from the API have no type of their own and take the list's.
    fn add(&mut self, mut document: Value, list: Option<&Value>) -> anyhow::Result<()> {
        let items = if document.is_array() {
            Some(document.take())
        } else if document.name().is_empty() {
            document.take_out(&["items"])
        } else {
            None
        };
        if let Some(Value::Array(items)) = items {
            return items.into_iter().try_for_each(|item| self.add(item, Some(&document)));
        }
        if let Some(list) = list.filter(|_| document.kind().is_empty()) {
            document.put(&["kind"], list.kind().trim_end_matches("List"));
            document.put(&["apiVersion"], list.text("apiVersion"));
        }
        if !document.kind().is_empty() && !document.name().is_empty() {
            self.objects.push(document);
        } else if list.is_some_and(Value::is_object) && document.at("metadata").is_object() {
            // Left out in silence, it would make the rest look complete.
            let lacks = if document.kind().is_empty() { "kind" } else { "metadata.name" };
            bail!("object number {} has no {lacks}; the file may have been cut short", self.objects.len() + 1);
        }
        Ok(())
    }
}

/// Empties the lines of wrapping, which keeps the numbers of the others. kubectl indents all that could look like one.
fn unwrapped(text: String) -> String {
    let is_wrapping = |line: &str| WRAPPING.iter().any(|start| line.starts_with(start));
    if !text.lines().any(is_wrapping) {
        return text;
    }
    text.split_inclusive('\n').map(|line| if is_wrapping(line) { "\n" } else { line }).collect()
}

/// Each with the number of lines before it. `>>` joins outputs with no `---`, so a repeated top-level key starts the next.
fn appended_outputs(document: &str) -> Vec<(usize, &str)> {
    let (mut outputs, mut keys) = (Vec::new(), HashSet::new());
    let (mut lines_before, mut start, mut end) = (0, 0, 0);
    for (number, line) in document.split_inclusive('\n').enumerate() {
        let key = line.split_once(':').map(|(key, _)| key).filter(|key| ["apiVersion", "kind", "items"].contains(key));
        if key.is_some_and(|key| !keys.insert(key)) {
            outputs.extend(document.get(start..end).map(|text| (lines_before, text)));
            (lines_before, start, keys) = (number, end, key.into_iter().collect());
        }
        end += line.len();
    }
    outputs.extend(document.get(start..).map(|text| (lines_before, text)));
    outputs
}
