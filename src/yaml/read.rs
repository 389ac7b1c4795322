//! Builds JSON values from parser events, within limits on depth and memory.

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

/// The message never quotes the document, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// The first document of `text`, as Helm reads a values file. Null if there is none.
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
        Document { parser, budget: self, anchors: HashMap::new(), line: 1, deepest: 0 }.root()
    }
}

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Document<'a> {
    parser: Parser<'a, StrInput<'a>>,
    budget: &'a mut Reader,
    anchors: HashMap<usize, Anchored>,
    line: usize,
    deepest: usize,
}

impl<'a> Document<'a> {
    fn root(mut self) -> Result<Value, Error> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(Value::Null),
                Event::StreamStart | Event::DocumentStart(..) => {}
                event => {
                    let value = self.node(event, 0)?;
                    // Text after the root only shows as an error on the way to the document's end.
                    return self.next().map(|_| value);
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

    fn reach(&mut self, depth: usize) -> Result<(), Error> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            Err(self.error(format!("nested deeper than the limit of {MAX_DEPTH} levels")))
        } else {
            Ok(())
        }
    }

    fn spend(&mut self, bytes: usize, on_alias: bool) -> Result<(), Error> {
        self.budget.bytes += bytes;
        self.budget.alias_bytes += if on_alias { bytes } else { 0 };
        if self.budget.alias_bytes > MAX_ALIAS_BYTES {
            Err(self.error(format!("aliases expand past the limit of {}", size(MAX_ALIAS_BYTES))))
        } else if self.budget.bytes > self.budget.limit {
            Err(self.error(format!("the parsed YAML is larger than the limit of {}", size(self.budget.limit))))
        } else {
            Ok(())
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Error> {
        let (bytes_before, deepest_before) = (self.budget.bytes, std::mem::take(&mut self.deepest));
        self.reach(depth)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (self.scalar(text.into_owned(), style, tag.as_deref())?, anchor),
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, depth)?, 0),
            _ => return Err(self.error("a value was expected")),
        };
        self.spend(own_weight(&value), false)?;
        if anchor != 0 {
            let bytes = self.budget.bytes - bytes_before;
            self.spend(bytes, true)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, Error> {
        let Some(&Anchored { bytes, height, .. }) = self.anchors.get(&anchor) else {
            return Err(self.error("an alias is inside its own anchor"));
        };
        self.reach(depth + height)?;
        self.spend(bytes, true)?;
        Ok(self.anchors.get(&anchor).map(|anchored| anchored.value.clone()).unwrap_or_default())
    }

    fn scalar(&self, text: String, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        let is_resolved = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            None => style == ScalarStyle::Plain,
            Some(Some(name)) if name == "binary" => {
                let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
                let bytes = bytes.map_err(|_| self.error("a !!binary value is not base64"))?;
                return Ok(String::from_utf8_lossy(&bytes).into());
            }
            Some(name) => matches!(name.as_deref(), Some("int" | "float" | "bool" | "null")),
        };
        match if is_resolved { resolve(&text) } else { Plain::Text } {
            Plain::Text => Ok(text.into()),
            Plain::Typed(value) => Ok(value),
            Plain::NotFinite => Err(self.error("infinity and NaN have no JSON form")),
        }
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
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, _, None) if text == "<<");
            let key = match event {
                Event::MappingEnd => return Ok(map.into()),
                event => match self.node(event, depth)? {
                    Value::String(key) => key,
                    key @ (Value::Bool(_) | Value::Number(_)) => plain(&key),
                    _ => return Err(self.error("a key is null, a list or a map")),
                },
            };
            let event = self.next()?;
            let value = self.node(event, depth)?;
            if is_merge {
                self.merge_into(&mut map, value)?;
            } else {
                map.insert(key, value);
            }
        }
    }

    /// Unlike the specification, go-yaml lets `<<` overwrite the keys written before it.
    fn merge_into(&self, map: &mut Map<String, Value>, merged: Value) -> Result<(), Error> {
        let sources = match merged {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else { return Err(self.error("`<<` needs a map or a list of maps")) };
            map.extend(source);
        }
        Ok(())
    }
}
