//! What the black-box tests are built from. Start with [`Namespace`] and [`Hrtop`].

mod api;
mod artifacts;
mod audit;
mod chart;
mod controller;
mod custom;
mod dice;
mod file_server;
mod flux;
mod git;
mod helm;
mod hrtop;
mod live;
mod namespace;
mod plane;
mod process;
mod proxy;
mod terminal;

use std::time::{Duration, Instant};

pub use api::path;
pub use artifacts::{Artifacts, archive};
pub use audit::AuditEntry;
pub use chart::Chart;
pub use controller::RealFlux;
pub use dice::{Dice, first_seed};
pub use file_server::FileServer;
pub use flux::{Engine, condition, digest};
pub use git::Git;
pub use helm::{Helm, Record};
pub use hrtop::Hrtop;
pub use namespace::Namespace;
pub use plane::{ControlPlane, Crds};
pub use process::{Output, Process};
pub use proxy::{Call, Fault, Proxy, read_call};
pub use serde_json::{Value, json};
pub use terminal::{Terminal, keys};

/// How long anything may take before a test gives up. Generous, because CI machines are busy.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `check` yields a value. Panics, naming `what`, if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    match poll(check) {
        Some(found) => found,
        None => panic!("gave up waiting for {what}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

fn poll<T>(mut check: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return Some(found);
        }
        if start.elapsed() > PATIENCE {
            return None;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(ms(3), ms(100)));
    }
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A Kubernetes timestamp that many minutes in the past.
pub fn minutes_ago(minutes: i64) -> String {
    let then = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(minutes);
    then.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// `prefix` plus a random suffix, so that tests and repeated runs can share one cluster.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:06x}", getrandom::u32().unwrap() >> 8)
}

/// The elements of a JSON array; none for `null`.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
