//! Regular expressions and globs.

use regex::Regex;

/// Compiles a pattern that is part of the program.
#[expect(clippy::expect_used, reason = "the pattern is a literal, and the tests compile each one")]
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid built-in pattern")
}

/// Whether `text` matches a pattern in which `*` stands for anything.
pub fn matches_glob(glob: &str, text: &str) -> bool {
    let Some((head, tail)) = glob.split_once('*') else { return glob == text };
    let Some(mut rest) = text.strip_prefix(head) else { return false };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    for part in middle.split('*') {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// For the targets of Flux's patches and rules. An empty pattern matches everything, and an invalid one matches nothing.
pub fn matches_whole(pattern: &str, text: &str) -> bool {
    pattern.is_empty() || Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_the_whole_text() {
        for (glob, text) in [("prod-*", "prod-eu"), ("*a*b", "xaxb"), ("*", "")] {
            assert!(matches_glob(glob, text), "{glob} should match {text}");
        }
        for (glob, text) in [("prod", "prod-eu"), ("a*a", "a"), ("*a*b", "ba")] {
            assert!(!matches_glob(glob, text), "{glob} should not match {text}");
        }
    }
}
