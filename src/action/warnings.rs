//! The warnings and notes of a plan. One that several of its releases share is said once.

use crate::diff::Sentence;
use crate::text::some_of;

const MOST_NAMED: usize = 6;

#[derive(Default)]
pub struct Warnings(Vec<Warning>);

#[derive(PartialEq)]
pub struct Warning {
    /// What comes before and after the name of the release.
    before: String,
    after: Sentence,
    /// It is empty for one that names none.
    release: String,
}

impl Warning {
    /// `wording` makes the sentence from the release's name, which it must use once and as a singular.
    pub fn about(release: &impl ToString, wording: impl FnOnce(&str) -> String) -> Self {
        const PLACE: &str = "\0";
        let text = wording(PLACE);
        let (before, after) = text.split_once(PLACE).unwrap_or_default();
        Self { before: before.into(), after: after.into(), release: release.to_string() }
    }

    fn sentence(&self, subject: &str) -> Sentence {
        Sentence::from(format!("{}{subject}", self.before)).and(self.after.clone())
    }
}

impl<T: Into<Sentence>> From<T> for Warning {
    fn from(text: T) -> Self {
        Self { before: String::new(), after: text.into(), release: String::new() }
    }
}

impl Warnings {
    pub fn push(&mut self, warning: Warning) {
        if !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    pub fn push_first(&mut self, warning: Warning) {
        self.0.insert(0, warning);
    }

    /// Adds those of a plan for one release, and makes each of them say which.
    pub fn append_of(&mut self, release: &str, own: Self) {
        for warning in own.0 {
            self.push(match warning.release.as_str() {
                "" => Warning { after: Sentence::from(": ").and(warning.after), release: release.into(), ..warning },
                _ => warning,
            });
        }
    }

    /// One for each release, so that none changes when another release no longer shares it.
    pub fn each(&self) -> impl Iterator<Item = Sentence> {
        self.0.iter().map(|warning| warning.sentence(&warning.release))
    }

    /// `releases` is how many the plan has.
    pub fn merged(&self, releases: usize) -> Vec<Sentence> {
        let mut groups: Vec<(&Warning, Vec<String>)> = Vec::new();
        for warning in &self.0 {
            let is_same = |other: &Warning| (&other.before, &other.after) == (&warning.before, &warning.after);
            match groups.iter_mut().find(|(other, _)| is_same(other) && !warning.release.is_empty()) {
                Some((_, names)) => names.push(warning.release.clone()),
                None => groups.push((warning, vec![warning.release.clone()])),
            }
        }
        groups.into_iter().map(|(warning, names)| warning.sentence(&each_of(&names, releases))).collect()
    }
}

/// Some of a plan's releases as the singular subject of a sentence.
pub fn each_of(names: &[String], among: usize) -> String {
    match names {
        [only] => only.clone(),
        _ if names.len() == among => "each release".into(),
        _ => format!("each of {}", some_of(names, MOST_NAMED)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(release: &str, others: &[&str]) -> Warnings {
        let mut warnings = Warnings::default();
        warnings.push(Warning::about(&release, |it| format!("Flux leaves {it} alone")));
        others.iter().for_each(|text| warnings.push((*text).into()));
        warnings
    }

    #[test]
    fn what_releases_share_is_said_once_and_the_rest_names_its_release() {
        let mut all = Warnings::default();
        all.append_of("a", of("a", &["it has hooks"]));
        all.append_of("b", of("b", &["it has hooks", "it failed its tests"]));
        all.append_of("c", of("c", &[]));
        assert_eq!(
            all.merged(3),
            ["Flux leaves each release alone", "each of a, b: it has hooks", "b: it failed its tests"]
        );
        assert_eq!(all.each().count(), 6);
        assert_eq!(of("a", &["it has hooks"]).merged(1), ["Flux leaves a alone", "it has hooks"]);
    }
}
