//! Which controller runs a HelmRelease, and what each generation can do.

use super::condition::ConditionType;
use super::key::Family;
use super::schema::Status;

/// Behaviour follows the controller, and not the API version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerKind {
    /// helm-controller 0.37 and later, which is Flux 2.2 and later.
    Current,
    /// helm-controller before 0.37.
    Old,
    /// Flux 1's helm-operator.
    Legacy,
}

/// Code elsewhere asks for an ability, and does not test the generation itself.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Whether the controller obeys `spec.suspend`.
    pub can_be_suspended: bool,
    /// Whether the controller obeys a request to upgrade with nothing to change.
    pub can_be_forced: bool,
    /// Whether the controller obeys a request to forget its failures.
    pub can_reset_retries: bool,
    /// Whether its chart comes through source objects, which can be read and reconciled.
    pub has_source_objects: bool,
    /// Whether it needs a running helm-controller, whose name is also the field manager of its objects.
    pub is_run_by_helm_controller: bool,
    /// Whether the status confirms a request to reconcile. Otherwise the only answer is an event.
    pub acknowledges_requests: bool,
    /// Whether any change to the spec, a resume included, makes a new revision.
    pub upgrades_on_every_resume: bool,
    /// Whether the controller can overlook a revision that it did not write, unless it is forced.
    pub can_miss_foreign_revisions: bool,
    /// Whether the controller keeps a digest of the newest record, and upgrades when that record has been changed.
    pub verifies_records: bool,
    /// Whether the controller uninstalls the release when the spec names another release or chart.
    pub reinstalls_on_rename: bool,
    /// Whether an upgrade creates a chart's CRDs unless it is told not to.
    pub creates_crds_on_upgrade: bool,
    /// Whether a running pass shows as a Reconciling condition. Otherwise Ready is Unknown.
    pub reports_reconciling: bool,
    /// Whether the status says which Helm revision the controller made last.
    pub reports_revision: bool,
    /// Whether its release may be stored by Tiller.
    pub can_use_helm2: bool,
    /// Whether the records are in the namespace that the release deploys to, whatever the spec says.
    pub stores_in_target_namespace: bool,
    /// Whether a release name that is too long for Helm is cut and given a hash.
    pub shortens_release_names: bool,
    /// Whether an optional `valuesFrom` entry is skipped when its object lacks the key.
    pub tolerates_missing_values_key: bool,
    /// Whether an optional `valuesFrom` entry is skipped when its content does not parse.
    pub tolerates_invalid_values: bool,
    /// Whether a `targetPath` can override `spec.values`. That also takes controller 1.1 or later.
    pub target_path_can_beat_inline_values: bool,
    /// The condition that sums up the state of a HelmRelease.
    pub ready_condition: ConditionType,
    /// How many revisions are kept when the spec does not say.
    pub default_max_history: u32,
}

impl ControllerKind {
    /// The fields in the status give the controller away. Until there are any, the API version is the best guess.
    pub(super) fn detect(family: Family, api_version: &str, status: &Status) -> Self {
        let has_history = status.history.iter().any(|entry| entry.version.is_some());
        match family {
            Family::Legacy => Self::Legacy,
            Family::Flux if has_history || status.last_attempted_generation.is_some() => Self::Current,
            Family::Flux if status.last_release_revision.is_some() || api_version.ends_with("/v2beta1") => Self::Old,
            Family::Flux => Self::Current,
        }
    }

    pub fn abilities(self) -> Abilities {
        let [is_current, is_old, is_legacy] = [Self::Current, Self::Old, Self::Legacy].map(|kind| kind == self);
        Abilities {
            can_be_suspended: is_current || is_old,
            can_be_forced: is_current,
            can_reset_retries: is_current,
            has_source_objects: is_current || is_old,
            is_run_by_helm_controller: is_current || is_old,
            acknowledges_requests: is_current || is_old,
            upgrades_on_every_resume: is_old,
            can_miss_foreign_revisions: is_current,
            verifies_records: is_current,
            reinstalls_on_rename: is_current,
            creates_crds_on_upgrade: is_current,
            reports_reconciling: is_current,
            reports_revision: is_current || is_old,
            can_use_helm2: is_legacy,
            stores_in_target_namespace: is_legacy,
            shortens_release_names: is_current,
            tolerates_missing_values_key: is_current || is_legacy,
            tolerates_invalid_values: is_legacy,
            target_path_can_beat_inline_values: is_current,
            ready_condition: if is_legacy { ConditionType::Released } else { ConditionType::Ready },
            default_max_history: if is_current { 5 } else { 10 },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::testing::HrBuilder;

    type Ability = fn(&Abilities) -> bool;

    #[test]
    fn a_helm_release_has_the_abilities_of_the_controller_that_wrote_its_status() {
        let current = HrBuilder::new("web").with("apiVersion", "helm.toolkit.fluxcd.io/v2beta1").build();
        let old = HrBuilder::new("web").with("status", json!({"lastReleaseRevision": 3})).build();
        let legacy = HrBuilder::new("web").with("apiVersion", "helm.fluxcd.io/v1").build();
        let controllers = [current.controller, old.controller, legacy.controller];
        let table: &[(Ability, [bool; 3])] = &[
            (|it| it.can_be_suspended, [true, true, false]),
            (|it| it.can_be_forced, [true, false, false]),
            (|it| it.can_reset_retries, [true, false, false]),
            (|it| it.has_source_objects, [true, true, false]),
            (|it| it.is_run_by_helm_controller, [true, true, false]),
            (|it| it.acknowledges_requests, [true, true, false]),
            (|it| it.upgrades_on_every_resume, [false, true, false]),
            (|it| it.can_miss_foreign_revisions, [true, false, false]),
            (|it| it.verifies_records, [true, false, false]),
            (|it| it.reinstalls_on_rename, [true, false, false]),
            (|it| it.reports_reconciling, [true, false, false]),
            (|it| it.reports_revision, [true, true, false]),
            (|it| it.can_use_helm2, [false, false, true]),
            (|it| it.stores_in_target_namespace, [false, false, true]),
            (|it| it.shortens_release_names, [true, false, false]),
            (|it| it.tolerates_missing_values_key, [true, false, true]),
            (|it| it.tolerates_invalid_values, [false, false, true]),
            (|it| it.target_path_can_beat_inline_values, [true, false, false]),
        ];
        for (row, (ability, expected)) in table.iter().enumerate() {
            assert_eq!(controllers.each_ref().map(ability), *expected, "row {row}");
        }
        assert_eq!(controllers.map(|it| it.default_max_history), [5, 10, 10]);
    }
}
