//! One file for each finding code. To add a check, write its file and list it here.

use super::facts::Facts;
use super::finding::Finding;

pub mod config_not_rolled;
mod contested_release;
mod controller_down;
mod dependency_blocked;
mod drift;
mod drift_fight;
mod duplicate_release;
mod git_not_applied;
mod held_back;
mod ineffective_setting;
mod orphaned_release;
mod pending_reinstall;
pub mod record_near_limit;
mod release_failed;
mod removed_api;
mod retries_exhausted;
mod rollout_failing;
mod rollout_held;
mod service_degraded;
mod service_down;
mod shared_objects;
mod source_not_ready;
mod stale_condition;
mod stale_values;
mod stray_object;
mod stuck_deleting;
mod stuck_pending;
mod stuck_progressing;
mod unreadable_record;
mod unstable_render;
pub mod upgrade_loop;
mod values_not_applied;
mod values_unresolvable;

pub const ALL: &[fn(&Facts) -> Option<Finding>] = &[
    config_not_rolled::check,
    contested_release::check,
    controller_down::check,
    dependency_blocked::check,
    drift::check,
    drift_fight::check,
    duplicate_release::check,
    git_not_applied::check,
    held_back::check,
    ineffective_setting::check,
    orphaned_release::check,
    pending_reinstall::check,
    record_near_limit::check,
    release_failed::check,
    removed_api::check,
    retries_exhausted::check,
    rollout_failing::check,
    rollout_held::check,
    service_degraded::check,
    service_down::check,
    shared_objects::check,
    source_not_ready::check,
    stale_condition::check,
    stale_values::check,
    stray_object::check,
    stuck_deleting::check,
    stuck_pending::check,
    stuck_progressing::check,
    unreadable_record::check,
    unstable_render::check,
    upgrade_loop::check,
    values_not_applied::check,
    values_unresolvable::check,
];
