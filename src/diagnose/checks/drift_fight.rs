use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::diagnose::drifted::{Drifted, SHOWN};
use crate::diagnose::{Check, Code, Facts, Finding, Gap, Severity, Stage, State};
use crate::flux::HelmRelease;
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "drift-fight",
    meaning: "Flux and another program keep overwriting each other.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning],
    state: State::Drifted,
    stage: Some(Stage::Objects),
    hides: &[super::drift::CODE],
    needs_live_objects: true,
    gap: |_| Some(Gap::Live),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Flux has corrected the same object three or more times, so something else keeps changing it back. Corrections create
no revisions, so hrtop counts Flux's events.

Decide which of the two should set the field. If it is the other program, add the field's path to
`spec.driftDetection.ignore` in Git. Restoring the value does not help.

If the other program wrote last, the finding names it and the field. If Flux wrote last, look for the program in the
API server's audit log. The field is then known only if the release uses server-side apply.

The finding clears when the HelmRelease's spec changes, or after two reconcile intervals without a correction, and
at least ten minutes.";

/// Two corrections can be a person who tried something twice.
const MANY: i64 = 3;
const SHORTEST_QUIET: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Corrections {
    count: i64,
    first: Option<Timestamp>,
    last: Option<Timestamp>,
}

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr().filter(|hr| hr.corrects_drift)?;
    let (object, corrections) = corrections_by_object(facts, hr).into_iter().max_by_key(|(_, it)| it.count)?;
    let has_stopped = facts.is_older_than(corrections.last, (hr.interval * 2).max(SHORTEST_QUIET));
    if corrections.count < MANY || has_stopped {
        return None;
    }
    let mut fields = Drifted::all(facts);
    fields.retain(|drifted| drifted.object.to_string() == object);
    let field = fields.first().map(|drifted| drifted.change);
    let rival = field.and_then(|change| change.owner.as_ref()).map_or("another writer", |owner| &owner.manager);
    let live = facts.seen.live.iter().flat_map(|live| &live.objects).find(|live| live.id.to_string() == object);
    let corrected = live.map(|live| live.corrected.as_slice()).unwrap_or_default();
    let what = match field {
        Some(change) if !change.is_whole() => format!("{object} {}", change.path),
        None if !corrected.is_empty() => format!("{object} {}", some_of(corrected, 2)),
        Some(_) | None => object.clone(),
    };
    let unknown_rival = field.is_none().then(|| {
        format!("the API server's audit log shows who else writes to {object}; the object keeps only the last writer")
    });
    let history = format!(
        "Flux has corrected {object} {} times, first {} and last {}",
        corrections.count,
        facts.ago(corrections.first),
        facts.ago(corrections.last)
    );
    let advice = "Decide which of the two should set this field. If it is not Flux, add the field's path to \
        spec.driftDetection.ignore in Git. Restoring the value does not help, because it will be overwritten \
        again.";
    let finding = Finding::new(CODE, Severity::Warning, format!("Flux and {rival} keep overwriting {what}"))
        .evidence([history])
        .evidence(fields.iter().take(SHOWN).map(|drifted| drifted.sentence(facts)))
        .evidence(unknown_rival);
    Some(finding.fix(advice, None))
}

/// The objects are named `Kind/name`.
fn corrections_by_object(facts: &Facts, hr: &HelmRelease) -> BTreeMap<String, Corrections> {
    let mut by_object: BTreeMap<String, Corrections> = BTreeMap::new();
    // A change to the spec may have been the cure.
    for event in facts.store.drift_corrections(&hr.key).filter(|event| event.last_seen >= hr.spec_changed) {
        for object in event.message.lines().skip(1).filter_map(corrected_object) {
            let corrections = by_object.entry(object).or_default();
            corrections.count = corrections.count.saturating_add(event.count);
            corrections.first = corrections.first.into_iter().chain(event.first_seen).min();
            corrections.last = corrections.last.max(event.last_seen);
        }
    }
    by_object
}

/// A line of the event is `Kind/namespace/name configured`, without the namespace for a cluster-wide object.
fn corrected_object(line: &str) -> Option<String> {
    let (path, _action) = line.split_once(' ')?;
    let (kind, _) = path.split_once('/')?;
    let (_, name) = path.rsplit_once('/')?;
    Some(format!("{kind}/{name}"))
}

#[cfg(test)]
mod tests {
    use crate::diagnose::testing::*;

    fn corrected(times: i64, minutes: i64) -> Scene {
        let mut event =
            warning("HelmRelease", "web", "DriftCorrected", "corrected:\nDeployment/shop/web configured", minutes);
        event.count = times;
        Scene::managed(|hr| hr.with("spec.driftDetection.mode", "enabled")).drift_correction(event)
    }

    #[test]
    fn many_recent_corrections_are_a_fight_and_hide_the_drift_itself() {
        let drift = crate::diff::changes(&serde_json::json!({"a": 1}), &serde_json::json!({"a": 2}));
        let findings = corrected(4, 1).live(|object| object.drift = drift).findings();
        let summaries: Vec<&str> = findings.iter().map(|finding| &*finding.summary).collect();
        assert_eq!(summaries, ["Flux and another writer keep overwriting Deployment/web a"]);
        assert_eq!((corrected(2, 1).codes(), corrected(4, 50).codes()), (vec![], vec![]));
    }
}
