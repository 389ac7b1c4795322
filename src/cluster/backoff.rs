//! Spaces out attempts that keep failing.

use std::time::{Duration, Instant};

use super::log;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(15);

pub struct Backoff {
    delay: Duration,
}

impl Backoff {
    pub fn new() -> Self {
        Self { delay: FIRST_DELAY }
    }

    /// Sleeps, and doubles the delay for next time.
    pub async fn wait(&mut self) {
        log::backing_off(self.delay);
        tokio::time::sleep(self.delay).await;
        self.delay = (self.delay * 2).min(LONGEST_DELAY);
    }

    /// Goes back to the first delay if the attempt that began at `started` lasted a while. An attempt that succeeds
    /// and then fails soon after still counts as a failure.
    pub fn reset_if_held(&mut self, started: Instant) {
        if started.elapsed() > LONGEST_DELAY {
            self.delay = FIRST_DELAY;
        }
    }
}
