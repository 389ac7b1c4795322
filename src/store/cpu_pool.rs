//! The threads that decode lists and records, and compare them.
//!
//! The allocator keeps for each thread the most memory that it ever needed. Tokio's blocking pool would
//! pass large records round all of its threads, so they go to the same two.

use std::io;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use crate::flux::HealthChecks;

static THREADS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_stack_size(HealthChecks::STACK_BYTES)
        .thread_name("cpu_pool")
        .build()
});

pub fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    match &*THREADS {
        Ok(threads) => threads.spawn(async { work() }),
        Err(_) => Handle::current().spawn_blocking(work),
    }
}
