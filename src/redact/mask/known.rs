//! Finds known secrets in a text, in one pass however many there are.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::spellings;
use crate::secrets::{Found, SHORTEST_ANYWHERE, Secrets, ordinary};

/// The automaton holds only this many bytes of each spelling, so that long files cost it nothing.
const HEAD: usize = SHORTEST_ANYWHERE;
/// A text that agrees with the start of a secret for this long is hidden, even if it then goes another way.
const LONG_PREFIX: usize = 256;
/// The same for a start that looks random.
const RANDOM_PREFIX: usize = 16;
/// The same for a start that ends in an ellipsis. Go's YAML parser keeps seven characters.
const CUT_PREFIX: usize = 5;

#[derive(Default)]
pub struct Known {
    /// Sorted, so that those which begin alike are neighbours.
    spellings: Vec<Arc<str>>,
    /// Finds where a spelling may begin. Without it, every position is tried.
    heads: Option<AhoCorasick>,
    /// The spellings that count only as words by themselves.
    words: HashSet<Arc<str>>,
    keyed: BTreeSet<(Arc<str>, Arc<str>)>,
}

impl Known {
    pub fn new(secrets: &Secrets) -> Self {
        let mut known = Self::default();
        for found in secrets.resolve() {
            match found {
                Found::Anywhere(secret) => {
                    known.spellings.extend(spellings::of(&secret).into_iter().map(Arc::from));
                    known.spellings.push(secret);
                }
                Found::Word(word) => {
                    for spelling in spellings::of(&word).into_iter().map(Arc::from).chain([word]) {
                        // Capitals, small letters and digits together do not occur inside a word by chance.
                        if !ordinary::mixes_classes(&spelling) {
                            known.words.insert(spelling.clone());
                        }
                        known.spellings.push(spelling);
                    }
                }
                Found::UnderKey { key, value } => {
                    known.keyed.insert((key, value));
                }
            }
        }
        if known.spellings.is_empty() {
            return known;
        }
        known.spellings.sort_unstable();
        known.spellings.dedup();
        let mut heads: Vec<&[u8]> =
            known.spellings.iter().map(|spelling| first_bytes(spelling.as_bytes(), HEAD)).collect();
        heads.dedup();
        // This kind is the quickest to build, and most masks are used on a few lines only.
        known.heads = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(heads).ok();
        known.forget_public(secrets);
        known
    }

    fn forget_public(&mut self, secrets: &Secrets) {
        let mut public = HashSet::new();
        for name in secrets.public_names() {
            for start in self.starts(name) {
                let mut rest = name.as_bytes().get(start..).unwrap_or_default();
                while let Some(spelling) = self.longest_at_start_of(rest) {
                    rest = first_bytes(rest, spelling.len() - 1);
                    public.insert(spelling.clone());
                }
            }
        }
        self.spellings.retain(|spelling| !public.contains(spelling));
    }

    pub fn is_under_key(&self, key: &str, value: &str) -> bool {
        !self.keyed.is_empty() && self.keyed.contains(&(key.into(), value.into()))
    }

    /// The parts of a text that are a known secret or the start of one. They may overlap, and are in no order.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.spellings.is_empty() {
            return Vec::new();
        }
        let mut found = self.cut_short(text);
        let mut skip_to = 0;
        for start in self.starts(text) {
            if start < skip_to {
                continue;
            }
            if let Some(range) = self.secret_at(text, start) {
                // Comparing a long match again from each position in it would take quadratic time.
                skip_to = range.end.saturating_sub(LONG_PREFIX / 2);
                found.push(range);
            }
        }
        found
    }

    fn starts(&self, text: &str) -> Vec<usize> {
        let Some(heads) = &self.heads else { return (0..text.len()).collect() };
        let mut starts: Vec<usize> = heads.find_overlapping_iter(text).map(|head| head.start()).collect();
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    fn secret_at(&self, text: &str, start: usize) -> Option<Range<usize>> {
        let rest = text.get(start..)?;
        let shared = rest.get(..rest.floor_char_boundary(self.shared_length(rest.as_bytes())))?;
        let ends_word = ordinary::is_whole_word(rest, &(0..shared.len()));
        let is_random = shared.len() >= RANDOM_PREFIX && ends_word && ordinary::looks_random(shared);
        if shared.len() >= LONG_PREFIX || is_random {
            return Some(start..start + shared.len());
        }
        let spelling = self.longest_at_start_of(rest.as_bytes())?;
        let range = start..start + spelling.len();
        (!self.words.contains(spelling) || ordinary::is_whole_word(text, &range)).then_some(range)
    }

    /// The starts of secrets that end in an ellipsis.
    fn cut_short(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (end, _) in text.match_indices("...").chain(text.match_indices('…')) {
            let is_start_of_secret = |start: &usize| {
                let kept = text.get(*start..end).unwrap_or_default();
                kept.len() >= CUT_PREFIX
                    && ordinary::is_whole_word(text, &(*start..end))
                    && self.shared_length(kept.as_bytes()) == kept.len()
                    && !ordinary::is_everyday(kept)
            };
            found.extend((end.saturating_sub(LONG_PREFIX)..end).find(is_start_of_secret).map(|start| start..end));
        }
        found
    }

    /// How far a text agrees with the spelling that begins most like it.
    fn shared_length(&self, text: &[u8]) -> usize {
        let next = self.spellings.partition_point(|spelling| spelling.as_bytes() <= text);
        let neighbours = self.spellings.iter().skip(next.saturating_sub(1)).take(2);
        neighbours.map(|spelling| common_length(spelling.as_bytes(), text)).max().unwrap_or(0)
    }

    /// The longest spelling with which a text begins.
    fn longest_at_start_of(&self, mut text: &[u8]) -> Option<&Arc<str>> {
        loop {
            let next = self.spellings.partition_point(|spelling| spelling.as_bytes() <= text);
            let before = self.spellings.get(next.checked_sub(1)?)?;
            let common = common_length(before.as_bytes(), text);
            if common == before.len() {
                return Some(before);
            }
            // Any spelling that the text begins with sorts before this one, so it lies within what they share.
            text = first_bytes(text, common);
        }
    }
}

fn first_bytes(bytes: &[u8], count: usize) -> &[u8] {
    bytes.get(..count).unwrap_or(bytes)
}

fn common_length(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
