//! A record that Helm cannot decode. Helm hides it, and then trips over its name.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::helm::DecodeError;

pub fn check(facts: &Facts) -> Option<Finding> {
    let Some((revision, error)) = facts.seen.unreadable.first() else { return unparsed(facts) };
    let is_newest = facts.release.newest()?.revision == *revision;
    let fact = |(revision, error): &(u32, DecodeError)| {
        Some(format!("{}: {error}", facts.release.record(*revision)?.address()))
    };
    let finding = Finding::new(
        Code::UnreadableRecord,
        if is_newest { Severity::Critical } else { Severity::Warning },
        format!("revision {revision} cannot be read: {error}"),
    )
    .evidence(facts.seen.unreadable.iter().filter_map(fact));
    Some(match error {
        DecodeError::NoPayload | DecodeError::Corrupt(_) => finding
            .cause("corrupt")
            .fix("Remove that one record, after a backup, then upgrade again.", Remedy::DropRecord(*revision)),
        _ => finding
            .cause("unsupported")
            .fix("Helm may still read it. Look at it with `helm get` before changing anything.", None),
    })
}

fn unparsed(facts: &Facts) -> Option<Finding> {
    let cause = facts.newest()?.unparsed.as_ref()?;
    Some(
        Finding::new(Code::UnreadableRecord, Severity::Warning, format!("part of its manifest cannot be read: {cause}"))
            .cause("manifest")
            .evidence([cause])
            .fix("Correct the template. Until then that part is compared as text, and hrtop will not roll back or uninstall around it.", None),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn only_a_corrupt_record_is_offered_for_removal() {
        let remedy = |error| {
            Scene::new([Rev::new(1)])
                .seeing(|seen| seen.unreadable = vec![(1, error)])
                .find(Code::UnreadableRecord)
                .unwrap()
                .remedy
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
