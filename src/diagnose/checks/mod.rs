//! One file for each check. To add a check, write its file and list it here.

pub mod config_not_rolled;
pub mod contested_release;
pub mod controller_down;
pub mod dangling_reference;
pub mod dependency_blocked;
pub mod drift;
pub mod drift_fight;
pub mod duplicate_release;
pub mod git_not_applied;
pub mod held_back;
pub mod ineffective_setting;
pub mod object_unhealthy;
pub mod orphaned_release;
pub mod pending_reinstall;
pub mod record_near_limit;
pub mod release_failed;
pub mod removed_api;
pub mod retries_exhausted;
pub mod rollout_failing;
pub mod rollout_held;
pub mod service_degraded;
pub mod service_down;
pub mod shared_objects;
pub mod source_not_ready;
pub mod stale_condition;
pub mod stale_values;
pub mod stray_object;
pub mod stuck_deleting;
pub mod stuck_pending;
pub mod stuck_progressing;
pub mod unreadable_record;
pub mod unstable_render;
pub mod upgrade_loop;
pub mod values_not_applied;
pub mod values_unresolvable;

use super::finding::Code;

/// In the order in which they explain a release: of two findings that are as severe, the earlier is the cause.
pub const ALL: &[Code] = &[
    service_down::CODE,
    service_degraded::CODE,
    retries_exhausted::CODE,
    contested_release::CODE,
    upgrade_loop::CODE,
    release_failed::CODE,
    rollout_failing::CODE,
    object_unhealthy::CODE,
    dangling_reference::CODE,
    stuck_pending::CODE,
    stuck_deleting::CODE,
    unreadable_record::CODE,
    pending_reinstall::CODE,
    values_unresolvable::CODE,
    source_not_ready::CODE,
    dependency_blocked::CODE,
    git_not_applied::CODE,
    held_back::CODE,
    duplicate_release::CODE,
    orphaned_release::CODE,
    drift_fight::CODE,
    rollout_held::CODE,
    config_not_rolled::CODE,
    drift::CODE,
    values_not_applied::CODE,
    stale_values::CODE,
    unstable_render::CODE,
    shared_objects::CODE,
    stray_object::CODE,
    removed_api::CODE,
    record_near_limit::CODE,
    ineffective_setting::CODE,
    stale_condition::CODE,
    controller_down::CODE,
    stuck_progressing::CODE,
];

pub fn named(name: &str) -> Option<Code> {
    ALL.iter().copied().find(|code| code.name == name)
}

pub fn rank(code: Code) -> Option<usize> {
    ALL.iter().position(|known| *known == code)
}
