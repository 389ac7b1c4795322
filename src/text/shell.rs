//! Quoting for commands that someone may paste into a shell.

/// Quotes a word, such as a name from the cluster, unless a shell would take it literally anyway.
pub fn shell_word(word: &str) -> String {
    let is_safe = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_safe { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
