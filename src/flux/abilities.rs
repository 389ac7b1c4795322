//! What each generation of controller can do. Code elsewhere asks here, and does not test the generation itself.

use super::condition::ConditionType;
use super::controller_kind::ControllerKind;

impl ControllerKind {
    /// Whether the controller obeys `spec.suspend`.
    pub fn can_be_suspended(self) -> bool {
        match self {
            Self::Current | Self::Old => true,
            Self::Legacy => false,
        }
    }

    /// Whether the controller obeys a request to upgrade with nothing to change.
    pub fn can_be_forced(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether the controller obeys a request to forget its failures.
    pub fn can_reset_retries(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether its chart comes through source objects, which can be read and reconciled.
    pub fn has_source_objects(self) -> bool {
        match self {
            Self::Current | Self::Old => true,
            Self::Legacy => false,
        }
    }

    /// Whether it needs a running helm-controller, whose name is also the field manager of its objects.
    pub fn is_run_by_helm_controller(self) -> bool {
        match self {
            Self::Current | Self::Old => true,
            Self::Legacy => false,
        }
    }

    /// Whether the status confirms a request to reconcile. Otherwise the only answer is an event.
    pub fn acknowledges_requests(self) -> bool {
        match self {
            Self::Current | Self::Old => true,
            Self::Legacy => false,
        }
    }

    /// Whether any change to the spec, a resume included, makes a new revision.
    pub fn upgrades_on_every_resume(self) -> bool {
        match self {
            Self::Old => true,
            Self::Current | Self::Legacy => false,
        }
    }

    /// Whether the controller can overlook a revision that it did not write, unless it is forced.
    pub fn can_miss_foreign_revisions(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether the controller keeps a digest of the newest record, and upgrades when that record has been changed.
    pub fn verifies_records(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether the controller uninstalls the release when the spec names another release or chart.
    pub fn reinstalls_on_rename(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether a running pass shows as a Reconciling condition. Otherwise Ready is Unknown.
    pub fn reports_reconciling(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether the status says which Helm revision the controller made last.
    pub fn reports_revision(self) -> bool {
        match self {
            Self::Current | Self::Old => true,
            Self::Legacy => false,
        }
    }

    /// Whether its release may be stored by Tiller.
    pub fn can_use_helm2(self) -> bool {
        match self {
            Self::Legacy => true,
            Self::Current | Self::Old => false,
        }
    }

    /// Whether the records are in the namespace that the release deploys to, whatever the spec says.
    pub fn stores_in_target_namespace(self) -> bool {
        match self {
            Self::Legacy => true,
            Self::Current | Self::Old => false,
        }
    }

    /// Whether a release name that is too long for Helm is cut and given a hash.
    pub fn shortens_release_names(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// Whether an optional `valuesFrom` entry is skipped when its object lacks the key.
    pub fn tolerates_missing_values_key(self) -> bool {
        match self {
            Self::Current | Self::Legacy => true,
            Self::Old => false,
        }
    }

    /// Whether an optional `valuesFrom` entry is skipped when its content does not parse.
    pub fn tolerates_invalid_values(self) -> bool {
        match self {
            Self::Legacy => true,
            Self::Current | Self::Old => false,
        }
    }

    /// Whether a `targetPath` can override `spec.values`. That also takes controller 1.1 or later.
    pub fn target_path_can_beat_inline_values(self) -> bool {
        match self {
            Self::Current => true,
            Self::Old | Self::Legacy => false,
        }
    }

    /// The condition that sums up the state of a HelmRelease.
    pub fn ready_condition(self) -> ConditionType {
        match self {
            Self::Current | Self::Old => ConditionType::Ready,
            Self::Legacy => ConditionType::Released,
        }
    }

    /// How many revisions are kept when the spec does not say.
    pub fn default_max_history(self) -> u32 {
        match self {
            Self::Current => 5,
            Self::Old | Self::Legacy => 10,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::testing::HrBuilder;

    type Ability = fn(ControllerKind) -> bool;

    #[test]
    fn a_helm_release_has_the_abilities_of_the_controller_that_wrote_its_status() {
        let current = HrBuilder::new("web").with("apiVersion", "helm.toolkit.fluxcd.io/v2beta1").build();
        let old = HrBuilder::new("web").with("status", json!({"lastReleaseRevision": 3})).build();
        let legacy = HrBuilder::new("web").with("apiVersion", "helm.fluxcd.io/v1").build();
        let controllers = [current.controller, old.controller, legacy.controller];
        let table: &[(Ability, [bool; 3])] = &[
            (ControllerKind::can_be_suspended, [true, true, false]),
            (ControllerKind::can_be_forced, [true, false, false]),
            (ControllerKind::can_reset_retries, [true, false, false]),
            (ControllerKind::has_source_objects, [true, true, false]),
            (ControllerKind::is_run_by_helm_controller, [true, true, false]),
            (ControllerKind::acknowledges_requests, [true, true, false]),
            (ControllerKind::upgrades_on_every_resume, [false, true, false]),
            (ControllerKind::can_miss_foreign_revisions, [true, false, false]),
            (ControllerKind::verifies_records, [true, false, false]),
            (ControllerKind::reinstalls_on_rename, [true, false, false]),
            (ControllerKind::reports_reconciling, [true, false, false]),
            (ControllerKind::reports_revision, [true, true, false]),
            (ControllerKind::can_use_helm2, [false, false, true]),
            (ControllerKind::stores_in_target_namespace, [false, false, true]),
            (ControllerKind::shortens_release_names, [true, false, false]),
            (ControllerKind::tolerates_missing_values_key, [true, false, true]),
            (ControllerKind::tolerates_invalid_values, [false, false, true]),
            (ControllerKind::target_path_can_beat_inline_values, [true, false, false]),
        ];
        for (row, (ability, expected)) in table.iter().enumerate() {
            assert_eq!(controllers.map(ability), *expected, "row {row}");
        }
        assert_eq!(controllers.map(ControllerKind::default_max_history), [5, 10, 10]);
    }
}
