//! The demo: a small production cluster in memory, with just enough moving parts for actions to work.

mod controllers;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use serde_json::Value;

use crate::cluster::{Client, Connection, Memory};
use crate::helm::{Driver, decode, encode};
use crate::json::{Json, parse_time};
use crate::text::pattern;

const CLUSTER: &str = include_str!("../../assets/demo/cluster.json");
const LOGS: &str = include_str!("../../assets/demo/logs.json");

/// The date and the time to the second; any fraction after it stays as it is.
static TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}"));

/// `keeps_looping` lets the upgrade loop go on adding revisions.
pub fn start(keeps_looping: bool) -> anyhow::Result<Connection> {
    let connection = load(Timestamp::now())?;
    tokio::spawn(controllers::run(Client::new(connection.cluster.clone(), false), keeps_looping));
    Ok(connection)
}

/// The cluster standing still, with its newest time moved to `now`.
pub fn load(now: Timestamp) -> anyhow::Result<Connection> {
    let newest =
        TIME.find_iter(CLUSTER).map(|time| time.as_str()).max().and_then(|time| parse_time(&format!("{time}Z")));
    let by = SignedDuration::from_secs(now.as_second() - newest.unwrap_or(now).as_second());
    let mut list: Value = serde_json::from_str(&shifted(CLUSTER, by))?;
    let mut objects: Vec<Value> = serde_json::from_value(list.take_out(&["items"]).unwrap_or_default())?;
    for record in objects.iter_mut().filter(|object| object.label("owner") == Some("helm")) {
        let (mut body, _) = decode(Driver::Secret, record.text("data.release"))?;
        for part in ["info", "hooks"] {
            body.put(&[part], serde_json::from_str::<Value>(&shifted(&body.at(part).to_string(), by))?);
        }
        record.put(&["data", "release"], encode(Driver::Secret, &body));
    }
    let logs: HashMap<String, String> = serde_json::from_str(&shifted(LOGS, by))?;
    Ok(Connection {
        cluster: Arc::new(Memory::new(objects).with_logs(logs)),
        context: "prod-eu".into(),
        namespace: "default".into(),
        url: "demo".into(),
    })
}

fn shifted(text: &str, by: SignedDuration) -> String {
    let shift = |found: &regex::Captures| {
        let written = found.get_match().as_str();
        let moved = parse_time(&format!("{written}Z")).and_then(|time| time.checked_add(by).ok());
        moved.map_or_else(|| written.to_owned(), |time| time.strftime("%Y-%m-%dT%H:%M:%S").to_string())
    };
    TIME.replace_all(text, shift).into_owned()
}
