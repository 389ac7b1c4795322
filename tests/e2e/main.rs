//! Black-box tests: they run the built binary, most of them against a real control plane.
//!
//! Those are marked `#[ignore]`, and `tests/run` opts in. To run some by hand:
//!
//! ```sh
//! eval "$(tests/control-plane up /tmp/hrtop-plane)"
//! eval "$(tests/control-plane live /tmp/hrtop-live)"
//! cargo test --test e2e -- --ignored rollback
//! tests/control-plane down /tmp/hrtop-plane
//! tests/control-plane down /tmp/hrtop-live
//! ```

mod actions;
mod clusters;
mod compat;
mod dashboard;
mod demo;
mod diffs;
mod filter;
mod findings;
mod harness;
mod incidents;
mod layers;
mod logs;
mod manual;
mod previews;
mod recordings;
mod story;
mod support;
