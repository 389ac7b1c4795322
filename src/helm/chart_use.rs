//! What a stored chart reads of its values, as far as its text shows without rendering it.

use base64::prelude::*;
use serde_json::Value;

use crate::json::{FieldPath, Json, Segment, hash_of};

/// The values that are set, and that neither the chart's defaults nor its templates know.
pub fn unknown_values(chart: &Value, values: &Value) -> Vec<FieldPath> {
    let mut unknown = Vec::new();
    add_missing(values, chart.at("values"), &FieldPath::default(), &mut unknown);
    // Helm does not store the charts that this one depends on.
    let dependencies = chart.items("metadata.dependencies");
    let is_passed_on =
        |key: &str| key == "global" || dependencies.iter().any(|it| it.text("name") == key || it.text("alias") == key);
    unknown.retain(|path| !path.keys().next().is_some_and(is_passed_on));
    if !unknown.is_empty() {
        let text = template_text(chart);
        unknown.retain(|path| !may_read(&text, path));
    }
    unknown
}

/// An empty map among the defaults is there to be filled with anything.
fn add_missing(values: &Value, defaults: &Value, path: &FieldPath, missing: &mut Vec<FieldPath>) {
    for (key, value) in values.entries("").filter(|(_, value)| !value.is_null()) {
        let path = path.join(Segment::Key(key.clone()));
        match defaults.get(key) {
            None => missing.push(path),
            Some(default) if default.entries("").next().is_some() => add_missing(value, default, &path, missing),
            Some(_) => {}
        }
    }
}

/// Whether the chart has a default for the value, or names it in full.
pub fn knows_value(chart: &Value, path: &FieldPath) -> bool {
    path.find(chart.at("values")).is_some() || uses(&template_text(chart), path.keys()).next().is_some()
}

fn template_text(chart: &Value) -> String {
    let files = chart.items("templates").iter().filter_map(|file| BASE64_STANDARD.decode(file.text("data")).ok());
    files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}

/// A template can read a value by its last key inside a `with`, or pass on a map that holds it.
fn may_read(text: &str, path: &FieldPath) -> bool {
    let key = path.last_key();
    let own = path.keys().fold(String::new(), |own, key| own + "." + key);
    // A path that is written out in full is another value's, unless it is this one's.
    let is_relative = |rest: &str| {
        let before = text.get(..text.len() - rest.len()).unwrap_or_default();
        let chain = before.rsplit(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '.' | '_')).next();
        chain.and_then(|chain| chain.split_once(".Values")).is_none_or(|(_, written)| written == own)
    };
    let is_named = whole_words(text, format!(".{key}")).any(is_relative) || text.contains(&format!("\"{key}\""));
    let is_passed_on = |depth| uses(text, path.keys().take(depth)).any(|rest| !rest.starts_with('.'));
    is_named || (0..path.keys().count()).any(is_passed_on)
}

/// What follows each place that names these keys of the values.
fn uses<'a, 'k>(text: &'a str, keys: impl Iterator<Item = &'k str>) -> impl Iterator<Item = &'a str> {
    whole_words(text, keys.fold(".Values".to_owned(), |path, key| path + "." + key))
}

fn whole_words(text: &str, word: String) -> impl Iterator<Item = &str> {
    let rests: Vec<&str> = text.match_indices(&word).filter_map(|(at, _)| text.get(at + word.len()..)).collect();
    rests.into_iter().filter(|rest| !rest.starts_with(|next: char| next.is_alphanumeric() || next == '_'))
}

/// Each template's name, with a hash of its content as Helm stores it.
pub fn template_hashes(chart: &Value) -> impl Iterator<Item = (&str, u64)> {
    chart.items("templates").iter().map(|file| (file.text("name"), hash_of(&file.text("data"))))
}

/// The same hash for a file. Helm takes a byte order mark off.
pub fn template_hash(content: &[u8]) -> u64 {
    hash_of(&BASE64_STANDARD.encode(content.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(content)).as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_unknown_only_if_nothing_could_read_it() {
        let template = "{{ .Values.replicas }} {{ toYaml .Values.probe }} {{ with .Values.db }}{{ .port }}{{ end }} {{ .Values.image.tag }} {{ .Values.other.version }}";
        let chart = json!({
            "metadata": {"dependencies": [{"name": "redis", "alias": "cache"}]},
            "values": {"resources": {}, "probe": {"path": "/"}, "image": {"tag": "1"}},
            "templates": [{"data": BASE64_STANDARD.encode(template)}],
        });
        let values = json!({
            "replicas": 2, "replica": 2, "cache": {"on": true}, "global": {"x": 1}, "resources": {"limits": {}},
            "probe": {"period": 3}, "db": {"port": 1}, "image": {"tag": "2", "version": "2"}, "removed": null,
        });
        let unknown: Vec<String> = unknown_values(&chart, &values).iter().map(ToString::to_string).collect();
        assert_eq!(unknown, ["image.version", "replica"]);
    }
}
