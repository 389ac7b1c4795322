//! What findings, states and a few other things mean, for `hrtop explain`, the dashboard and the reference.

use strum::IntoEnumIterator;

use super::markdown_page::manual_page;
use super::page::Page;
use crate::diagnose::{Code, Severity, State, checks};

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    States,
    Objects,
    Incidents,
    Filter,
    Finding(Code),
}

impl Subject {
    pub const TOPICS: [Self; 4] = [Self::States, Self::Objects, Self::Incidents, Self::Filter];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::TOPICS.into_iter().chain(checks::ALL.iter().copied().map(Self::Finding))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::States => "states",
            Self::Objects => "objects",
            Self::Incidents => "incidents",
            Self::Filter => "filter",
            Self::Finding(code) => code.name,
        }
    }

    /// One sentence.
    pub fn summary(self) -> &'static str {
        match self {
            Self::States => "What each word in the STATE column means.",
            Self::Objects => "How the objects of a release are judged.",
            Self::Incidents => "When several releases are shown as one row, and how commits are known.",
            Self::Filter => "How to find releases by name, state, image, chart or commit.",
            Self::Finding(code) => code.meaning,
        }
    }

    /// Markdown without a heading.
    pub fn text(self) -> String {
        match self {
            Self::States => states(),
            Self::Objects => include_str!("../../assets/explain/objects.md").into(),
            Self::Incidents => include_str!("../../assets/explain/incidents.md").into(),
            Self::Filter => include_str!("../../assets/explain/filter.md").into(),
            Self::Finding(code) => finding(code),
        }
    }

    pub fn markdown(self) -> String {
        format!("## {}\n\n{}", self.name(), self.text())
    }

    pub fn page_of(subjects: &[Self]) -> Page {
        manual_page(&Vec::from_iter(subjects.iter().map(|subject| subject.markdown())).join("\n"))
    }

    /// Every subject with its sentence, as Markdown.
    pub fn index() -> String {
        Self::all().map(|subject| format!("- `{}`: {}\n", subject.name(), subject.summary())).collect()
    }
}

/// The states that its findings can give a release.
fn states_of(code: Code) -> Vec<State> {
    let problems = code.severities.iter().filter(|severity| **severity != Severity::Info);
    let mut states = Vec::from_iter(problems.map(|severity| code.state_at(*severity)));
    states.dedup();
    states
}

fn finding(code: Code) -> String {
    let either = |words: Vec<String>| words.join(" or ");
    let severities = either(code.severities.iter().map(Severity::to_string).collect());
    let states = either(states_of(code).iter().map(State::to_string).collect());
    let fix = code.fix.unwrap_or("None");
    format!("{}\n\nSeverity: {severities}. State: {states}. Fix: {fix}.\n\n{}\n", code.meaning, code.explanation.trim())
}

fn states() -> String {
    let mut text = String::from(
        "A release's state comes from its most serious finding. A finding of severity `info` shows in the WHY column, and\n\
         does not change the state. The list is sorted in this order, except that a release that is down or degraded comes\n\
         first whatever its deploy is doing. JSON and the filter use the same words in lower case.\n\n",
    );
    for state in State::iter() {
        let codes = checks::ALL.iter().filter(|code| states_of(code).contains(&state));
        let codes = Vec::from_iter(codes.map(|code| format!("`{code}`"))).join(", ");
        let findings = if codes.is_empty() { String::new() } else { format!(" See {codes}.") };
        text += &format!("- **{state}**: {}{findings}\n", state.meaning());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::pattern;

    #[test]
    fn every_check_is_explained_and_refers_only_to_subjects_that_exist() {
        assert!(checks::ALL.iter().all(|code| !code.explanation.is_empty()));
        let all = String::from_iter(Subject::all().map(Subject::text));
        for reference in pattern(r"`hrtop\s+explain\s+([a-z-]+)`").captures_iter(&all) {
            assert!(Subject::all().any(|subject| subject.name() == &reference[1]), "{}", &reference[0]);
        }
    }
}
