//! Finds what an error message quotes or echoes, as opposed to its own words.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::secrets::ordinary;
use crate::text::pattern;

/// An apostrophe after a letter opens nothing. A quotation that was cut short runs to the end of its line.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?m)\\"(.*?)(?:\\"|$)|"((?:[^"\\\n]|\\.)*)(?:"|$)|`([^`\n]*)(?:`|$)|(?-u:\B)'(.*?)(?:'(?-u:\B)|$)"#)
});
/// Go's way to print a map, and the text that its JSON parser shows around a fault.
static DUMPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"map\[([^\n]*:[^\n]*)\]|\.\.\.\|(.*?)\|\.\.\."));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"[^\s"'`()\[\]{}<>,;\\]+"#));
static OBJECT_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([A-Z][A-Za-z]+/)?[a-z0-9][a-z0-9.-]*(/[a-z0-9][a-z0-9.-]*)?(@v?[0-9][a-z0-9.+-]*)?$"));

/// Words after which a message gives a name. Plurals and API groups count too, as in `deployments.apps`.
const NAMING_WORDS: &str = "\
    chart clusterrole clusterrolebinding configmap container cronjob customresourcedefinition daemonset deployment \
    gitrepository helmchart helmrelease helmrepository hook horizontalpodautoscaler ingress ingresse install job kind \
    kustomization namespace networkpolicy node ocirepository patch persistentvolumeclaim pod poddisruptionbudget \
    release replicaset resource role rolebinding rollback secret service serviceaccount statefulset upgrade version \
    volume webhook";

/// Helm quotes one of these for each object that it has waited for in vain.
const ROLLOUT_STATUSES: [&str; 5] = ["InProgress", "Failed", "Terminating", "NotFound", "Unknown"];

/// The parts of a message that could be a value. They may overlap, and are in no order.
pub fn find(message: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for captures in QUOTED.captures_iter(message).chain(DUMPED.captures_iter(message)) {
        if let Some(quoted) = captures.iter().skip(1).flatten().next()
            && !quoted.is_empty()
            && !ROLLOUT_STATUSES.contains(&quoted.as_str())
            && !is_object_name(message, quoted.range())
        {
            found.push(quoted.range());
        }
    }
    for word in WORD.find_iter(message) {
        let text = word.as_str().trim_end_matches(['.', ':', '!', '?']);
        let range = word.start()..word.start() + text.len();
        if !is_plain(text) && !is_object_name(message, range.clone()) {
            found.push(range);
        }
    }
    found
}

fn is_object_name(message: &str, range: Range<usize>) -> bool {
    // Looking back without a bound would take quadratic time in a message without spaces.
    const LOOK_BACK: usize = 128;
    let from = message.floor_char_boundary(range.start.saturating_sub(LOOK_BACK));
    let before = message.get(from..range.start).unwrap_or_default().trim_end_matches([' ', '"', '\'', '\\']);
    let previous = before.rsplit([' ', '\n', '[', '(', '"']).next().unwrap_or_default();
    let previous = previous.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_announced = NAMING_WORDS.split(' ').any(|word| word == previous || previous.strip_suffix('s') == Some(word));
    let name = message.get(range).unwrap_or_default();
    let has_kind = name.starts_with(char::is_uppercase);
    OBJECT_NAME.is_match(name) && (is_announced || has_kind) || previous == "kind" && ordinary::is_identifier(name)
}

/// Whether each part is a word, a name from a program, a small number or a version.
fn is_plain(word: &str) -> bool {
    let is_plain_part = |part: &str| {
        let is_type = matches!(part, "int32" | "int64" | "float64" | "base64" | "sha256") || part.starts_with("v1");
        is_type || ordinary::is_name(part) || ordinary::is_identifier(part) || ordinary::is_measure(part)
    };
    word.len() == 1 || ordinary::is_setting(word) || word.split(['.', '/', ':', '=', '-', '@']).all(is_plain_part)
}
