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
    objects.iter().flat_map(times_in).max()
}

fn times_in(object: &Value) -> Vec<Timestamp> {
    let mut times = Vec::from_iter(object.time("lastTimestamp"));
    for part in ["metadata", "status"] {
        walk(object.at(part), &mut |node| {
            times.extend(PAST.iter().filter_map(|field| parse_time(node.get(field)?.as_str()?)));
        });
    }
    // A record's creation time bounds its body's, so the body matters only when that has been stripped.
    if object.label("owner") == Some("helm") && object.time("metadata.creationTimestamp").is_none() {
        let driver = if object.kind() == "Secret" { Driver::Secret } else { Driver::ConfigMap };
        if let Ok((body, _)) = decode(driver, object.text("data.release")) {
            times.extend(body.time("info.last_deployed"));
        }
    }
    times
}
