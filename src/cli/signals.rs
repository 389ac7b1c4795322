//! The one owner of SIGINT, SIGTERM and SIGHUP, for the life of the process.
//!
//! A signal ends the program, unless something that must end in its own way has asked for the signals.

use std::io;

use parking_lot::Mutex;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::render::clean_up_before_exit;

static DIVERSION: Mutex<Option<UnboundedSender<()>>> = Mutex::new(None);

pub fn listen() -> io::Result<()> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind)?;
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                let is_diverted = DIVERSION.lock().as_ref().is_some_and(|sender| sender.send(()).is_ok());
                if !is_diverted {
                    clean_up_before_exit().await;
                    // A shell reports a program that a signal has ended with this status.
                    std::process::exit(128 + kind.as_raw_value());
                }
            }
        });
    }
    Ok(())
}

/// Signals go to the receiver for as long as it is held. Afterwards they end the program again.
pub fn divert() -> UnboundedReceiver<()> {
    let (sender, receiver) = mpsc::unbounded_channel();
    *DIVERSION.lock() = Some(sender);
    receiver
}
