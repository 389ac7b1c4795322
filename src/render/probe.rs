//! A template that hrtop adds to a chart, for what `helm template` has no flag for.
//!
//! It sets the revision's number and the types of numbers, and it asks Helm which subcharts are enabled.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::{FieldPath, Segment};

const ANSWER: &str = "# hrtop probe:";

/// It prints the hash of each file of CRDs. `.Subcharts` has only those that are enabled.
const LIST_CRDS: &str = r#"
{{- define "hrtop.crds" }}
{{- range $name, $_ := .Files }}{{ if hasPrefix "crds/" $name }} {{ $.Files.Get $name | sha256sum }}{{ end }}{{ end }}
{{- range .Subcharts }}{{ include "hrtop.crds" . }}{{ end }}
{{- end }}"#;

/// Helm runs the deepest template first. `depth` is that of the chart's deepest file.
pub fn path(depth: usize) -> String {
    format!("templates/{}hrtop-probe.yaml", "z/".repeat(depth + 1))
}

/// `integers` are the places in `values` that must not be floats, which is what every number in a file of values is.
pub fn template(revision: u32, values: &Value, integers: &[FieldPath]) -> String {
    let (global, own): (Vec<&FieldPath>, Vec<&FieldPath>) =
        integers.iter().partition(|path| path.keys().next() == Some("global"));
    let conversions =
        |paths: Vec<&FieldPath>| String::from_iter(paths.into_iter().filter_map(|path| conversion(values, path)));
    [
        LIST_CRDS,
        // Each subchart has a copy of the global values.
        r#"{{- define "hrtop.global" }}"#,
        &conversions(global),
        r#"{{- range .Subcharts }}{{ include "hrtop.global" . }}{{ end }}{{ end }}{{ include "hrtop.global" . }}"#,
        &conversions(own),
        &action(&format!(r#"set .Release "Revision" {revision}"#)),
        ANSWER,
        r#"{{ include "hrtop.crds" . }}"#,
    ]
    .concat()
}

fn action(call: &str) -> String {
    format!("{{{{- $_ := {call} }}}}")
}

fn conversion(values: &Value, path: &FieldPath) -> Option<String> {
    let number = path.find(values)?.as_i64()?;
    let last_key = path.0.iter().rposition(|step| step.key().is_some())?;
    let (parents, [key, indexes @ ..]) = path.0.split_at(last_key) else { return None };
    let map = parents.iter().fold(".Values".to_owned(), |outer, step| index(&outer, step));
    Some(action(&format!("set {map} {} {}", literal(key), with_integer(&index(&map, key), indexes, number))))
}

/// A template cannot change a list, so one that holds the number is made anew.
fn with_integer(value: &str, indexes: &[Segment], number: i64) -> String {
    let [step @ Segment::Index(position), rest @ ..] = indexes else { return format!(r#"(int64 "{number}")"#) };
    let item = with_integer(&index(value, step), rest, number);
    format!("(concat (slice {value} 0 {position}) (list {item}) (slice {value} {}))", position + 1)
}

fn index(value: &str, step: &Segment) -> String {
    format!("(index {value} {})", literal(step))
}

fn literal(step: &Segment) -> String {
    match step {
        Segment::Key(key) | Segment::Named(key) => Value::from(key.as_str()).to_string(),
        Segment::Index(position) => position.to_string(),
    }
}

/// The hashes of the enabled files of CRDs. `None` if the template did not run, as when `.helmignore` covers it.
pub fn enabled_crd_files(manifest: &str) -> Option<BTreeSet<&str>> {
    Some(manifest.lines().find_map(|line| line.strip_prefix(ANSWER))?.split_whitespace().collect())
}
