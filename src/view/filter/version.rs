//! Compares a chart's version with one in a filter.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use semver::Version;

/// The longer signs come first, since the shorter ones begin them.
const SIGNS: [(&str, &[Ordering]); 7] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", &[Less, Greater]),
    ("==", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionTest {
    accepted: &'static [Ordering],
    version: Version,
    /// How many of the three numbers were given. With fewer, `1.2` stands for every `1.2.x`.
    numbers: usize,
}

impl VersionTest {
    pub fn parse(text: &str) -> Result<Self, String> {
        let found = SIGNS.iter().find_map(|(sign, accepted)| Some((text.strip_prefix(sign)?, *accepted)));
        let Some((written, accepted)) = found else {
            return Err("a version is compared with <, <=, =, !=, >= or >".into());
        };
        let Some((version, numbers)) = read(written) else {
            return Err(format!("`{text}` needs a version such as 2, 2.1 or 2.1.0"));
        };
        Ok(Self { accepted, version, numbers })
    }

    /// No test holds for a version that cannot be read.
    pub fn accepts(&self, written: &str) -> bool {
        let Some((version, _)) = read(&written.to_lowercase()) else { return false };
        let leading = |it: &Version| [it.major, it.minor, it.patch].into_iter().take(self.numbers);
        let order = if self.numbers < 3 {
            leading(&version).cmp(leading(&self.version))
        } else {
            version.cmp_precedence(&self.version)
        };
        self.accepted.contains(&order)
    }
}

/// As Helm does, it takes a leading `v` and fewer than three numbers. It also returns how many there were.
fn read(text: &str) -> Option<(Version, usize)> {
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
