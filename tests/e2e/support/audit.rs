//! The API server's audit log: the independent account of what a user asked for.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use serde_json::Value;

use super::{ControlPlane, text, unique, wait_for};

#[derive(Clone, Debug)]
pub struct AuditEntry {
    pub verb: String,
    /// The path with its query.
    pub uri: String,
    /// The plural, such as `secrets`; empty for discovery.
    pub resource: String,
    pub name: String,
    pub code: u64,
}

impl AuditEntry {
    /// Any verb that is not a read, so dry runs and access reviews too.
    pub fn has_write_verb(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }

    /// A request that could have changed the cluster.
    pub fn is_change(&self) -> bool {
        self.has_write_verb() && !self.uri.contains("dryRun=") && !self.resource.ends_with("reviews")
    }
}

impl ControlPlane {
    pub(super) fn audit_length(&self) -> u64 {
        let log = std::fs::metadata(self.dir.join("audit.log"));
        log.map_or(0, |log| log.len())
    }

    /// What was asked in `user`'s name after the log was `offset` bytes long.
    pub(super) fn audit(&self, user: &str, offset: u64) -> Vec<AuditEntry> {
        // An entry is written after its answer is sent, so wait for a later request to show.
        let marker = unique("audit-marker");
        self.get(&super::path("Namespace", "", &marker));
        let log = wait_for("the audit log to catch up", || {
            let mut file = File::open(self.dir.join("audit.log")).unwrap();
            file.seek(SeekFrom::Start(offset)).unwrap();
            let mut log = String::new();
            file.read_to_string(&mut log).ok()?;
            log.contains(&marker).then_some(log)
        });
        log.lines()
            .filter(|line| line.contains(user))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|event| event["impersonatedUser"]["username"] == user)
            // A watch is logged when it starts and again when it ends.
            .filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted")
            .map(|event| AuditEntry {
                verb: text(&event["verb"]).into(),
                uri: text(&event["requestURI"]).into(),
                resource: text(&event["objectRef"]["resource"]).into(),
                name: text(&event["objectRef"]["name"]).into(),
                code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            })
            .collect()
    }
}
