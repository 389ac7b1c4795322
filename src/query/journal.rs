//! What has been done from this machine.

use crate::action::{Journal, JournalEntry};
use crate::secrets::{Loaded, Secrets};
use crate::workspace::Workspace;

/// The newest comes first.
pub async fn journal(workspace: &Workspace) -> Loaded<Vec<JournalEntry>> {
    let journal = Journal::new(workspace.options().state_dir.clone());
    let entries = tokio::task::spawn_blocking(move || journal.runs()).await.unwrap_or_default();
    // Each entry was redacted before it was written.
    Loaded::new(entries, Secrets::default())
}
