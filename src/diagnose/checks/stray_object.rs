//! Objects that are annotated for a release whose manifest does not list them. No upgrade or uninstall touches them.

use crate::diagnose::{Cause, Code, Facts, Finding, Remedy, Severity, Stray};
use crate::text::some_of;

pub fn check(facts: &Facts) -> Option<Finding> {
    let revision = facts.newest()?.revision();
    let (kept, unwanted): (Vec<&Stray>, Vec<&Stray>) = facts.seen.strays.iter().partition(|stray| stray.is_kept);
    let evidence = facts.seen.strays.iter().take(8).map(|stray| {
        let origin = stray.made_by.map(|failed| format!("; the failed revision {failed} made it")).unwrap_or_default();
        format!("{} is annotated for this release, and revision {revision} does not list it{origin}", name(stray))
    });
    let names = |strays: &[&Stray]| some_of(strays.iter().map(|stray| name(stray)), 2);
    let Some(first) = unwanted.first() else {
        kept.first()?;
        let summary = format!("{} stayed behind because of its keep policy", names(&kept));
        let finding = Finding::new(Code::StrayObject, Severity::Info, summary).cause(Cause::Kept).evidence(evidence);
        return Some(finding.fix("Delete it by hand once nothing needs it.", None));
    };
    let (cause, summary) = match first.made_by {
        Some(failed) => {
            (Cause::FailedRevision, format!("the failed revision {failed} left {} behind", names(&unwanted)))
        }
        None => (Cause::Unlisted, format!("no manifest lists {}", names(&unwanted))),
    };
    let remedy = Remedy::DeleteStrays(unwanted.iter().map(|stray| stray.id.clone()).collect());
    let finding = Finding::new(Code::StrayObject, Severity::Warning, summary).cause(cause).evidence(evidence);
    Some(finding.fix("Check that nothing uses it, then delete it. Data is kept, and a backup is written.", remedy))
}

fn name(stray: &Stray) -> String {
    let id = &stray.id;
    if id.namespace.is_empty() { id.to_string() } else { format!("{id} in {}", id.namespace) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use crate::helm::Object;

    #[test]
    fn only_what_was_not_kept_on_purpose_is_offered_for_deletion() {
        let id = Object::new(config_map(""), "default").id;
        let finding = |is_kept| {
            let stray = Stray { id: id.clone(), made_by: None, is_kept };
            Scene::new([Rev::new(1)]).seeing(|seen| seen.strays = vec![stray]).find(Code::StrayObject).unwrap()
        };
        assert_eq!(finding(false).summary, "no manifest lists ConfigMap/web in default");
        assert_eq!(finding(false).remedy, Some(Remedy::DeleteStrays(vec![id.clone()])));
        assert_eq!((finding(true).severity, finding(true).remedy), (Severity::Info, None));
    }
}
