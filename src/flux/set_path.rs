//! Helm's `--set` syntax, which is how Flux puts a referenced value at its `targetPath`.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::{Value, json};

use crate::json::{FieldPath, Json, Segment};

/// These two limits are Helm's own.
const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;
/// This limit is ours. Each index pads a list with nulls, and the content may hold any number of them.
const MAX_PADDING: usize = 1 << 20;

/// Messages never quote the content, which is often a password.
type Result<T> = std::result::Result<T, &'static str>;

/// There is usually one assignment, but a comma in the content starts another.
pub fn assignments(path: &str, content: &str, is_literal: bool) -> Result<Vec<(FieldPath, Value)>> {
    let is_quoted = ['\'', '"'].into_iter().any(|quote| content.starts_with(quote) && content.ends_with(quote));
    let parsed_content = if is_literal {
        ""
    } else if is_quoted {
        content.trim_matches(['\'', '"'])
    } else {
        content
    };
    let text = format!("{path}={parsed_content}");
    let mut parser = Parser { rest: text.chars().peekable(), is_typed: !is_quoted, padding: 0 };
    let mut found = Vec::new();
    while parser.rest.peek().is_some() {
        let path = parser.path()?;
        let value = parser.value()?;
        found.push((path, if is_literal { content.into() } else { value }));
    }
    Ok(found)
}

pub fn assign(values: &mut Value, steps: &[Segment], value: Value) -> Result<()> {
    let Some((step, rest)) = steps.split_first() else {
        *values = value;
        return Ok(());
    };
    let fresh = || if matches!(rest.first(), Some(Segment::Index(_))) { json!([]) } else { json!({}) };
    let below = match (step, values) {
        (Segment::Key(key), Value::Object(map)) => map.entry(key).or_insert_with(fresh),
        (Segment::Index(index), Value::Array(items)) => {
            items.resize(items.len().max(index + 1), Value::Null);
            let item = items.get_mut(*index).ok_or("the index is out of range")?;
            if item.is_null() {
                *item = fresh();
            }
            item
        }
        (Segment::Index(_), _) => return Err("the path indexes something that is not a list"),
        (Segment::Key(_) | Segment::Named(_), _) => return Err("the path goes through something that is not a map"),
    };
    assign(below, rest, value)
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    /// Whether words and numbers become booleans, null and integers.
    is_typed: bool,
    /// The sum of the indexes so far.
    padding: usize,
}

impl Parser<'_> {
    /// Reads up to the first unescaped stop, and returns the text and that stop.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let mut text = String::new();
        loop {
            match self.rest.next() {
                Some('\\') => text.extend(self.rest.next()),
                Some(c) if !stops.contains(&c) => text.push(c),
                stop => return (text, stop),
            }
        }
    }

    fn path(&mut self) -> Result<FieldPath> {
        let mut steps = Vec::new();
        let mut is_after_index = false;
        while steps.len() <= MAX_DEPTH {
            let (key, stop) = self.until(&['=', '[', ',', '.']);
            if matches!(stop, None | Some(',')) {
                return Err("a comma in the value starts a key that has no value; quote or escape it");
            }
            // A key must come first and after each dot, and must not come straight after an index.
            match (is_after_index, key.is_empty()) {
                (false, false) => steps.push(Segment::Key(key)),
                (true, true) => {}
                (false, true) | (true, false) => return Err("the path is malformed"),
            }
            if stop == Some('=') {
                return Ok(FieldPath(steps));
            }
            is_after_index = stop == Some('[');
            if is_after_index {
                let index = self.index()?;
                steps.push(Segment::Index(index));
            }
        }
        Err("the path is nested deeper than the limit of 30 levels")
    }

    fn index(&mut self) -> Result<usize> {
        let (digits, _) = self.until(&[']']);
        let Ok(index @ 0..=MAX_INDEX) = digits.parse::<usize>() else {
            return Err("an index is not a number from 0 to 65536");
        };
        self.padding += index;
        if self.padding > MAX_PADDING {
            return Err("its indexes add up past the limit of 1048576 list items");
        }
        Ok(index)
    }

    fn value(&mut self) -> Result<Value> {
        if self.rest.peek() == Some(&'{') {
            self.rest.next();
            return self.list();
        }
        let (text, _) = self.until(&[',']);
        Ok(self.scalar(text))
    }

    fn list(&mut self) -> Result<Value> {
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(&[',', '}']);
            items.push(self.scalar(text));
            match stop {
                None => return Err("a list in the value does not end with `}`"),
                Some('}') => break,
                Some(_) => {}
            }
        }
        self.rest.next_if_eq(&',');
        Ok(items.into())
    }

    fn scalar(&self, text: String) -> Value {
        if !self.is_typed {
            return text.into();
        }
        match text.to_lowercase().as_str() {
            "true" => return true.into(),
            "false" => return false.into(),
            "null" => return Value::Null,
            _ => {}
        }
        let has_leading_zero = text != "0" && text.starts_with('0');
        match text.parse::<i64>() {
            Ok(number) if !has_leading_zero => number.into(),
            _ => text.into(),
        }
    }
}

/// The places where these assignments put a whole number.
pub fn integer_paths(assignments: &[(FieldPath, Value)]) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for (path, value) in assignments {
        paths.extend(value.is_i64().then(|| path.clone()));
        let integers = value.items("").iter().enumerate().filter(|(_, item)| item.is_i64());
        paths.extend(integers.map(|(index, _)| path.join(Segment::Index(index))));
    }
    paths
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::yaml::tests::{mutated, seeded};

    const SAMPLE: &str = "a.b[1][0].c\\.d={x,1},e=f";

    fn set(path: &str, content: &str) -> Result<Value> {
        let mut values = json!({"scalar": 1});
        for (path, value) in assignments(path, content, false)? {
            assign(&mut values, &path.0, value)?;
        }
        values.as_object_mut().unwrap().remove("scalar");
        Ok(values)
    }

    #[test]
    fn content_is_read_as_helm_reads_a_set_flag() {
        for (path, content, expected) in [
            ("a.b\\.c", "TRUE", json!({"a": {"b.c": true}})),
            ("a", "true\n", json!({"a": "true\n"})),
            ("a[1].b", "007", json!({"a": [null, {"b": "007"}]})),
            ("a", "{1,x}", json!({"a": [1, "x"]})),
            ("a", "x\\,y,b=1.5", json!({"a": "x,y", "b": "1.5"})),
            ("a", "'\"12\"'", json!({"a": "12"})),
            ("a", "", json!({"a": ""})),
        ] {
            assert_eq!(set(path, content), Ok(expected), "{path}={content}");
        }
        assert!(set("a", "x,y").is_err() && set("scalar.b", "x").is_err() && set("scalar[0]", "x").is_err());
        assert_eq!(assignments("a", "x,'y'", true).unwrap()[0].1, "x,'y'");
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_mutated_assignment_lands_where_it_says_or_is_refused(bytes in mutated(SAMPLE.into())) {
            let text = String::from_utf8_lossy(&bytes);
            let (path, content) = text.split_once('=').unwrap_or((&text, ""));
            for (path, value) in assignments(path, content, false).unwrap_or_default() {
                let mut values = json!({});
                prop_assert_eq!(assign(&mut values, &path.0, value.clone()), Ok(()));
                prop_assert_eq!(path.find(&values), Some(&value));
            }
        }
    }
}
