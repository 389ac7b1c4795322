//! The threads that decode lists and records, and compare them.
//!
//! There are only two, because each holds a large record while it decodes it. Tokio's blocking pool would run
//! many at once.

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
