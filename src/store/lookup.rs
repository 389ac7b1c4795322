//! Reads what a release refers to: its live objects, and the ConfigMaps and Secrets that hold its values.

use futures::future::{OptionFuture, join_all};
use serde_json::Value;

use crate::cluster::{Address, Client, Error, Result};
use crate::flux::{Desired, HelmRelease};
use crate::helm::Object;

/// Where a manifest's object lives, at whichever version is served. `None` if its kind is not served at all.
pub async fn locate(client: &Client, object: &Object) -> Result<Option<Address>> {
    match client.nearest_resource(object.api_version(), &object.id.kind).await {
        Ok(resource) => Ok(Some(resource.at(&object.id.namespace, &object.id.name))),
        Err(Error::NotServed(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` if it is gone.
pub async fn read_live(client: &Client, object: &Object) -> Result<Option<ClusterObject>> {
    let Some(address) = locate(client, object).await? else { return Ok(None) };
    Ok(client.get(&address).await?.map(|live| ClusterObject { address, live }))
}

/// The values alone. Whoever shows any of them reads through a `ReleaseReader`, which also finds their secrets.
pub async fn read_desired(client: &Client, hr: &HelmRelease) -> Desired {
    Desired::compose(hr, &read_values_from(hr, |address| client.get(address)).await, None, false)
}

/// An answer for each entry of `valuesFrom`.
pub(super) async fn read_values_from<'a, F: Future<Output = Result<Option<Value>>>>(
    hr: &'a HelmRelease,
    get: impl Fn(&'a Address) -> F,
) -> Vec<Result<Option<Value>>> {
    let reads: Vec<OptionFuture<F>> = hr.values_from.iter().map(|it| it.address().map(&get).into()).collect();
    join_all(reads).await.into_iter().map(|answer| answer.unwrap_or(Ok(None))).collect()
}

/// An object as it was just read from the cluster.
#[derive(Clone)]
pub struct ClusterObject {
    pub address: Address,
    pub live: Value,
}
