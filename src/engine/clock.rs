//! What "now" is for a dump: the last moment that it knows of.

use jiff::Timestamp;
use serde_json::Value;

use crate::helm::{Driver, decode};
use crate::json::{Json, parse_time, walk};

/// Only fields that record the past: a certificate's expiry or a deletion's deadline lies ahead.
const PAST: [&str; 9] = [
    "creationTimestamp",
    "time",
    "lastTransitionTime",
    "lastUpdateTime",
    "lastTimestamp",
    "eventTime",
    "lastDeployed",
    "startedAt",
    "finishedAt",
];

pub fn newest_time(objects: &[Value]) -> Option<Timestamp> {
    let mut newest = None;
    for object in objects {
        for part in ["metadata", "status"].map(|part| object.at(part)) {
            walk(part, &mut |node| {
                newest = PAST.iter().filter_map(|field| parse_time(node.get(field)?.as_str()?)).chain(newest).max()
            });
        }
        newest = newest.max(object.time("lastTimestamp"));
        // A record's creation time bounds its body's, so the body matters only when that has been stripped.
        if object.label("owner") == Some("helm") && object.time("metadata.creationTimestamp").is_none() {
            let driver = if object.kind() == "Secret" { Driver::Secret } else { Driver::ConfigMap };
            newest = newest.max(
                decode(driver, object.text("data.release")).ok().and_then(|(body, _)| body.time("info.last_deployed")),
            );
        }
    }
    newest
}
