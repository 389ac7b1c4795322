//! Counts what one task asks of the API server.

use std::cell::Cell;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub requests: usize,
    pub bytes: usize,
}

tokio::task_local! {
    static COST: Cell<Cost>;
}

pub async fn metered<T>(work: impl Future<Output = T>) -> (T, Cost) {
    COST.scope(Cell::default(), async { (work.await, COST.with(Cell::get)) }).await
}

pub(super) fn charge(requests: usize, bytes: usize) {
    let add = |cost: Cost| Cost { requests: cost.requests + requests, bytes: cost.bytes + bytes };
    // It fails for a task that nobody meters.
    COST.try_with(|cost| cost.update(add)).ok();
}
