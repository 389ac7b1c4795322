//! Whether an object exists, and whether the cluster is about to delete it.

use serde_json::Value;

use super::version::is_terminating;
use crate::cluster::{Address, Client, Error, Read, Resource, Result};
use crate::json::Json;

pub enum Existence {
    Absent,
    /// The text says why it will be deleted.
    Leaving(String),
    Staying(Value),
}

/// What became of the object that an owner reference names.
pub enum OwnerNow {
    Gone,
    /// Its UID, which differs from the reference's if it has been made again.
    Exists(String),
    /// We may not read it, or its kind is not served. The garbage collector then leaves the dependent alone.
    Unknown,
}

pub async fn existence(client: &Client, address: &Address) -> Result<Existence> {
    let Some(live) = client.get(address).await? else { return Ok(Existence::Absent) };
    if is_terminating(&live) {
        return Ok(Existence::Leaving("it is still being deleted".into()));
    }
    if has_lost_its_owners(client, &live).await? {
        return Ok(Existence::Leaving("its owners are gone, so the garbage collector will delete it".into()));
    }
    if address.resource.namespaced {
        match client.read(&Resource::NAMESPACE.at("", &address.namespace), &Read::Metadata).await {
            Ok(Some(namespace)) if is_terminating(&namespace) => {
                return Ok(Existence::Leaving("its namespace is being deleted".into()));
            }
            Err(error) if !error.is_forbidden() => return Err(error),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(Existence::Staying(live))
}

pub async fn has_lost_its_owners(client: &Client, object: &Value) -> Result<bool> {
    let references = object.items("metadata.ownerReferences");
    for reference in references {
        match owner_now(client, object.namespace(), reference).await? {
            OwnerNow::Exists(uid) if uid == reference.text("uid") => return Ok(false),
            OwnerNow::Unknown => return Ok(false),
            OwnerNow::Exists(_) | OwnerNow::Gone => {}
        }
    }
    Ok(!references.is_empty())
}

pub async fn owner_now(client: &Client, namespace: &str, reference: &Value) -> Result<OwnerNow> {
    let resource = match client.nearest_resource(reference.text("apiVersion"), reference.kind()).await {
        Err(Error::NotServed(_)) => return Ok(OwnerNow::Unknown),
        resource => resource?,
    };
    match client.read(&resource.at(namespace, reference.text("name")), &Read::Metadata).await {
        Ok(Some(owner)) if !is_terminating(&owner) => Ok(OwnerNow::Exists(owner.uid().into())),
        Ok(_) => Ok(OwnerNow::Gone),
        Err(error) if error.is_passing() => Err(error),
        Err(_) => Ok(OwnerNow::Unknown),
    }
}
