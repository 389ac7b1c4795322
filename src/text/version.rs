//! Reads a chart's version.

use semver::Version;

/// As Helm does, it takes a leading `v` and fewer than three numbers. It also returns how many there were.
pub fn parse_version(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = core.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    if numbers.len() > 3 {
        return None;
    }
    let number = |index: usize| numbers.get(index).copied().unwrap_or_default();
    let version = Version::parse(&format!("{}.{}.{}{rest}", number(0), number(1), number(2))).ok()?;
    Some((version, numbers.len()))
}
