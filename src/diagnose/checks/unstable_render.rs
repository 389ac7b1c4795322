use crate::diagnose::{Check, Code, Facts, Finding, Severity, State};
use crate::diff::Change;
use crate::helm::Summary;
use crate::json::plain;
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "unstable-render",
    meaning: "The chart renders differently each time.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning, Severity::Info],
    state: State::Risky,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The same chart and values produced a different manifest, usually because a template calls `randAlphaNum`, `genCA` or
`now`. This starts no loop under Flux 2, but any upgrade may replace a password or restart the pods. It is a warning
if a Secret changed or pods restarted.

1. Run `hrtop diff manifest NAME` to see the fields that changed.
2. Find out which value works. A database may still expect the password from the first revision.
3. Set that value in Git, or point the chart at an existing Secret. Do not force an upgrade, which would change it
   again.

A field that only contains the revision number is not reported. With a post-renderer, the manifest must change twice
in a row. Helm does not store subcharts, so a subchart that changed without a new chart version is also reported
here.";

fn check(facts: &Facts) -> Option<Finding> {
    let revision = facts.newest()?.revision();
    let revisions = &facts.seen.revisions;
    let pairs = revisions.iter().zip(revisions.iter().skip(1));
    let times = pairs.take_while(|(newer, older)| is_rerender(newer, older)).count();
    // A new post-renderer changes the output once, with the same chart and values.
    let needed = if facts.hr().is_some_and(|hr| hr.post_renders) { 2 } else { 1 };
    let rendered = &facts.seen.rerender.as_ref()?.manifest;
    let changes: Vec<_> = rendered.iter().filter(|(_, change)| !counts_revisions(change, revision)).collect();
    if times < needed || changes.is_empty() {
        return None;
    }
    let restarts = changes.iter().any(|(_, change)| change.restarts_pods);
    let is_harmful = restarts || changes.iter().any(|(id, _)| id.kind == "Secret");
    let severity = if is_harmful { Severity::Warning } else { Severity::Info };
    let fields: Vec<String> = changes.iter().map(|(id, change)| format!("{id} {}", change.path)).collect();
    let effect = if restarts { " and restart pods" } else { "" };
    let summary = format!("the same chart and values render differently{effect}: {}", some_of(&fields, 1));
    let advice = "The chart probably generates a random value or a timestamp. In Git, pin the value that works \
        now, or use an existing Secret. Do not force an upgrade, because it changes these fields again.";
    let finding = Finding::new(CODE, severity, summary)
        .proved(times > 1)
        .evidence([format!("revision {revision} has the same chart and values as the revision before it")])
        .evidence(fields.iter().take(6).map(|field| format!("{field} changed")));
    Some(finding.fix(advice, None))
}

fn is_rerender(newer: &Summary, older: &Summary) -> bool {
    let has_same_inputs =
        newer.inputs() == older.inputs() && newer.chart_hash == older.chart_hash && newer.origin == older.origin;
    has_same_inputs && newer.manifest_hash != older.manifest_hash && newer.rollback_of().is_none()
}

/// `.Release.Revision` in a pod annotation is how a chart asks for a restart on every upgrade.
fn counts_revisions(change: &Change, revision: u32) -> bool {
    plain(&change.before) == revision.saturating_sub(1).to_string() && plain(&change.after) == revision.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Rerender;
    use crate::diagnose::testing::*;

    fn scene(second: Rev) -> Scene {
        let (first, second) = (Rev::new(1), second.objects(vec![config_map("a"), deployment("app:random")]));
        let manifest = crate::diff::manifest_changes(&first.record(), &second.record());
        Scene::new([first, second]).seeing(|seen| seen.rerender = Some(Rerender { values: Vec::new(), manifest }))
    }

    #[test]
    fn a_different_render_of_the_same_inputs_names_the_field() {
        let summary = scene(Rev::new(2)).find(CODE).unwrap().summary;
        assert!(summary.contains("restart pods") && summary.ends_with("containers[app].image"), "{summary}");
    }

    #[test]
    fn an_edited_chart_with_the_same_version_is_not_unstable() {
        assert_eq!(scene(Rev::new(2).with("chart.values.new", 1)).find(CODE), None);
    }
}
