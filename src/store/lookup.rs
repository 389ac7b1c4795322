//! Reads what a release refers to: its live objects, and the ConfigMaps and Secrets that hold its values.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::{Address, Client, Error, Result};
use crate::flux::{Desired, HelmRelease};
use crate::helm::{Object, Record};

/// Where a manifest's object lives, at whichever version is served. `None` if its kind is not served at all.
pub async fn locate(client: &Client, object: &Object) -> Result<Option<Address>> {
    match client.nearest_resource(object.api_version(), &object.id.kind).await {
        Ok(resource) => Ok(Some(resource.at(&object.id.namespace, &object.id.name))),
        Err(Error::NotServed(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` if it is gone.
pub async fn read_live(client: &Client, object: &Object) -> Result<Option<(Address, Value)>> {
    let Some(address) = locate(client, object).await? else { return Ok(None) };
    Ok(client.get(&address).await?.map(|live| (address, live)))
}

/// The values alone. Whoever shows any of them reads through `References`, which also finds their secrets.
pub async fn read_desired(client: &Client, hr: &HelmRelease, deployed: Option<&Record>, inline_wins: bool) -> Desired {
    read_desired_with(client, hr, deployed, inline_wins, &BTreeMap::new()).await
}

/// The same, but the ConfigMaps and Secrets in `planned` count in place of those in the cluster.
pub(super) async fn read_desired_with(
    client: &Client,
    hr: &HelmRelease,
    deployed: Option<&Record>,
    inline_wins: bool,
    planned: &BTreeMap<Address, Value>,
) -> Desired {
    let reads = hr.values_from.iter().map(|reference| async {
        let Some(address) = reference.address() else { return Ok(None) };
        match planned.get(address) {
            Some(object) => Ok(Some(object.clone())),
            None => client.get(address).await,
        }
    });
    Desired::compose(hr, &join_all(reads).await, deployed.map(Record::values), inline_wins)
}
