//! A regular expression in the config file.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(PatternVisitor)
    }
}

/// The pattern is compiled inside a visitor, because an error raised there gets the line of the pattern itself.
struct PatternVisitor;

impl de::Visitor<'_> for PatternVisitor {
    type Value = Pattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a regular expression")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Pattern, E> {
        match Regex::new(text) {
            Ok(regex) => Ok(Pattern(regex)),
            Err(error) => Err(E::custom(format!("not a regular expression ({})", short_cause(&error)))),
        }
    }
}

/// The regex crate draws the pattern over several lines, and gives the cause on the last of them.
fn short_cause(error: &regex::Error) -> String {
    let message = error.to_string();
    let last_line = message.lines().last().unwrap_or_default();
    last_line.replace("error: ", "")
}
