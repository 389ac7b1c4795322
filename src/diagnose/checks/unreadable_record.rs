use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::helm::DecodeError;

pub const CODE: Code = &Check {
    name: "unreadable-record",
    meaning: "A revision that Helm stored is damaged.",
    explanation: EXPLANATION,
    fix: Some("Deletes that revision"),
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Unreadable,
    stage: Some(Stage::Revision),
    ..Check::of(check)
};

const EXPLANATION: &str = r#"
Helm ignores a stored revision that it cannot decode, and then fails with "already exists" when it writes the same
revision number. The app keeps running. The finding is critical if the newest revision cannot be decoded.

- `corrupt`: The stored revision is damaged. The fix backs up and deletes that one Secret or ConfigMap. Then upgrade
  again, so that Helm knows what is running.
- `unsupported`: hrtop cannot read it, but Helm may be able to. Check with `helm get` before you change anything.
- `manifest`: One YAML document in the stored manifest does not parse. Correct the template. Until then hrtop
  refuses a rollback or a cleanup that needs this manifest.

Only `corrupt` has a fix."#;

fn check(facts: &Facts) -> Option<Finding> {
    let Some((revision, error)) = facts.seen.unreadable.first() else { return unparsed(facts) };
    let is_newest = facts.release.newest()?.revision == *revision;
    let severity = if is_newest { Severity::Critical } else { Severity::Warning };
    let each = facts.seen.unreadable.iter().filter_map(|(revision, error)| {
        let record = facts.release.record(*revision)?;
        Some(format!("{}: {error}", record.address()))
    });
    let summary = format!("revision {revision} cannot be read: {error}");
    let finding = Finding::new(CODE, severity, summary).evidence(each);
    // Only a record that is certainly of no use to Helm may be removed.
    if matches!(error, DecodeError::NoPayload | DecodeError::Corrupt(_)) {
        let advice = "Delete the Secret or ConfigMap that stores this revision, then upgrade again. hrtop \
            writes a backup before it deletes it.";
        return Some(finding.cause(Cause::Corrupt).fix(advice, Remedy::DropRecord(*revision)));
    }
    let advice = "Helm may still be able to read this revision. Check with `helm get` before you change anything.";
    Some(finding.cause(Cause::Unsupported).fix(advice, None))
}

fn unparsed(facts: &Facts) -> Option<Finding> {
    let why = facts.newest()?.unparsed.as_ref()?;
    let summary = format!("part of its manifest cannot be read: {why}");
    let advice = "Correct the chart's template. Until then hrtop compares that part as plain text, and refuses \
        a rollback or an uninstall that involves this revision.";
    let finding = Finding::new(CODE, Severity::Warning, summary).cause(Cause::Manifest);
    Some(finding.evidence([why]).fix(advice, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn only_a_corrupt_record_is_offered_for_removal() {
        let remedy = |error| {
            Scene::new([Rev::new(1)]).seeing(|seen| seen.unreadable = vec![(1, error)]).find(CODE).unwrap().remedy
        };
        assert_eq!(
            (remedy(DecodeError::Corrupt("gzip")), remedy(DecodeError::TooLarge)),
            (Some(Remedy::DropRecord(1)), None)
        );
    }

    #[test]
    fn a_gap_in_the_history_is_only_pruning() {
        assert_eq!(Scene::new([Rev::new(1), Rev::new(7)]).findings(), []);
    }
}
