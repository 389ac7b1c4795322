use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, State, Stray};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "stray-object",
    meaning: "An object of the release is not in its manifest.",
    explanation: EXPLANATION,
    fix: Some("Deletes the object"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Risky,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The object has Helm's annotations for this release, but no upgrade or uninstall will ever change it. An object that
the deployed manifest refers to is not reported.

- `failed-revision`: A failed upgrade created it, and the next upgrade did not know about it. Run the fix.
- `unlisted`: No revision that hrtop read contains it. It may be a copy in the wrong namespace. Annotations can be
  pasted, so there is a fix only if Helm has written the object.
- `kept`: It has Helm's `keep` policy. Delete it yourself once nothing needs it. The severity is info.

The fix checks the object against the last revision that was applied completely and every later one. It then backs
the object up and deletes it, which `hrtop restore` can undo. It keeps an object that is in use, and deletes one
that contains data only with `--delete-data`. It refuses while a revision is pending or a manifest cannot be read.

hrtop finds stray Deployments, StatefulSets and DaemonSets in any namespace. It finds another kind only if a recent
failed revision contains it, or if it was copied along with such a workload. It looks at up to 50 objects for each
release.";

fn check(facts: &Facts) -> Option<Finding> {
    let revision = facts.newest()?.revision();
    let (kept, unwanted): (Vec<&Stray>, Vec<&Stray>) = facts.seen.strays.iter().partition(|stray| stray.is_kept);
    let evidence = facts.seen.strays.iter().take(8).map(|stray| {
        let origin = stray
            .made_by
            .map(|failed| format!("; it was created by revision {failed}, which failed"))
            .unwrap_or_default();
        format!(
            "{} has this release's Helm annotations, but is not in the manifest of revision {revision}{origin}",
            name(stray)
        )
    });
    let names = |strays: &[&Stray]| some_of(strays.iter().map(|stray| name(stray)), 2);
    let Some(first) = unwanted.first() else {
        kept.first()?;
        let summary = format!("Helm left {} in place because of helm.sh/resource-policy: keep", names(&kept));
        let finding = Finding::new(CODE, Severity::Info, summary).cause(Cause::Kept).evidence(evidence);
        return Some(finding.fix("Delete it by hand once nothing needs it.", None));
    };
    let (cause, summary) = match first.made_by {
        Some(failed) => {
            (Cause::FailedRevision, format!("revision {failed} failed and left behind {}", names(&unwanted)))
        }
        None => (Cause::Unlisted, format!("the release's manifest does not include {}", names(&unwanted))),
    };
    let from_helm: Vec<_> = unwanted.iter().filter(|stray| stray.is_from_helm).map(|stray| stray.id.clone()).collect();
    let finding = Finding::new(CODE, Severity::Warning, summary).cause(cause).evidence(evidence);
    if from_helm.is_empty() {
        let advice = "Nothing shows that Helm made it, so its annotations may have been copied. Ask whoever made it, \
            and then remove the annotations or the object.";
        return Some(finding.proved(false).fix(advice, None));
    }
    Some(finding.fix(
        "Helm will never update or delete it. hrtop can delete it with a backup, and keeps it if it holds \
        data or if anything uses it.",
        Remedy::DeleteStrays(from_helm),
    ))
}

fn name(stray: &Stray) -> String {
    let id = &stray.id;
    if id.namespace.is_empty() { id.to_string() } else { format!("{id} in namespace {}", id.namespace) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use crate::helm::Object;

    #[test]
    fn only_what_helm_made_and_did_not_keep_on_purpose_is_offered_for_deletion() {
        let id = Object::new(config_map(""), "default").id;
        let finding = |is_kept, is_from_helm| {
            let stray = Stray { id: id.clone(), made_by: None, is_kept, is_from_helm };
            Scene::new([Rev::new(1)]).seeing(|seen| seen.strays = vec![stray]).find(CODE).unwrap()
        };
        assert_eq!(
            finding(false, true).summary,
            "the release's manifest does not include ConfigMap/web in namespace default"
        );
        assert_eq!(finding(false, true).remedy, Some(Remedy::DeleteStrays(vec![id.clone()])));
        assert_eq!((finding(true, true).severity, finding(true, true).remedy), (Severity::Info, None));
        assert_eq!((finding(false, false).is_proved, finding(false, false).remedy), (false, None));
    }
}
