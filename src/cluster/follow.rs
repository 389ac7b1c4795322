//! Keeps a watch going, and notices when it has gone silent.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::Instant;

use super::api::{WatchEvent, WatchStream};
use super::client::Client;
use super::error::{Error, Result};
use super::log::{WatchEnd, WatchLog};
use super::pace::Backoff;
use super::request::Query;

/// The server is asked to close each watch after this long. When it does, the connection is known to be alive.
/// The time is chosen at random, so that watches which began together are not renewed together.
const WATCH_SECONDS: Range<u64> = 18..31;
/// A watch that is still open this long after that has lost its connection.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// Keeps a server that closes every watch at once from being asked in a tight loop.
const MIN_WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A watch that has been open for this long has caught up, and was not refused.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// The server has dropped its history by then, and it may have been restored from a backup.
const RESUMABLE_FOR: Duration = Duration::from_secs(300);
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_millis(2500);

/// Why a watch has failed, and when its data was last known to be current.
#[derive(Clone, Debug)]
pub struct Lost {
    pub error: Error,
    pub since: Timestamp,
}

pub enum WatchNews {
    Applied(Bytes),
    Deleted(Bytes),
    /// Changes may be missing until it has been resumed.
    Interrupted(Lost),
    Resumed,
}

/// Why a watch cannot go on from the version that it has reached.
pub enum WatchLoss {
    /// It worked until the server dropped that version, which is routine for a kind that seldom changes.
    Expired {
        version: String,
    },
    Failed(Lost),
}

impl Client {
    /// Reports every change after `version`. A watch that fails is resumed from the version that it had reached, as
    /// soon as the server allows. Returns only when the caller has to list again.
    pub async fn follow(&self, query: &Query, version: String, report: impl FnMut(WatchNews)) -> WatchLoss {
        let mut watch = Watch { client: self, query, version, report, failing_since: None, has_worked: false };
        let mut backoff = Backoff::new();
        loop {
            let (started, started_by_wall_clock) = (Instant::now(), Timestamp::now());
            let seconds = fastrand::u64(WATCH_SECONDS);
            let Err(error) = watch.run(seconds).await else {
                tokio::time::sleep_until(started + MIN_WATCH_INTERVAL).await;
                continue;
            };
            // After a laptop's sleep the error comes at once, but the data is as old as the sleep.
            let now = Timestamp::now();
            let was_silent = now.duration_since(started_by_wall_clock).unsigned_abs() >= silence_limit(seconds);
            let is_routine = watch.has_worked && watch.failing_since.is_none() && !was_silent;
            let since = *watch.failing_since.get_or_insert(if was_silent { started_by_wall_clock } else { now });
            if error.is_expired() && is_routine {
                return WatchLoss::Expired { version: watch.version };
            }
            let is_recent = now.duration_since(since).unsigned_abs() < RESUMABLE_FOR;
            if !is_recent || !can_resume_after(&error) {
                return WatchLoss::Failed(Lost { error, since });
            }
            // Gateways close long connections, and the next one is open a moment later.
            if !is_routine || !matches!(error, Error::Unreachable(_)) {
                (watch.report)(WatchNews::Interrupted(Lost { error, since }));
            }
            backoff.reset_if_lasted(started);
            backoff.wait().await;
        }
    }
}

fn can_resume_after(error: &Error) -> bool {
    // A server that is behind the version says so in these words, and so does one that has been restored.
    let is_ahead_of_server = error.to_string().contains("Too large resource version");
    error.is_passing() && !error.is_expired() && !is_ahead_of_server && !matches!(error, Error::BadReply(_))
}

fn silence_limit(seconds: u64) -> Duration {
    Duration::from_secs(seconds) + SILENCE_LIMIT
}

struct Watch<'a, R> {
    client: &'a Client,
    query: &'a Query,
    /// It moves along with each event, so that the next request goes on where this one stopped.
    version: String,
    report: R,
    failing_since: Option<Timestamp>,
    has_worked: bool,
}

impl<R: FnMut(WatchNews)> Watch<'_, R> {
    /// Runs one request until the server closes it, it fails or it goes silent.
    async fn run(&mut self, seconds: u64) -> Result<()> {
        let log = WatchLog::start(self.query, &self.version);
        let watch = async {
            let events = self.client.watch(self.query, &self.version, seconds).await?;
            self.report_events(events).await
        };
        let outcome = tokio::select! {
            outcome = watch => outcome,
            () = sleep_by_wall_clock(silence_limit(seconds)) => {
                log.finish(WatchEnd::Silent);
                return Err(Error::Unreachable("the connection went silent".into()));
            }
        };
        log.finish(outcome.clone().map_or_else(WatchEnd::Failed, |()| WatchEnd::Closed));
        outcome
    }

    async fn report_events(&mut self, mut events: WatchStream) -> Result<()> {
        let steady_at = Instant::now() + STEADY_AFTER;
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                () = tokio::time::sleep_until(steady_at), if self.failing_since.is_some() || !self.has_worked => {
                    self.note_steady();
                    continue;
                }
            };
            let Some(event) = event.transpose()? else {
                self.note_steady();
                return Ok(());
            };
            self.version = version_of(&event)?;
            match event {
                WatchEvent::Applied(object) => (self.report)(WatchNews::Applied(object)),
                WatchEvent::Deleted(object) => (self.report)(WatchNews::Deleted(object)),
                WatchEvent::Bookmark(_) => {}
            }
        }
    }

    fn note_steady(&mut self) {
        self.has_worked = true;
        if self.failing_since.take().is_some() {
            (self.report)(WatchNews::Resumed);
        }
    }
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
