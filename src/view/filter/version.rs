//! Compares a chart's version with one in a filter.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use semver::Version;

use crate::text::parse_version;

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
        let Some((version, numbers)) = parse_version(written) else {
            return Err(format!("`{text}` needs a version such as 2, 2.1 or 2.1.0"));
        };
        Ok(Self { accepted, version, numbers })
    }

    /// No test holds for a version that cannot be read.
    pub fn accepts(&self, written: &str) -> bool {
        let Some((version, _)) = parse_version(&written.to_lowercase()) else { return false };
        let leading = |it: &Version| [it.major, it.minor, it.patch].into_iter().take(self.numbers);
        let order = if self.numbers < 3 {
            leading(&version).cmp(leading(&self.version))
        } else {
            version.cmp_precedence(&self.version)
        };
        self.accepted.contains(&order)
    }
}
