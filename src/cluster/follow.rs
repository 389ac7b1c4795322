//! Keeps a watch going, and notices when it has gone silent.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::api::{WatchEvent, WatchStream};
use super::client::Client;
use super::error::{Error, Result};
use super::log::{self, WatchEnd, WatchLog};
use super::request::Query;

/// The server is asked to close each watch after this long. When it does, the connection is known to be alive.
const WATCH_SECONDS: u64 = 30;
/// A watch that is still open after this long has lost its connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 5);
/// Keeps a server that closes every watch at once from being asked in a tight loop.
const MIN_WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A watch whose connection breaks sooner than this, twice in a row, is not resumed again.
const STEADY_AFTER: Duration = Duration::from_secs(5);
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(2500);

/// Why a watch ended, and when its data was last known to be current.
#[derive(Clone, Debug)]
pub struct Lost {
    pub error: Error,
    pub since: Timestamp,
}

impl Client {
    /// Calls `changed` for every change after `version`, with the object's text and whether it was deleted. A watch
    /// whose connection breaks is resumed from the version it had reached. Returns only when the caller has to list
    /// again.
    pub async fn follow(&self, query: &Query, mut version: String, mut changed: impl FnMut(Bytes, bool)) -> Lost {
        let mut is_resumed = false;
        loop {
            let started = Instant::now();
            let started_by_wall_clock = Timestamp::now();
            let outcome = self.watch_once(query, &mut version, &mut changed).await;
            // After a laptop's sleep the error comes at once, but the data is as old as the sleep.
            let now = Timestamp::now();
            let was_silent = now.duration_since(started_by_wall_clock).unsigned_abs() >= SILENCE_LIMIT;
            let keeps_breaking = is_resumed && started.elapsed() < STEADY_AFTER;
            match outcome {
                Ok(()) => is_resumed = false,
                Err(WatchFailure::Broken(_)) if !was_silent && !keeps_breaking => is_resumed = true,
                Err(WatchFailure::Broken(error) | WatchFailure::Final(error)) => {
                    let since = if was_silent { started_by_wall_clock } else { now };
                    return Lost { error, since };
                }
            }
            tokio::time::sleep(MIN_WATCH_INTERVAL.saturating_sub(started.elapsed())).await;
        }
    }

    /// Runs one watch until the server closes it, it fails or it goes silent.
    async fn watch_once(
        &self,
        query: &Query,
        version: &mut String,
        changed: &mut impl FnMut(Bytes, bool),
    ) -> std::result::Result<(), WatchFailure> {
        let log = WatchLog::start(query, version);
        let watch = async {
            let events = self.watch(query, version, WATCH_SECONDS).await.map_err(WatchFailure::Final)?;
            report_events(events, version, changed).await.map_err(WatchFailure::of_open_watch)
        };
        let outcome = tokio::select! {
            outcome = watch => outcome,
            () = sleep_by_wall_clock(SILENCE_LIMIT) => {
                log.finish(WatchEnd::Silent);
                return Err(WatchFailure::Final(Error::Unreachable("the connection went silent".into())));
            }
        };
        match &outcome {
            Ok(()) => log.finish(WatchEnd::Closed),
            Err(WatchFailure::Broken(error) | WatchFailure::Final(error)) => {
                log.finish(WatchEnd::Failed(error.clone()))
            }
        }
        outcome
    }
}

enum WatchFailure {
    /// The watch was open, and then its connection broke.
    Broken(Error),
    Final(Error),
}

impl WatchFailure {
    fn of_open_watch(error: Error) -> Self {
        if let Error::Unreachable(_) = error { Self::Broken(error) } else { Self::Final(error) }
    }
}

/// Moves `version` along with each event, so that the next watch goes on where this one stopped.
async fn report_events(
    mut events: WatchStream,
    version: &mut String,
    changed: &mut impl FnMut(Bytes, bool),
) -> Result<()> {
    while let Some(event) = events.next().await {
        let event = event?;
        *version = version_of(&event)?;
        match event {
            WatchEvent::Applied(object) => changed(object, false),
            WatchEvent::Deleted(object) => changed(object, true),
            WatchEvent::Bookmark(_) => {}
        }
    }
    Ok(())
}

#[derive(Deserialize)]
struct WatchedObject {
    metadata: WatchedMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WatchedMetadata {
    resource_version: String,
}

fn version_of(event: &WatchEvent) -> Result<String> {
    let (WatchEvent::Applied(text) | WatchEvent::Deleted(text) | WatchEvent::Bookmark(text)) = event;
    let object: WatchedObject = serde_json::from_slice(text)?;
    Ok(object.metadata.resource_version)
}

/// Timers stand still while a laptop sleeps, so this also looks at the wall clock, which does not.
async fn sleep_by_wall_clock(duration: Duration) {
    let wall = SystemTime::now();
    let steady = Instant::now();
    while steady.elapsed() < duration && wall.elapsed().unwrap_or_default() < duration {
        tokio::time::sleep(CLOCK_CHECK_INTERVAL).await;
    }
}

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
    pub fn reset_if_lasted(&mut self, started: Instant) {
        if started.elapsed() > LONGEST_DELAY {
            self.delay = FIRST_DELAY;
        }
    }
}
