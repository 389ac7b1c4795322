//! The few reads and writes that the demo's controllers share.

use serde_json::{Value, json};

use crate::cluster::{Address, Client, Mutation, Write};
use crate::json::Json;

#[derive(Clone)]
pub struct Api {
    pub client: Client,
}

impl Api {
    /// Every object of a kind, with its address. The list is empty if the demo does not have that kind.
    pub async fn list(&self, group: &str, kind: &str) -> anyhow::Result<Vec<(Address, Value)>> {
        let Ok(resource) = self.client.newest_resource(group, kind).await else { return Ok(Vec::new()) };
        let objects = self.client.list(&resource.all()).await?;
        Ok(objects.into_iter().map(|object| (resource.at(object.namespace(), object.name()), object)).collect())
    }

    pub async fn address_of(&self, object: &Value) -> anyhow::Result<Address> {
        let resource = self.client.nearest_resource(object.text("apiVersion"), object.kind()).await?;
        Ok(resource.at(object.namespace(), object.name()))
    }

    pub async fn create(&self, object: Value) -> anyhow::Result<Value> {
        self.write(&self.address_of(&object).await?, Mutation::Create(object)).await
    }

    pub async fn patch_status(&self, address: &Address, status: Value) -> anyhow::Result<()> {
        self.patch(address, json!({"status": status})).await
    }

    pub async fn patch(&self, address: &Address, patch: Value) -> anyhow::Result<()> {
        self.write(address, Mutation::MergePatch(patch)).await.map(drop)
    }

    pub async fn delete(&self, address: &Address) -> anyhow::Result<()> {
        self.write(address, Mutation::Delete { uid: String::new(), resource_version: String::new() }).await.map(drop)
    }

    async fn write(&self, address: &Address, change: Mutation) -> anyhow::Result<Value> {
        Ok(self.client.write(&Write::new(address, change)).await?)
    }
}
