//! Words for counts, lists, paths, sizes and shell commands.

use std::path::Path;

/// A number with its noun: `1 release`, `2 releases`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// The first few of a list: `a, b and 3 more`.
pub fn some_of<S: ToString>(items: impl IntoIterator<Item = S>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(shown).map(|item| item.to_string()).collect();
    let listed = first.join(", ");
    let more = items.count();
    if more == 0 { listed } else { format!("{listed} and {more} more") }
}

/// A path as people write it, with `~` for their home.
pub fn short_path(path: &Path) -> String {
    // A home of `/`, as in some containers, would put a `~` on every path.
    if let Some(home) = std::env::home_dir()
        && home.parent().is_some()
        && let Ok(rest) = path.strip_prefix(&home)
    {
        return format!("~/{}", rest.display());
    }
    path.display().to_string()
}

/// A size in whole bytes, KiB or MiB, rounded down.
pub fn size(bytes: usize) -> String {
    const KIB: usize = 1 << 10;
    const MIB: usize = 1 << 20;
    match bytes {
        0..KIB => format!("{bytes} B"),
        KIB..MIB => format!("{} KiB", bytes / KIB),
        _ => format!("{} MiB", bytes / MIB),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Quotes a word, such as a name from the cluster, unless a shell would take it literally anyway.
pub fn shell_word(word: &str) -> String {
    let is_safe = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
    if is_safe { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
