//! Reads the objects out of what people save from `kubectl get`: YAML or JSON, zipped or not, a file or a folder.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

use crate::json::Json;
use crate::text::{decode, size};
use crate::yaml;

const MAX_BYTES: usize = 512 << 20;
const MAX_FOLDER_DEPTH: usize = 8;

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
            return std::fs::File::open(path).map_err(Into::into).and_then(|file| self.read(file)).with_context(name);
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

    fn read(&mut self, source: impl Read) -> anyhow::Result<()> {
        let mut bytes = self.bounded(source)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            bytes = self.bounded(MultiGzDecoder::new(&*bytes))?;
        }
        self.room -= bytes.len();
        let text = decode(&bytes);
        drop(bytes);
        if text.trim_start().starts_with(['{', '[']) {
            match serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<Vec<Value>, _>>() {
                Ok(documents) => documents.into_iter().for_each(|document| self.add(document, None)),
                // YAML in flow style starts the same way.
                Err(error) => {
                    self.read_yaml(&text).map_err(|_| anyhow!("line {}: not valid JSON: {error}", error.line()))?
                }
            }
            return Ok(());
        }
        Ok(self.read_yaml(&text)?)
    }

    fn read_yaml(&mut self, text: &str) -> Result<(), yaml::Error> {
        let mut reader = yaml::Reader::with_limit(2 * MAX_BYTES);
        for piece in yaml::split(text) {
            let document = reader
                .read(piece.text)
                .map_err(|error| yaml::Error { line: error.line + piece.lines_before, ..error })?;
            self.add(document, None);
        }
        Ok(())
    }

    fn bounded(&self, source: impl Read) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(self.room as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > self.room {
            bail!("the input is larger than the limit of {}", size(MAX_BYTES));
        }
        Ok(bytes)
    }

    /// Items of a list straight from the API have no type of their own and take the list's.
    fn add(&mut self, mut document: Value, list: Option<&Value>) {
        let items = if document.is_array() {
            Some(document.take())
        } else if document.name().is_empty() {
            document.take_out(&["items"])
        } else {
            None
        };
        if let Some(Value::Array(items)) = items {
            return items.into_iter().for_each(|item| self.add(item, Some(&document)));
        }
        if let Some(list) = list.filter(|_| document.kind().is_empty()) {
            document.put(&["kind"], list.kind().trim_end_matches("List"));
            document.put(&["apiVersion"], list.text("apiVersion"));
        }
        if !document.kind().is_empty() && !document.name().is_empty() {
            self.objects.push(document);
        }
    }
}
