use crate::diagnose::{Cause, Check, Code, Facts, Finding, IdleSetting, Severity, State};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "ineffective-setting",
    meaning: "A value, a patch, a CRD update or an edit of the chart has no effect.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning, Severity::Info],
    state: State::Outdated,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The release deploys without an error, but part of what you asked for is ignored.

- `post-renderer`: A patch or an image change matches nothing in the manifest. Correct its target in Git, or remove
  it. This is info, because many releases often share one patch.
- `unread-value`: A value is still set that an earlier version of the chart read, and this one does not. Set the
  value that replaced it. This is info, and lasts while one of the five previous revisions has the earlier version.
- `unbumped-chart`: The chart's templates or defaults changed in Git and its version did not, so Flux keeps the old
  package. Raise the version, or set `reconcileStrategy: Revision`. To see this, hrtop needs a port-forward to
  source-controller.
- `skipped-crds`: A CRD in the cluster lacks a version or a field that the chart's copy has, because Helm skips the
  `crds` folder in upgrades. Set `spec.upgrade.crds: CreateReplace`, or apply the CRDs yourself.

Helm does not store subcharts, so hrtop cannot compare their CRDs. It does not check the patches if one of them
deletes or renames an object.";

fn check(facts: &Facts) -> Option<Finding> {
    let idle = &facts.seen.idle_settings;
    let worst = idle
        .iter()
        .find(|setting| matches!(setting, IdleSetting::SkippedCrd { .. } | IdleSetting::UnbumpedChart { .. }))
        .or(idle.first())?;
    let finding = match worst {
        // One patch is often given to every HelmRelease, whether it has such an object or not.
        IdleSetting::PostRenderer(_) => Finding::new(CODE, Severity::Info, describe(worst))
            .cause(Cause::PostRenderer)
            .fix("In Git, correct its target in spec.postRenderers, or remove it.", None),
        // A chart that it depends on may read the value, and Helm stores no such chart.
        IdleSetting::UnreadValue { .. } => Finding::new(CODE, Severity::Info, describe(worst))
            .cause(Cause::UnreadValue)
            .proved(false)
            .fix("Look in the chart's upgrade notes for what has replaced the value, and set that instead.", None),
        IdleSetting::UnbumpedChart { .. } => Finding::new(CODE, Severity::Warning, describe(worst))
            .cause(Cause::UnbumpedChart)
            .fix("Raise the version in Chart.yaml, or set spec.chart.spec.reconcileStrategy to Revision.", None),
        IdleSetting::SkippedCrd { .. } => {
            let advice = match facts.hr() {
                Some(_) => {
                    "Helm does not upgrade the CRDs in a chart's crds folder. Set spec.upgrade.crds to \
                    CreateReplace in Git."
                }
                None => "Helm does not upgrade the CRDs in a chart's crds folder. Apply the chart's CRDs with kubectl.",
            };
            Finding::new(CODE, Severity::Warning, describe(worst)).cause(Cause::SkippedCrds).fix(advice, None)
        }
    };
    let newest = facts.newest()?;
    let compared = format!("compared with revision {}, of chart version {}", newest.revision(), newest.chart.version);
    let each = if idle.len() > 1 { idle.as_slice() } else { &[] };
    Some(finding.evidence(each.iter().take(8).map(describe)).evidence([compared]))
}

fn describe(setting: &IdleSetting) -> String {
    match setting {
        IdleSetting::UnreadValue { path, earlier_version } => {
            format!("the value {path} is still set, but the chart no longer reads it as version {earlier_version} did")
        }
        IdleSetting::UnbumpedChart { files } => {
            format!("the chart has changed in Git without a new version, so Flux ignores {}", some_of(files, 3))
        }
        IdleSetting::PostRenderer(what) => format!("{what} matches nothing"),
        IdleSetting::SkippedCrd { name, lacks } => format!("CRD {name} is older than the chart's: it lacks {lacks}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn an_old_crd_outweighs_an_idle_patch() {
        let patch = || IdleSetting::PostRenderer("a patch".into());
        let crd = IdleSetting::SkippedCrd { name: "widgets.example.com".into(), lacks: "version v2".into() };
        let verdict = |idle| {
            let finding = Scene::managed(|hr| hr).seeing(|seen| seen.idle_settings = idle).findings().remove(0);
            (finding.severity, finding.cause.unwrap())
        };
        assert_eq!(verdict(vec![patch()]), (Severity::Info, Cause::PostRenderer));
        assert_eq!(verdict(vec![patch(), crd]), (Severity::Warning, Cause::SkippedCrds));
    }
}
