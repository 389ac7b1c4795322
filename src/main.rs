//! hrtop: a terminal dashboard for Helm releases and Flux HelmReleases.
//!
//! docs/contributing.md says what each module is for, and which may use which.

// Everything that hrtop reads comes from a cluster, and none of it may be able to cause a panic.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic))]

mod action;
mod app;
mod cli;
mod cluster;
mod config;
mod demo;
mod diagnose;
mod diff;
mod flux;
mod helm;
mod json;
mod k8s;
mod query;
mod redact;
mod render;
mod secrets;
mod session;
mod store;
mod text;
mod tui;
mod view;
mod workspace;
mod yaml;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;

use futures::FutureExt;

/// glibc's allocator is slower, and holds on to much that has been freed. The settings are in .cargo/config.toml.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The status that Rust itself gives a program that has panicked.
const PANICKED: u8 = 101;
/// The dashboard runs on workers what a command runs on the main thread, so they get as much stack as that has.
const STACK_BYTES: usize = 8 << 20;

fn main() -> std::io::Result<ExitCode> {
    // More threads would only add memory: the API server sets the pace.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(6)
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(AssertUnwindSafe(cli::run()).catch_unwind());
    runtime.block_on(render::clean_up_before_exit());
    // A credential plugin or a decode may still be running, and nothing needs its result.
    runtime.shutdown_background();
    Ok(outcome.unwrap_or(ExitCode::from(PANICKED)))
}
