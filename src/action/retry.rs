//! When a write is tried again. Each try starts from a fresh read, so none is ever repeated blindly.

use std::time::Duration;

use crate::cluster::{Error, Result};

/// A conflict is usually a controller writing status, which it may do several times in a row.
const CONFLICTS: u32 = 8;
const OUTAGES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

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
        } else if error.is_passing() && self.outages < OUTAGES {
            tokio::time::sleep(FIRST_PAUSE * 4u32.pow(self.outages)).await;
            self.outages += 1;
            self.last_outage = Some(error);
        } else {
            return Err(error);
        }
        Ok(())
    }

    /// The failure that leaves open whether an earlier try went through.
    pub fn doubt(&self) -> Option<&Error> {
        self.last_outage.as_ref()
    }
}
