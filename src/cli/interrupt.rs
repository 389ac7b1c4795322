//! Ends the program on a signal without leaving a renderer or its temporary folder behind.

use std::io;

use futures::future::select_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::render::{end_programs, remove_scratch_folders};

/// It is in force for as long as it is held. Whoever drops it has to handle these signals from then on.
pub struct CleanExit(JoinSet<()>);

impl CleanExit {
    pub fn on_signal() -> io::Result<Self> {
        let mut waits = Vec::new();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let mut signals = signal(kind)?;
            waits.push(Box::pin(async move {
                signals.recv().await;
                kind.as_raw_value()
            }));
        }
        let mut clean_exit = Self(JoinSet::new());
        clean_exit.0.spawn(async {
            let (number, ..) = select_all(waits).await;
            end_programs().await;
            remove_scratch_folders();
            // A shell reports a program that a signal has ended with this status.
            std::process::exit(128 + number);
        });
        Ok(clean_exit)
    }
}
