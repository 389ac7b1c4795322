//! Keeps a watch going, and notices when it has gone silent.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Deserialize;

use super::{Client, Error, Event, Query, Result};

/// The server is asked to end each watch this soon. Its doing so is the proof that the connection is alive.
const WATCH_SECONDS: u64 = 30;
const GRACE: Duration = Duration::from_secs(5);

/// Why a watch ended, and when its data was last known to be current.
#[derive(Clone, Debug)]
pub struct Lost {
    pub error: Error,
    pub since: Timestamp,
}

pub struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(250);
    const LONGEST: Duration = Duration::from_secs(15);

    pub fn new() -> Self {
        Self(Self::FIRST)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = (self.0 * 2).min(Self::LONGEST);
    }

    /// Starts over if the last attempt held for a while, so that one which keeps failing late still slows down.
    pub fn reset_if_held(&mut self, since: Instant) {
        if since.elapsed() > Self::LONGEST {
            self.0 = Self::FIRST;
        }
    }
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl Client {
    /// Reports every change after `version`, and returns only when the caller has to list again.
    pub async fn follow(&self, query: &Query, mut version: String, mut changed: impl FnMut(Bytes, bool)) -> Lost {
        loop {
            let (started, last_sure) = (Instant::now(), Timestamp::now());
            let overdue = Duration::from_secs(WATCH_SECONDS) + GRACE;
            let outcome = tokio::select! {
                outcome = self.watch_once(query, &mut version, &mut changed) => outcome,
                () = sleep_by_wall_clock(overdue) => Err(Error::Unreachable("the connection went silent".into())),
            };
            if let Err(error) = outcome {
                // After a laptop's sleep the error comes at once, but the data is as old as the sleep.
                let now = Timestamp::now();
                let was_silent = now.duration_since(last_sure).unsigned_abs() >= overdue;
                return Lost { error, since: if was_silent { last_sure } else { now } };
            }
            tokio::time::sleep(Duration::from_secs(1).saturating_sub(started.elapsed())).await;
        }
    }

    /// Calls `changed` with the text of each object that changes, and with `None` when changes may have been missed.
    pub async fn follow_changes(&self, query: Query, changed: impl Fn(Option<Bytes>)) {
        let (query, mut backoff) = (query.changes_only(), Backoff::new());
        loop {
            let started = Instant::now();
            let error = match self.list_text(&query).await {
                Ok(listing) => {
                    changed(None);
                    self.follow(&query, listing.version, |object, _| changed(Some(object))).await.error
                }
                Err(error) => error,
            };
            if !error.is_passing() {
                return;
            }
            backoff.reset_if_held(started);
            backoff.wait().await;
        }
    }

    async fn watch_once(
        &self,
        query: &Query,
        version: &mut String,
        changed: &mut impl FnMut(Bytes, bool),
    ) -> Result<()> {
        let mut events = self.cluster.watch(query, version, WATCH_SECONDS).await?;
        while let Some(event) = events.next().await.transpose()? {
            let (Event::Applied(object) | Event::Deleted(object) | Event::Bookmark(object)) = &event;
            *version = serde_json::from_slice::<Versioned>(object)?.metadata.resource_version;
            match event {
                Event::Applied(object) => changed(object, false),
                Event::Deleted(object) => changed(object, true),
                Event::Bookmark(_) => {}
            }
        }
        Ok(())
    }
}

/// Timers stand still while a laptop sleeps; the wall clock does not.
async fn sleep_by_wall_clock(duration: Duration) {
    let (wall, steady) = (SystemTime::now(), Instant::now());
    while wall.elapsed().unwrap_or_default().max(steady.elapsed()) < duration {
        tokio::time::sleep(Duration::from_millis(2500)).await;
    }
}
