//! What lasts for one run of the demo: its clusters, and the folder for its journal and backups.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::api::Api;
use super::controllers::Controllers;
use super::git;
use super::load::load;
use crate::action::Backup;
use crate::cluster::{Client, Connection};

static CLUSTERS: Mutex<BTreeMap<String, Connection>> = Mutex::const_new(BTreeMap::new());
static STATE_DIR: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::temp_dir().join(format!("hrtop-demo-{:08x}", fastrand::u32(..))));

/// The first connection loads the cluster and starts its controllers. `keeps_looping` lets the upgrade loop go on
/// adding revisions.
pub async fn connect(context: &str, keeps_looping: bool) -> anyhow::Result<Connection> {
    let mut clusters = CLUSTERS.lock().await;
    if let Some(running) = clusters.get(context) {
        return Ok(running.clone());
    }
    let connection = load(context, Timestamp::now(), git::artifacts)?;
    tokio::spawn(Controllers::new(Client::new(connection.cluster.clone(), false), keeps_looping).await?.run());
    clusters.insert(context.into(), connection.clone());
    Ok(connection)
}

/// Each run has its own, so that no journal tells of what was done to an earlier demo.
pub fn state_dir() -> PathBuf {
    STATE_DIR.clone()
}

/// Brings the demo to where an earlier run left it when that wrote this backup, so that there is something to restore.
pub async fn repeat_deletions(backup: &Path) -> anyhow::Result<()> {
    let Backup { header, items } = Backup::load(backup)?;
    // The restore itself refuses the backup of another cluster.
    let Some(connection) = connect(&header.context, false).await.ok().filter(|it| it.url == header.server) else {
        return Ok(());
    };
    let api = Api { client: Client::new(connection.cluster, false) };
    for item in &items {
        let address = api.address_of(item).await?;
        if api.client.get(&address).await?.is_some() {
            api.delete(&address).await?;
        }
    }
    Ok(())
}
