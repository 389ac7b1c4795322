//! One file for each finding code. To add a check, write its file and list it here.

use super::{Facts, Finding};

pub mod config_not_rolled;
mod contested_release;
mod controller_down;
mod dependency_blocked;
mod drift;
mod duplicate_release;
mod held_back;
mod orphaned_release;
mod pending_reinstall;
mod record_near_limit;
mod release_failed;
mod removed_api;
mod retries_exhausted;
mod shared_objects;
mod source_not_ready;
mod stale_condition;
mod stale_values;
mod stuck_deleting;
mod stuck_pending;
mod unreadable_record;
mod unstable_render;
pub mod upgrade_loop;
mod values_not_applied;
mod values_unresolvable;

pub const ALL: [fn(&Facts) -> Option<Finding>; 24] = [
    config_not_rolled::check,
    contested_release::check,
    controller_down::check,
    dependency_blocked::check,
    drift::check,
    duplicate_release::check,
    held_back::check,
    orphaned_release::check,
    pending_reinstall::check,
    record_near_limit::check,
    release_failed::check,
    removed_api::check,
    retries_exhausted::check,
    shared_objects::check,
    source_not_ready::check,
    stale_condition::check,
    stale_values::check,
    stuck_deleting::check,
    stuck_pending::check,
    unreadable_record::check,
    unstable_render::check,
    upgrade_loop::check,
    values_not_applied::check,
    values_unresolvable::check,
];
