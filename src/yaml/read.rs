//! Splits a text into documents, and builds JSON values from parser events, within limits on depth and memory.

use std::collections::HashMap;

use base64::prelude::*;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

use super::scalar::{Plain, resolve};
use crate::json::{own_weight, plain};
use crate::text::size;

const MAX_DEPTH: usize = 100;
const MAX_ALIAS_BYTES: usize = 32 << 20;
const MAX_BYTES: usize = 256 << 20;
/// The parser's id for the anchor of a node that has none.
const NO_ANCHOR: usize = 0;

/// The message never quotes the document, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// Reads the first document of `text`, as Helm reads a values file. The result is null if there is none.
pub fn parse(text: &str) -> Result<Value, Error> {
    Reader::default().read(text)
}

/// Like `parse`, for a document that must be a map or empty.
pub fn parse_map(text: &str) -> Result<Value, Error> {
    match parse(text)? {
        Value::Null => Ok(Map::new().into()),
        map @ Value::Object(_) => Ok(map),
        _ => Err(Error { line: 1, cause: "values must be a map of keys".into() }),
    }
}

/// Reads documents against one memory budget, so that many small ones cannot add up to too much.
pub struct Reader {
    limit: usize,
    bytes: usize,
    alias_bytes: usize,
}

impl Default for Reader {
    fn default() -> Self {
        Self::with_limit(MAX_BYTES)
    }
}

impl Reader {
    pub fn with_limit(limit: usize) -> Self {
        Self { limit, bytes: 0, alias_bytes: 0 }
    }

    pub fn read(&mut self, text: &str) -> Result<Value, Error> {
        let mut options = Options::default();
        options.emit_comments = false;
        options.block_scalar_eof_without_line_feed = true;
        let parser = Parser::new_from_str_with_options(text, options);
        let builder = ValueBuilder { parser, budget: self, anchors: HashMap::new(), line: 1, deepest: 0 };
        builder.root()
    }
}

/// A node with an anchor, and what each alias of it costs.
struct Anchored {
    value: Value,
    bytes: usize,
    /// How many levels of nesting are inside it.
    height: usize,
}

/// Builds the value of one document.
struct ValueBuilder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    budget: &'a mut Reader,
    anchors: HashMap<usize, Anchored>,
    /// The line of the last event.
    line: usize,
    /// The greatest depth so far inside the node that is being read.
    deepest: usize,
}

impl<'a> ValueBuilder<'a> {
    fn root(mut self) -> Result<Value, Error> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(Value::Null),
                Event::StreamStart | Event::DocumentStart(..) => {}
                event => {
                    let value = self.node(event, 0)?;
                    // Text after the root only shows as an error on the way to the document's end.
                    self.next()?;
                    return Ok(value);
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, Error> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err(Error { line: error.marker().line(), cause: error.info() }),
            None => Err(self.error("the document ends too soon")),
        }
    }

    fn error(&self, cause: impl Into<String>) -> Error {
        Error { line: self.line, cause: cause.into() }
    }

    fn record_depth(&mut self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(self.error(format!("nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        self.deepest = self.deepest.max(depth);
        Ok(())
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.budget.bytes += bytes;
        if self.budget.alias_bytes > MAX_ALIAS_BYTES {
            return Err(self.error(format!("aliases expand past the limit of {}", size(MAX_ALIAS_BYTES))));
        }
        if self.budget.bytes > self.budget.limit {
            return Err(self.error(format!("the parsed YAML is larger than the limit of {}", size(self.budget.limit))));
        }
        Ok(())
    }

    /// Copies of anchored nodes also have a smaller limit of their own, because a short text can ask for very many.
    fn spend_on_copy(&mut self, bytes: usize) -> Result<(), Error> {
        self.budget.alias_bytes += bytes;
        self.spend(bytes)
    }

    /// Reads the node that starts with `event`.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Error> {
        let bytes_before = self.budget.bytes;
        let deepest_before = self.deepest;
        self.deepest = 0;
        self.record_depth(depth)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (self.scalar(text.into_owned(), style, tag.as_deref())?, anchor),
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, depth)?, NO_ANCHOR),
            _ => return Err(self.error("a value was expected")),
        };
        self.spend(own_weight(&value))?;
        if anchor != NO_ANCHOR {
            let bytes = self.budget.bytes - bytes_before;
            self.spend_on_copy(bytes)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        // The limits are checked before the copy is made.
        let &Anchored { bytes, height, .. } = self.anchored(anchor)?;
        self.record_depth(depth + height)?;
        self.spend_on_copy(bytes)?;
        Ok(self.anchored(anchor)?.value.clone())
    }

    /// The parser refuses unknown anchors, so one that is missing here belongs to a node that is still being read.
    fn anchored(&self, anchor: usize) -> Result<&Anchored, Error> {
        self.anchors.get(&anchor).ok_or_else(|| self.error("an alias is inside its own anchor"))
    }

    fn scalar(&self, text: String, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        let Some(tag) = tag else {
            return if style == ScalarStyle::Plain { self.resolved(text) } else { Ok(text.into()) };
        };
        match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("binary") => self.binary(&text),
            Some("int" | "float" | "bool" | "null") => self.resolved(text),
            _ => Ok(text.into()),
        }
    }

    fn resolved(&self, text: String) -> Result<Value, Error> {
        match resolve(&text) {
            Plain::Text => Ok(text.into()),
            Plain::Typed(value) => Ok(value),
            Plain::NotFinite => Err(self.error("infinity and NaN have no JSON form")),
        }
    }

    fn binary(&self, text: &str) -> Result<Value, Error> {
        let encoded: String = text.split_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| self.error("a !!binary value is not base64"))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Error> {
        let mut map = Map::new();
        loop {
            let event = self.next()?;
            if let Event::MappingEnd = event {
                return Ok(map.into());
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<");
            let key = self.key(event, depth)?;
            let event = self.next()?;
            let value = self.node(event, depth)?;
            if is_merge {
                self.merge_into(&mut map, value)?;
            } else {
                map.insert(key, value);
            }
        }
    }

    /// JSON has only strings for keys, so a boolean or a number becomes its text.
    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Error> {
        match self.node(event, depth)? {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(plain(&key)),
            Value::Null | Value::Array(_) | Value::Object(_) => Err(self.error("a key is null, a list or a map")),
        }
    }

    /// Unlike the specification, go-yaml lets `<<` overwrite the keys written before it.
    fn merge_into(&self, map: &mut Map<String, Value>, merged: Value) -> Result<(), Error> {
        let sources = match merged {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        // The first map of a list wins, so it is merged last.
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else { return Err(self.error("`<<` needs a map or a list of maps")) };
            map.extend(source);
        }
        Ok(())
    }
}

/// The text of one document in a stream.
pub struct DocumentText<'a> {
    /// How many lines of the stream come before it.
    pub lines_before: usize,
    pub text: &'a str,
}

/// Blank documents are left out.
pub fn split(stream: &str) -> Vec<DocumentText<'_>> {
    let mut documents = Vec::new();
    let mut lines_before = 0;
    let mut start = 0;
    let mut end = 0;
    for (index, line) in stream.split_inclusive('\n').enumerate() {
        if is_separator(line) {
            documents.push(DocumentText { lines_before, text: stream.get(start..end).unwrap_or_default() });
            lines_before = index + 1;
            start = end + line.len();
        }
        end += line.len();
    }
    documents.push(DocumentText { lines_before, text: stream.get(start..).unwrap_or_default() });
    documents.retain(|document| !document.text.trim().is_empty());
    documents
}

fn is_separator(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("---") else { return false };
    let rest = rest.trim_start();
    rest.is_empty() || rest.starts_with('#')
}
