//! What the rest of the program holds to reach a cluster. Every write passes its read-only check.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};

use super::api::{Cluster, Listing, LogStream, RawHttp, WatchStream};
use super::discovery::Discovery;
use super::error::{Error, Result};
use super::read_ahead::ReadAhead;
use super::request::{Address, Mutation, Query, Read, Resource, Write};
use crate::json::Json;

/// How much of the end of a log is read.
pub const LOG_LINES: usize = 2000;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone)]
pub struct Client {
    cluster: Arc<dyn Cluster>,
    discovery: Arc<Discovery>,
    readonly: bool,
}

impl Client {
    pub fn new(cluster: Arc<dyn Cluster>, readonly: bool) -> Self {
        let readonly = readonly || cluster.is_dump();
        let discovery = Arc::new(Discovery::new(cluster.clone()));
        Self { cluster, discovery, readonly }
    }

    pub fn read_ahead(&self) -> Arc<ReadAhead> {
        Arc::new(ReadAhead::new(self.cluster.clone()))
    }

    /// A client that uses these early answers, and finds out afresh which kinds are served.
    pub fn through(&self, read_ahead: Arc<ReadAhead>) -> Self {
        Self::new(read_ahead, self.readonly)
    }

    pub fn is_readonly(&self) -> bool {
        self.readonly
    }

    pub fn is_dump(&self) -> bool {
        self.cluster.is_dump()
    }

    /// Returns `None` for the demo and for a dump.
    pub fn http(&self) -> Option<&dyn RawHttp> {
        self.cluster.http()
    }

    /// The kind at exactly this version.
    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        self.discovery.exact(api_version, kind).await
    }

    /// The kind at the newest version that serves it.
    pub async fn newest_resource(&self, group: &str, kind: &str) -> Result<Resource> {
        self.discovery.newest(group, kind).await
    }

    /// The kind at this version if that is served, or else at the newest. An object can outlive its API version.
    pub async fn nearest_resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        self.discovery.nearest(api_version, kind).await
    }

    /// Every `group/version`, each group's newest first.
    pub async fn group_versions(&self) -> Result<Vec<String>> {
        self.discovery.group_versions().await
    }

    /// The kinds of one `group/version` whose objects the cluster stores.
    pub async fn stored_kinds(&self, group_version: &str) -> Result<Vec<Resource>> {
        self.discovery.stored_kinds(group_version).await
    }

    /// Makes the next question about a kind go to the cluster again.
    pub async fn forget_discovery(&self) {
        self.discovery.forget().await;
    }

    pub async fn get_text(&self, address: &Address, read: &Read) -> Result<Bytes> {
        self.cluster.get(address, read).await
    }

    /// The object as it is now, or `None` if the server says that there is none.
    pub async fn get(&self, address: &Address) -> Result<Option<Value>> {
        self.read(address, &Read::Fresh).await
    }

    pub async fn read(&self, address: &Address, read: &Read) -> Result<Option<Value>> {
        match self.get_text(address, read).await {
            Ok(text) => parse_object(&address.resource, &text).map(Some),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list_text(&self, query: &Query) -> Result<Listing> {
        self.cluster.list(query).await
    }

    pub async fn list(&self, query: &Query) -> Result<Vec<Value>> {
        let listing = self.list_text(query).await?;
        listing.items.iter().map(|text| parse_object(&query.resource, text)).collect()
    }

    pub(super) async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream> {
        self.cluster.watch(query, version, seconds).await
    }

    /// As much of a container's log as is worth reading.
    pub async fn log(&self, pod: &Address, container: &str, previous: bool) -> Result<String> {
        self.log_tail(pod, container, previous, LOG_LINES).await
    }

    pub async fn log_tail(&self, pod: &Address, container: &str, previous: bool, lines: usize) -> Result<String> {
        self.cluster.log(pod, container, previous, lines).await
    }

    pub async fn follow_log(&self, pod: &Address, container: &str) -> Result<LogStream> {
        self.cluster.follow_log(pod, container, LOG_LINES).await
    }

    pub fn stored_artifact(&self, url: &str) -> Option<Bytes> {
        self.cluster.stored_artifact(url)
    }

    /// A write is never retried here, because only the caller knows what is safe to repeat. A dry run counts as one.
    pub async fn write(&self, write: &Write) -> Result<Value> {
        if self.readonly {
            return Err(Error::ReadOnly);
        }
        self.cluster.write(write).await
    }

    /// Asks whether the user may do this. The question is itself a POST, so only plans ask it.
    pub async fn may(&self, verb: &str, address: &Address) -> Result<bool> {
        let spec = json!({"resourceAttributes": access_attributes(verb, address)});
        let review = self.review(&Resource::ACCESS_REVIEW, spec).await?;
        Ok(review.flag("status.allowed"))
    }

    /// Asks whether a service account may do this. Not every user is allowed to ask.
    pub async fn may_account(&self, namespace: &str, account: &str, verb: &str, address: &Address) -> Result<bool> {
        let spec = json!({
            "user": format!("system:serviceaccount:{namespace}:{account}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            "resourceAttributes": access_attributes(verb, address),
        });
        let review = self.review(&Resource::SUBJECT_REVIEW, spec).await?;
        Ok(review.flag("status.allowed"))
    }

    /// The name that the server knows the user by. This question is a POST too.
    pub async fn user(&self) -> Option<String> {
        let review = self.review(&Resource::SELF_REVIEW, Value::Null).await.ok()?;
        review.some_text("status.userInfo.username").map(str::to_owned)
    }

    async fn review(&self, resource: &Resource, spec: Value) -> Result<Value> {
        let mut body = json!({"apiVersion": resource.api_version, "kind": resource.kind});
        if !spec.is_null() {
            body.put(&["spec"], spec);
        }
        self.write(&Write::new(&resource.at("", ""), Mutation::Create(body))).await
    }
}

fn access_attributes(verb: &str, address: &Address) -> Value {
    // A name cannot be granted for create, because the request does not carry one.
    let name = if verb == "create" { "" } else { &address.name };
    json!({
        "verb": verb,
        "group": address.resource.group(),
        "resource": address.resource.plural,
        "namespace": address.namespace,
        "name": name,
    })
}

/// Parses an object as it arrives. Items of a list come without their type, so it is put back.
pub fn parse_object(resource: &Resource, text: &[u8]) -> Result<Value> {
    let mut object: Value = serde_json::from_slice(text)?;
    object.put(&["apiVersion"], &*resource.api_version);
    object.put(&["kind"], &*resource.kind);
    if resource.kind == "Secret" {
        // This annotation holds the Secret's plaintext, even in a metadata read.
        object.take_out(&["metadata", "annotations", LAST_APPLIED]);
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::memory::Memory;

    fn client(readonly: bool) -> Client {
        let metadata = json!({"name": "a", "namespace": "n", "annotations": {LAST_APPLIED: "plain"}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        Client::new(Arc::new(Memory::new(vec![secret])), readonly)
    }

    #[tokio::test]
    async fn a_read_only_client_refuses_even_a_dry_run() {
        let client = client(true);
        let address = Resource::SECRET.at("n", "a");
        let write = Write::new(&address, Mutation::MergePatch(json!({"x": 1})));
        assert_eq!(client.write(&write).await, Err(Error::ReadOnly));
        assert_eq!(client.write(&write.dry_run(true)).await, Err(Error::ReadOnly));
        assert_eq!(client.may("get", &address).await, Err(Error::ReadOnly));
    }

    #[tokio::test]
    async fn a_secret_arrives_without_its_last_applied_copy() {
        let listed = client(false).list(&Resource::SECRET.all().metadata()).await.unwrap();
        assert_eq!(listed[0].name(), "a");
        assert_eq!(listed[0].annotation(LAST_APPLIED), None);
    }
}
