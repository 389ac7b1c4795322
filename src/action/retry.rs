//! When a request is tried again. Each try of a write starts from a fresh read, so none is repeated blindly.

use std::time::Duration;

use crate::cluster::{Error, Result};

/// A conflict is usually a controller writing status, which it may do several times in a row.
const CONFLICTS: u32 = 8;
const OUTAGES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// A server that asks for a longer pause than this is not waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Tries {
    conflicts: u32,
    outages: u32,
    last_outage: Option<Error>,
}

impl Tries {
    /// Returns when it is time to try again, or gives the error back if that would not help.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if error.is_conflict() && self.conflicts < CONFLICTS {
            self.conflicts += 1;
            return Ok(());
        }
        let mut pause = FIRST_PAUSE * 4u32.pow(self.outages);
        if let Error::Busy { retry_after, .. } = &error {
            pause = pause.max(*retry_after);
        }
        if !error.is_passing() || self.outages == OUTAGES || pause > LONGEST_PAUSE {
            return Err(error);
        }
        tokio::time::sleep(pause).await;
        self.outages += 1;
        self.last_outage = Some(error);
        Ok(())
    }

    /// The failure that leaves open whether an earlier try went through.
    pub fn uncertain_failure(&self) -> Option<&Error> {
        self.last_outage.as_ref()
    }
}

/// Repeats a read until it succeeds, or until trying again would not help.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    let mut tries = Tries::default();
    loop {
        match read().await {
            Ok(answer) => return Ok(answer),
            Err(error) => tries.after(error).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_busy_server_gets_the_pause_that_it_asks_for() {
        let busy = |seconds| Error::Busy { message: "slow down".into(), retry_after: Duration::from_secs(seconds) };
        let started = tokio::time::Instant::now();
        assert_eq!(Tries::default().after(busy(7)).await, Ok(()));
        assert_eq!(started.elapsed().as_secs(), 7);
        assert_eq!(Tries::default().after(busy(3600)).await, Err(busy(3600)));
    }
}
