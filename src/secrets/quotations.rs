//! Finds what an error message quotes or echoes, as opposed to its own words.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::keys::Key;
use super::ordinary;
use crate::text::pattern;

/// An apostrophe after a letter opens nothing. A quotation that was cut short runs to the end of its line.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)\\"(.*?)(?:\\"|$)|"((?:[^"\\\n]|\\.)*)(?:"|$)|`([^`\n]*)(?:`|$)|(?-u:\B)'(.*?)(?:'(?-u:\B)|$)"#)
});
/// Go's ways to print a field and an entry of a map, and the text that its JSON parser shows around a fault.
static DUMPED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\{Value:([^\s"{}]+)\}|[\[ ][A-Za-z0-9_.-]+:([^\s"\[\]/:]+)|\.\.\.\|(.*?)\|\.\.\."#));
/// A label selector, as JSON or as Go prints it.
static SELECTOR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(matchLabels|labels: Invalid value)[^{}]*\{[^{}]*\}"));
static OBJECT_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Z][A-Za-z]+/)?[a-z0-9][a-z0-9.-]*(/[a-z0-9][a-z0-9.-]*)?(@v?[0-9][a-z0-9.+-]*)?$"));

/// Words after which a message gives a name. Plurals and API groups count too, as in `deployments.apps`.
const NAMING_WORDS: &str = "\
    chart class clusterrole clusterrolebinding configmap container cronjob customresourcedefinition daemonset \
    dependency deployment field gitrepository helmchart helmrelease helmrepository hook horizontalpodautoscaler \
    ingress ingresse install job kind kustomization namespace networkpolicy node ocirepository patch \
    persistentvolumeclaim pod poddisruptionbudget reference release replicaset resource role rolebinding rollback \
    secret service serviceaccount source statefulset storageclass upgrade user version volume webhook";

/// The parts of a message that could be a value. They may overlap, and are in no order.
pub fn find(message: &str) -> Vec<Range<usize>> {
    let selectors: Vec<Range<usize>> = SELECTOR.find_iter(message).map(|selector| selector.range()).collect();
    let captures = QUOTED.captures_iter(message).chain(DUMPED.captures_iter(message));
    let quoted = captures.filter_map(|captures| Some(captures.iter().skip(1).flatten().next()?.range()));
    let is_value = |range: &Range<usize>| {
        let selector = selectors.get(selectors.partition_point(|selector| selector.end < range.end));
        !selector.is_some_and(|it| it.contains(&range.start))
            && !is_object_name(message, range.clone())
            && !is_name_in_json(message, range)
    };
    quoted.filter(is_value).collect()
}

/// Looking back without a bound would take quadratic time in a message without spaces.
fn text_before<'a>(message: &'a str, range: &Range<usize>) -> &'a str {
    const LOOK_BACK: usize = 128;
    message.get(message.floor_char_boundary(range.start.saturating_sub(LOOK_BACK))..range.start).unwrap_or_default()
}

/// Whether it is a key, or the value of a key that names something.
fn is_name_in_json(message: &str, range: &Range<usize>) -> bool {
    let before = text_before(message, range);
    let is_key = (before.ends_with("{\"") || before.ends_with(",\""))
        && message.get(range.end..).is_some_and(|after| after.starts_with("\":"));
    let key = before.strip_suffix("\":\"").and_then(|through_key| through_key.rsplit('"').next());
    is_key || key.is_some_and(|key| Key::new(key).is_name())
}

fn is_object_name(message: &str, range: Range<usize>) -> bool {
    let before = text_before(message, &range).trim_end_matches([' ', '"', '\'', '\\']);
    let previous = before.rsplit([' ', '\n', '[', '(', '"']).next().unwrap_or_default();
    let previous = previous.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_announced = NAMING_WORDS.split(' ').any(|word| word == previous || previous.strip_suffix('s') == Some(word));
    let name = message.get(range).unwrap_or_default();
    let has_kind = name.starts_with(char::is_uppercase);
    OBJECT_NAME.is_match(name) && (is_announced || has_kind) || previous == "kind" && ordinary::is_identifier(name)
}
