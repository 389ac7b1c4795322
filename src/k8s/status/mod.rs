//! One status for any object: by the rule for its kind, or else by the generic rule.

mod built_in;
mod cron_job;
mod generic;
mod kinds;
mod operators;
#[cfg(test)]
mod tests;
mod words;

pub use generic::unseen_change;
pub use kinds::{can_be_judged, is_awaited, judge};
