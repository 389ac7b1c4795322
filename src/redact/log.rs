//! The log file. Every line passes through a mask on its way there.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::Context as _;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::mask::Mask;
use super::redactor::Redactor;
use crate::secrets::Secrets;
use crate::text::visible;

/// Appends to the file from now until the process ends.
pub fn start_log(path: &Path, level: LevelFilter, redactor: &Redactor) -> anyhow::Result<()> {
    // A command may connect more than once.
    if tracing::dispatcher::has_been_set() {
        return Ok(());
    }
    let opened = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let file = opened.with_context(|| format!("cannot open the log file {}", path.display()))?;
    let writer = MaskedFile { file, mask: redactor.revealing(false).mask(&Secrets::default()) };
    // A failure to write must not reach the screen either.
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    // The libraries that we use log headers and bodies, so only our own events get through.
    let our_own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let subscriber = tracing_subscriber::registry().with(lines.with_writer(Mutex::new(writer))).with(our_own);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

struct MaskedFile {
    file: File,
    mask: Mask,
}

impl Write for MaskedFile {
    /// The subscriber hands over one whole event at a time.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = self.mask.string(String::from_utf8_lossy(event).trim_end());
        self.file.write_all(format!("{}\n", visible(&line)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
