//! When to ask again, after a failure or a pause that the server has asked for, and how much one task has asked.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{Error, Result};
use super::log;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);
/// A server that asks for more than this is asked again all the same.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Adds up to a half, so that what has failed together does not come back together.
pub fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(1.0 + fastrand::f64() / 2.0)
}

pub struct Backoff {
    delay: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { delay: FIRST_DELAY }
    }

    /// Sleeps, and doubles the delay for next time.
    pub async fn wait(&mut self) {
        let delay = jittered(self.delay);
        log::backing_off(delay);
        tokio::time::sleep(delay).await;
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
    }

    /// Goes back to the first delay if the attempt that began at `started` lasted a while. An attempt that succeeds
    /// and then fails soon after still counts as a failure.
    pub fn reset_if_lasted(&mut self, started: Instant) {
        if started.elapsed() > LONGEST_DELAY {
            self.delay = FIRST_DELAY;
        }
    }
}

/// The pauses that the server has asked for with `Retry-After`. Each holds back every read and watch of one kind.
/// A server also answers so while the cache of a single kind fills, which must not hold back the others.
#[derive(Default)]
pub struct Pauses(Mutex<HashMap<String, Pause>>);

#[derive(Clone)]
struct Pause {
    until: Instant,
    message: String,
}

impl Pauses {
    pub fn note(&self, path: &str, error: &Error) {
        let Error::Busy { message, retry_after } = error else { return };
        let until = Instant::now() + LONGEST_PAUSE.min(*retry_after);
        let mut pauses = self.0.lock();
        pauses.retain(|_, pause| pause.until > Instant::now());
        let pause = pauses.entry(kind_in(path)).or_insert(Pause { until, message: message.clone() });
        pause.until = pause.until.max(until);
    }

    /// Returns when the path may be asked for. If that is after the deadline, it fails at once with the server's words.
    pub async fn wait(&self, path: &str, deadline: Instant) -> Result<()> {
        while let Some(Pause { until, message }) = self.in_force(path) {
            let retry_after = until.duration_since(Instant::now());
            if until >= deadline {
                return Err(Error::Busy { message, retry_after });
            }
            tokio::time::sleep_until(deadline.min(Instant::now() + jittered(retry_after))).await;
        }
        Ok(())
    }

    fn in_force(&self, path: &str) -> Option<Pause> {
        let pauses = self.0.lock();
        if pauses.is_empty() {
            return None;
        }
        pauses.get(&kind_in(path)).filter(|pause| pause.until > Instant::now()).cloned()
    }
}

/// A path without its namespace and its object's name.
fn kind_in(path: &str) -> String {
    let mut parts = Vec::from_iter(path.split('/').skip(1));
    let root = if parts.first() == Some(&"api") { 2 } else { 3 };
    if parts.get(root) == Some(&"namespaces") && parts.len() > root + 2 {
        parts.drain(root..root + 2);
    }
    if parts.len() > root + 1 {
        parts.remove(root + 1);
    }
    parts.join("/")
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_paths_of_one_kind_are_alike() {
        for (path, kind) in [
            ("/api/v1/secrets", "api/v1/secrets"),
            ("/api/v1/namespaces/shop/secrets/web", "api/v1/secrets"),
            ("/api/v1/namespaces/shop/pods/web/log", "api/v1/pods/log"),
            ("/api/v1/namespaces/shop", "api/v1/namespaces"),
            ("/apis/apps/v1/namespaces/shop/deployments", "apis/apps/v1/deployments"),
            ("/apis", "apis"),
        ] {
            assert_eq!(kind_in(path), kind);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_holds_back_its_kind_and_fails_a_read_that_cannot_outlast_it() {
        let (pauses, started) = (Pauses::default(), Instant::now());
        let seconds = Duration::from_secs;
        let busy = Error::Busy { message: "slow down".into(), retry_after: seconds(8) };
        pauses.note("/api/v1/namespaces/shop/secrets/web", &busy);
        assert_eq!(pauses.wait("/api/v1/pods", started + seconds(5)).await, Ok(()));
        assert_eq!(pauses.wait("/api/v1/secrets", started + seconds(5)).await, Err(busy));
        assert_eq!(started.elapsed(), Duration::ZERO);
        assert_eq!(pauses.wait("/api/v1/secrets", started + seconds(30)).await, Ok(()));
        assert!((seconds(8)..seconds(13)).contains(&started.elapsed()));
    }
}
