//! Loads the demo's saved objects, and moves their times so that they look recent.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use anyhow::bail;
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};
use serde_json::Value;

use super::git::Artifacts;
use super::staging;
use crate::cluster::{Connection, Memory};
use crate::helm::{Driver, decode, encode};
use crate::json::{Json, parse_time};
use crate::text::pattern;

/// `tests/dev demo` writes both files. The first is a v1 List, and the second maps `namespace/pod` to its log.
const CLUSTER: &str = include_str!("../../assets/demo/cluster.json");
const LOGS: &str = include_str!("../../assets/demo/logs.json");

/// Matches a date and a time to the second. Any fraction after it stays as it is.
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"));

/// The first has the incidents, and is the one that opens.
pub const CONTEXTS: [&str; 2] = [PRODUCTION, STAGING];
const PRODUCTION: &str = "prod-eu";
const STAGING: &str = "staging";

/// A cluster in which nothing moves. It serves no Git, so what it shows does not depend on the programs installed.
pub fn load_still(context: &str, now: Timestamp) -> anyhow::Result<Connection> {
    load(context, now, |_| Ok(Artifacts::new()))
}

/// Every time in the cluster moves by the same amount, so that the newest is `now`.
pub fn load(
    context: &str,
    now: Timestamp,
    artifacts_of: fn(&[Value]) -> anyhow::Result<Artifacts>,
) -> anyhow::Result<Connection> {
    let (objects, logs) = saved(now)?;
    let (objects, url) = match context {
        PRODUCTION => (objects, "demo"),
        STAGING => (staging::derive(objects)?, "demo-staging"),
        _ => bail!("the demo has no context named {context} (it has {})", CONTEXTS.join(", ")),
    };
    let artifacts = artifacts_of(&objects)?;
    Ok(Connection {
        cluster: Arc::new(Memory::new(objects).with_logs(logs).with_artifacts(artifacts)),
        context: context.into(),
        is_named: context != PRODUCTION,
        namespace: "default".into(),
        url: url.into(),
    })
}

/// The objects, and the logs of their pods.
fn saved(now: Timestamp) -> anyhow::Result<(Vec<Value>, HashMap<String, String>)> {
    let newest = newest_time(CLUSTER).unwrap_or(now);
    let offset = SignedDuration::from_secs(now.as_second() - newest.as_second());

    let mut list: Value = serde_json::from_str(&shift_times(CLUSTER, offset))?;
    let items = list.take_out(&["items"]).unwrap_or_default();
    let mut objects: Vec<Value> = serde_json::from_value(items)?;
    for object in &mut objects {
        if object.label("owner") == Some("helm") {
            shift_record(object, offset)?;
        }
    }
    let logs: HashMap<String, String> = serde_json::from_str(&shift_times(LOGS, offset))?;
    Ok((objects, logs))
}

fn newest_time(text: &str) -> Option<Timestamp> {
    let newest = TIME.find_iter(text).map(|time| time.as_str()).max()?;
    parse_time(&format!("{newest}Z"))
}

/// Helm compresses its records, so the times inside one have to be unpacked before they can be moved.
fn shift_record(secret: &mut Value, offset: SignedDuration) -> anyhow::Result<()> {
    let (mut body, _) = decode(Driver::Secret, secret.text("data.release"))?;
    for field in ["info", "hooks"] {
        let shifted = shift_times(&body.at(field).to_string(), offset);
        body.put(&[field], serde_json::from_str::<Value>(&shifted)?);
    }
    secret.put(&["data", "release"], encode(Driver::Secret, &body));
    Ok(())
}

fn shift_times(text: &str, offset: SignedDuration) -> String {
    let replace = |found: &Captures| {
        let written = found.get_match().as_str();
        shift_time(written, offset).unwrap_or_else(|| written.to_owned())
    };
    TIME.replace_all(text, replace).into_owned()
}

fn shift_time(written: &str, offset: SignedDuration) -> Option<String> {
    let time = parse_time(&format!("{written}Z"))?;
    let shifted = time.checked_add(offset).ok()?;
    Some(shifted.strftime("%Y-%m-%dT%H:%M:%S").to_string())
}
