//! Values whose source cannot be known. Each is hidden, unless it turns up somewhere that holds no secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde_json::Value;

use super::collect::{Found, SHORTEST_ANYWHERE, SHORTEST_WORD};
use super::keys::Key;
use super::scalars::{Scalar, scalars, scalars_where};
use super::set::Secrets;
use super::{odd, ordinary, quotations};
use crate::json::{FieldPath, Segment, walk};

const LONGEST_LABEL: usize = 63;
/// A shorter word at the end of a line is more likely a setting.
const SHORTEST_FIELD: usize = 6;

/// How much of a text or a value has to be accounted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// Nothing shows that a secret is there, but one could be. That goes for all that could be a credential.
    OddWords,
    /// A source of secrets is known to be lost, so that a word such as `swordfish` could be from it too.
    AnyWord,
}

/// Each text, with the doubt that it takes to suspect it. Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Default)]
pub struct Suspects(BTreeMap<Arc<str>, Doubt>);

/// The places in a release's values that are filled in the clear now, each with the doubt that this answers.
/// Where Git has a random-looking value, an earlier one was no secret either.
#[derive(Default)]
pub struct ClearPaths(BTreeMap<FieldPath, Doubt>);

impl Suspects {
    pub fn add_text(&mut self, text: &str) {
        for range in odd::find(text) {
            self.add(text.get(range).unwrap_or_default(), Doubt::OddWords);
        }
    }

    /// For text that a chart has rendered, whose own words can be cleared by the chart.
    pub fn add_rendered(&mut self, text: &str, doubt: Doubt) {
        self.add_text(text);
        if doubt == Doubt::AnyWord {
            let words = text.split(|c: char| c.is_whitespace() || "\"'`=,;()[]{}<>".contains(c));
            for word in words.filter(|word| !word.ends_with(':')).map(|word| word.trim_end_matches('.')) {
                if word.len() >= SHORTEST_FIELD && is_unknown_word(word) {
                    self.add(word, Doubt::AnyWord);
                }
            }
        }
    }

    /// The same for an object of a manifest.
    pub fn add_object(&mut self, object: &Value, doubt: Doubt, clear: &ClearPaths) {
        self.add_values(object, doubt, clear);
        for text in scalars_where(object, |text| text.contains(char::is_whitespace)) {
            self.add_rendered(&text.text, doubt);
        }
    }

    /// Suspects the other values at each path where some revision has one that could be a credential.
    pub fn spread<'a>(&mut self, revisions: impl Iterator<Item = &'a Value>) {
        let all: Vec<Scalar> = revisions.flat_map(scalars).collect();
        let is_odd = |scalar: &&Scalar| self.0.get(scalar.text.trim()) == Some(&Doubt::OddWords);
        let paths: BTreeSet<&FieldPath> = all.iter().filter(is_odd).map(|scalar| &scalar.path).collect();
        for text in all.iter().filter(|scalar| paths.contains(&scalar.path)).map(|scalar| scalar.text.trim()) {
            if !ordinary::is_everyday(text) && !odd::has_ordinary_form(text) && !ordinary::is_template(text) {
                self.add(text, Doubt::AnyWord);
            }
        }
    }

    /// A file in a Secret holds settings beside its passwords, and a program may print either by itself.
    pub fn add_file(&mut self, file: &str) {
        // A key is found by its shape, a certificate is public, and one word is no file.
        if file.contains("-----BEGIN") || !file.trim().contains([':', '=', ' ', '\t', '\n']) {
            return;
        }
        self.add_text(file);
        for (key, value) in file.lines().filter_map(|line| line.trim_end().rsplit_once([':', '=', ' ', '\t'])) {
            let value = value.trim_matches(['"', '\'', ',', ';']);
            let key = Key::new(key);
            if value.len() >= SHORTEST_FIELD && is_unknown_word(value) && !key.is_name() && !key.is_account() {
                self.add(value, Doubt::AnyWord);
            }
        }
    }

    pub fn add_message(&mut self, message: &str, doubt: Doubt) {
        if doubt >= Doubt::OddWords {
            self.add_text(message);
        }
        if doubt == Doubt::AnyWord {
            for quoted in quotations::find(message).into_iter().filter_map(|range| message.get(range)) {
                if is_unknown_word(quoted) {
                    self.add(quoted, Doubt::AnyWord);
                }
            }
        }
    }

    pub fn add_values(&mut self, values: &Value, doubt: Doubt, clear: &ClearPaths) {
        for scalar in scalars(values) {
            let place = without_indexes(&scalar.path);
            let answered = clear.0.get(&place).copied().unwrap_or(Doubt::None);
            // A list or a text holds many things, and one that is clear says little about a secret that is lost.
            let is_one_of_many = place != scalar.path || scalar.text.trim().contains(char::is_whitespace);
            for (text, needed) in Self::in_scalar(&scalar).0 {
                let is_too_weak = is_one_of_many && doubt == Doubt::AnyWord && needed == Doubt::OddWords;
                let is_answered = answered != Doubt::None && answered <= needed && !is_too_weak;
                if needed <= doubt && !is_answered {
                    self.add(&text, needed);
                }
            }
            // A map can have tokens for keys. Other keys are often odd too, as `buildId` is.
            if ordinary::looks_random(scalar.key) {
                self.add_text(scalar.key);
            }
        }
    }

    fn in_scalar(scalar: &Scalar) -> Self {
        let mut suspects = Self::default();
        let key = Key::new(scalar.label);
        let text = scalar.text.trim();
        let is_one_word = !text.contains(char::is_whitespace);
        if key.expects_setting(text) || key.is_version() && is_one_word || ordinary::is_template(text) && is_one_word {
            return suspects;
        }
        if text.bytes().all(|byte| byte.is_ascii_digit()) && key.expects_number() {
            return suspects;
        }
        // Whoever can list the objects can read their labels.
        if is_one_word && text.len() <= LONGEST_LABEL && scalar.path.keys().any(|key| Key::new(key).expects_labels()) {
            return suspects;
        }
        if scalar.is_a_name() && text.split(',').all(ordinary::is_name) {
            return suspects;
        }
        suspects.add_text(text);
        let has_structure =
            text.starts_with(['/', '-']) || text.contains("://") || text.trim_end_matches('=').contains('=');
        if !suspects.is_empty() && is_one_word && !has_structure {
            // A password can hold any punctuation, so the pieces between its odd words belong to it.
            suspects.add(text, Doubt::OddWords);
        } else if is_unknown_word(text) && !scalar.is_a_name() {
            suspects.add(text, Doubt::AnyWord);
        }
        suspects
    }

    fn add(&mut self, text: &str, needed: Doubt) {
        if text.len() >= SHORTEST_WORD {
            let known = self.0.entry(text.into()).or_insert(needed);
            *known = needed.min(*known);
        }
    }

    pub fn append(&mut self, other: Self) {
        for (text, needed) in other.0 {
            self.add(&text, needed);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Clears those that stand as whole words in texts which hold no secret.
    pub fn clear_by<S: AsRef<str>>(&mut self, texts: impl IntoIterator<Item = S>) {
        if self.is_empty() {
            return;
        }
        let suspects: Vec<Arc<str>> = self.0.keys().cloned().collect();
        let patterns = suspects.iter().map(|text| text.as_bytes());
        let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(patterns);
        let Ok(automaton) = automaton else { return };
        for text in texts {
            for found in automaton.find_overlapping_iter(text.as_ref()) {
                if ordinary::is_whole_word(text.as_ref(), &found.range())
                    && let Some(cleared) = suspects.get(found.pattern().as_usize())
                {
                    self.0.remove(cleared);
                }
            }
        }
    }

    /// Templates make names from the release's name, and not all of them are the names of objects.
    pub fn clear_named_after(&mut self, release: &str) {
        self.0.retain(|text, _| !(text.contains(release) && ordinary::is_name(&text.replace('+', "-"))));
    }

    /// Clears those that are keys or values of a document which holds no secret.
    pub fn clear_by_document(&mut self, document: &Value) {
        if !self.is_empty() {
            self.clear_by(keys(document).into_iter().map(str::to_owned));
            self.clear_by(scalars(document).into_iter().map(|scalar| scalar.text));
        }
    }

    /// The same for the keys and the names in any values, which are shown unless they look like credentials.
    pub fn clear_by_names(&mut self, values: &Value) {
        if !self.is_empty() {
            let names = scalars(values).into_iter().filter(Scalar::is_a_name).map(|scalar| scalar.text);
            let texts = names.chain(keys(values).into_iter().map(str::to_owned));
            self.clear_by(texts.filter(|text| ordinary::is_one_name(text) && odd::find(text).is_empty()));
        }
    }

    pub fn into_secrets(self) -> Secrets {
        let found = |(text, needed): (Arc<str>, Doubt)| {
            let is_distinct = needed == Doubt::OddWords && text.len() >= SHORTEST_ANYWHERE;
            if is_distinct { Found::Anywhere(text) } else { Found::Word(text) }
        };
        Secrets::suspected(self.0.into_iter().map(found))
    }
}

impl Secrets {
    /// For a text that nothing is known about, such as the error of a source, whose URL can hold a token.
    pub fn suspected_in(text: &str) -> Self {
        let mut suspects = Suspects::default();
        suspects.add_text(text);
        suspects.into_secrets()
    }
}

impl ClearPaths {
    /// Takes in values that are in use now. One that holds a suspect or a secret spoils its whole list.
    pub fn add(&mut self, values: &Value, suspects: &Suspects, secrets: &Secrets) {
        for scalar in scalars(values) {
            let own = Suspects::in_scalar(&scalar);
            let is_suspected = own.0.keys().any(|text| suspects.0.contains_key(text));
            let is_clear = !is_suspected && !ordinary::is_placeholder(&scalar.text) && !secrets.occur_in(&scalar.text);
            let answered = if is_clear { own.0.into_values().min().unwrap_or(Doubt::AnyWord) } else { Doubt::None };
            let known = self.0.entry(without_indexes(&scalar.path)).or_insert(answered);
            *known = answered.min(*known);
        }
    }
}

/// The items of a list come and go, and are all of one kind.
fn without_indexes(path: &FieldPath) -> FieldPath {
    FieldPath(path.0.iter().filter(|step| !matches!(step, Segment::Index(_))).cloned().collect())
}

fn keys(document: &Value) -> BTreeSet<&str> {
    let mut keys = BTreeSet::new();
    walk(document, &mut |node| {
        keys.extend(node.as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str))
    });
    keys
}

/// Words or digits with nothing to show that they are a host, a path or a setting, as in a passphrase or a PIN.
fn is_unknown_word(text: &str) -> bool {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.len() > SHORTEST_WORD && !ordinary::is_round(text);
    }
    let is_bare = text.chars().all(|c| c.is_alphanumeric() || " -_!.:/@+,#".contains(c)) && !text.contains("://");
    let has_host = text.split([':', '/', '@', ',', ' ']).any(odd::has_ordinary_form);
    if has_host || text.starts_with(['-', '/', '.']) || ordinary::is_everyday(text) {
        return false;
    }
    if !is_bare {
        // A pattern or a format has either known words or hardly any letters.
        let letters = text.chars().filter(|c| c.is_alphabetic()).count();
        return !text.contains(|c: char| c.is_whitespace() || c == '=')
            && letters * 2 > text.len()
            && letters >= SHORTEST_FIELD
            && !ordinary::has_known_word(text);
    }
    // The last part tells a port, a file and a field from a passphrase that has the same punctuation.
    let is_known = |part: &str| Key::new(part).has_only_known_words() || ordinary::is_everyday(part);
    let parts: Vec<&str> = text.split(['.', ':', '/', '@', ',']).collect();
    // In `admin:swordfish`, the account says nothing about the password.
    let is_mostly_known = !text.contains(':') && parts.iter().filter(|part| is_known(part)).count() * 2 >= parts.len();
    !is_mostly_known && !parts.last().is_some_and(|last| parts.len() > 1 && (last.len() <= 2 || is_known(last)))
}
