//! What has been done from this machine.

use crate::action::{Journal, JournalEntry};
use crate::cluster::BlindSpot;
use crate::secrets::{Loaded, Secrets};
use crate::workspace::Workspace;

/// The newest comes first.
pub async fn journal(workspace: &Workspace) -> Result<Loaded<Vec<JournalEntry>>, BlindSpot> {
    let journal = Journal::new(workspace.options().state_dir.clone());
    let reading = tokio::task::spawn_blocking(move || journal.runs());
    let entries = reading.await.map_err(|error| BlindSpot::new("the journal", error))??;
    // Each entry was redacted before it was written.
    Ok(Loaded::new(entries, Secrets::default()))
}
