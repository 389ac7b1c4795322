//! The API's HTTP format: builds requests and reads replies, without any I/O.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::api::{Listing, ServedKind, ServedVersion, WatchEvent};
use super::error::{Error, Result};
use super::request::{Address, Mutation, Query, Read, Resource, Write};
use crate::json::Json;

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf,application/json";
// These two end in plain JSON, for an API that cannot send metadata alone.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// Asks for the kinds of every group in one reply. A server before Kubernetes 1.30 answers with the groups alone.
const ALL_KINDS: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
const PAGE_SIZE: &str = "2000";
const WHOLE_OBJECTS_PER_PAGE: usize = 200;
const LOG_BYTES: &str = "4000000";

pub type HttpRequest = Request<Vec<u8>>;

/// A path, and the query parameters that go with it.
struct Url {
    path: String,
    parameters: Vec<(&'static str, String)>,
}

impl Url {
    fn new(path: String) -> Self {
        Self { path, parameters: Vec::new() }
    }

    fn of_query(query: &Query) -> Self {
        let mut url = Self::new(collection_path(&query.resource, &query.namespace));
        url.set("labelSelector", &query.labels);
        url.set("fieldSelector", &query.fields);
        url
    }

    /// Adds a parameter, unless its value is empty.
    fn set(&mut self, name: &'static str, value: &str) {
        if !value.is_empty() {
            self.parameters.push((name, value.to_owned()));
        }
    }

    fn finish(self) -> String {
        if self.parameters.is_empty() {
            return self.path;
        }
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(self.parameters).finish();
        format!("{}?{query}", self.path)
    }

    fn into_get(self, accept: &str) -> Result<HttpRequest> {
        Request::get(self.finish()).header(ACCEPT, accept).body(Vec::new()).map_err(invalid_request)
    }
}

fn invalid_request(error: http::Error) -> Error {
    Error::api(400, format!("not a valid request: {error}"))
}

fn api_root(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

/// Names come from manifests and from people, so they are escaped and can never reach another path.
fn escape(name: &str) -> String {
    let escaped: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
    // Forms write a space as a plus sign, but paths do not.
    escaped.replace('+', "%20")
}

fn collection_path(resource: &Resource, namespace: &str) -> String {
    let root = api_root(&resource.api_version);
    if namespace.is_empty() {
        format!("{root}/{}", resource.plural)
    } else {
        format!("{root}/namespaces/{}/{}", escape(namespace), resource.plural)
    }
}

/// Refuses an empty name, because it would address the whole collection and a delete would empty that.
fn object_path(address: &Address) -> Result<String> {
    let lacks_name = matches!(address.name.as_str(), "" | "." | "..");
    let lacks_namespace = address.resource.namespaced && address.namespace.is_empty();
    if lacks_name || lacks_namespace {
        return Err(Error::api(400, format!("{address} has no usable name or namespace")));
    }
    Ok(format!("{}/{}", collection_path(&address.resource, &address.namespace), escape(&address.name)))
}

pub fn groups_request() -> Result<HttpRequest> {
    Url::new("/apis".into()).into_get(ALL_KINDS)
}

pub fn kinds_request(group_version: &str) -> Result<HttpRequest> {
    Url::new(api_root(group_version)).into_get(JSON)
}

pub fn get_request(address: &Address, read: &Read) -> Result<HttpRequest> {
    let mut url = Url::new(object_path(address)?);
    match read {
        Read::Fresh => url.into_get(JSON),
        Read::Metadata => url.into_get(METADATA),
        Read::DataNotOlderThan(version) => {
            url.set("resourceVersion", version);
            url.into_get(PROTOBUF)
        }
    }
}

/// Asks for one page of a list. `continue_token` is empty for the first page.
pub fn list_request(query: &Query, continue_token: &str) -> Result<HttpRequest> {
    let mut url = Url::of_query(query);
    if let Some(limit) = query.limit {
        url.set("limit", &limit.to_string());
        if query.cached {
            // The cache ignores a limit at version 0, and a consistent read waits up to 100 ms for it to catch up.
            url.set("resourceVersion", "1");
            url.set("resourceVersionMatch", "NotOlderThan");
        }
    } else if query.cached && !query.not_older_than.is_empty() {
        url.set("resourceVersion", &query.not_older_than);
        url.set("resourceVersionMatch", "NotOlderThan");
    } else if query.cached {
        url.set("resourceVersion", "0");
    } else {
        url.set("limit", PAGE_SIZE);
        url.set("continue", continue_token);
    }
    url.into_get(if query.metadata_only { METADATA_LIST } else { JSON })
}

pub fn watch_request(query: &Query, version: &str, seconds: u64) -> Result<HttpRequest> {
    let mut url = Url::of_query(query);
    url.set("watch", "true");
    url.set("resourceVersion", version);
    url.set("allowWatchBookmarks", "true");
    url.set("timeoutSeconds", &seconds.to_string());
    url.into_get(if query.metadata_only { METADATA } else { JSON })
}

pub fn pod_log_request(pod: &Address, container: &str, previous: bool, lines: usize) -> Result<HttpRequest> {
    let mut url = Url::new(format!("{}/log", object_path(pod)?));
    url.set("container", container);
    url.set("tailLines", &lines.to_string());
    url.set("limitBytes", LOG_BYTES);
    if previous {
        url.set("previous", "true");
    }
    url.into_get("*/*")
}

pub fn follow_log_request(pod: &Address, container: &str, lines: usize) -> Result<HttpRequest> {
    let mut url = Url::new(format!("{}/log", object_path(pod)?));
    url.set("container", container);
    url.set("tailLines", &lines.to_string());
    url.set("follow", "true");
    url.into_get("*/*")
}

pub fn write_request(write: &Write) -> Result<HttpRequest> {
    let Write { address, change, manager, dry_run } = write;
    let (method, content_type, body) = match change {
        Mutation::Create(body) => (Method::POST, JSON, body.to_string()),
        Mutation::Replace(body) => (Method::PUT, JSON, body.to_string()),
        Mutation::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", body.to_string()),
        Mutation::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", body.to_string()),
        Mutation::Apply(body) => (Method::PATCH, "application/apply-patch+yaml", body.to_string()),
        Mutation::Delete { uid, resource_version } => {
            (Method::DELETE, JSON, delete_options(uid, resource_version, "Background", *dry_run).to_string())
        }
        Mutation::DeleteAlone { uid, resource_version } => {
            (Method::DELETE, JSON, delete_options(uid, resource_version, "Orphan", *dry_run).to_string())
        }
    };
    let path = if method == Method::POST {
        collection_path(&address.resource, &address.namespace)
    } else {
        object_path(address)?
    };
    let mut url = Url::new(path);
    if method != Method::DELETE {
        url.set("fieldManager", manager);
    }
    if let Mutation::Apply(_) = change {
        url.set("force", "true");
    }
    if *dry_run {
        url.set("dryRun", "All");
    }
    Request::builder()
        .method(method)
        .uri(url.finish())
        .header(CONTENT_TYPE, content_type)
        .header(ACCEPT, JSON)
        .body(body.into_bytes())
        .map_err(invalid_request)
}

/// When a delete has a body, the server reads all of its options from there, the dry run included.
fn delete_options(uid: &str, resource_version: &str, propagation: &str, dry_run: bool) -> Value {
    let mut preconditions = Map::new();
    if !uid.is_empty() {
        preconditions.insert("uid".into(), uid.into());
    }
    if !resource_version.is_empty() {
        preconditions.insert("resourceVersion".into(), resource_version.into());
    }
    let dry_run: &[&str] = if dry_run { &["All"] } else { &[] };
    json!({"propagationPolicy": propagation, "preconditions": preconditions, "dryRun": dry_run})
}

/// Reads either form of the reply: `groups` without their kinds, or `items` with them.
pub fn parse_group_versions(body: &[u8]) -> Result<Vec<ServedVersion>> {
    let reply: Value = serde_json::from_slice(body)?;
    let mut versions = Vec::new();
    for version in reply.items("groups").iter().flat_map(|group| group.items("versions")) {
        versions.push(ServedVersion { group_version: version.text("groupVersion").to_owned(), kinds: None });
    }
    for group in reply.items("items") {
        for version in group.items("versions") {
            let group_version = format!("{}/{}", group.name(), version.text("version"));
            // The kinds of a group whose server is down are stale or missing. Asking for them brings the error out.
            let is_stale = version.text("freshness") == "Stale";
            let kinds = if is_stale { None } else { Some(aggregated_kinds(&group_version, version)) };
            versions.push(ServedVersion { group_version, kinds });
        }
    }
    Ok(versions)
}

fn aggregated_kinds(group_version: &str, version: &Value) -> Vec<ServedKind> {
    let mut served = Vec::new();
    for entry in version.items("resources") {
        // An entry without a kind only holds subresources.
        let Some(kind) = entry.some_text("responseKind.kind") else { continue };
        let resource = Resource {
            api_version: group_version.to_owned().into(),
            kind: kind.to_owned().into(),
            plural: entry.text("resource").to_owned().into(),
            namespaced: entry.text("scope") == "Namespaced",
        };
        served.push(ServedKind { resource, is_stored: is_stored(entry) });
    }
    served
}

fn is_stored(entry: &Value) -> bool {
    let has_verb = |verb: &str| entry.items("verbs").iter().any(|listed| listed == verb);
    has_verb("list") && has_verb("delete")
}

pub fn parse_kinds(group_version: &str, body: &[u8]) -> Result<Vec<ServedKind>> {
    let reply: Value = serde_json::from_slice(body)?;
    let mut served = Vec::new();
    for entry in reply.items("resources") {
        let is_subresource = entry.text("name").contains('/');
        if is_subresource {
            continue;
        }
        let resource = Resource {
            api_version: group_version.to_owned().into(),
            kind: entry.kind().to_owned().into(),
            plural: entry.text("name").to_owned().into(),
            namespaced: entry.flag("namespaced"),
        };
        served.push(ServedKind { resource, is_stored: is_stored(entry) });
    }
    Ok(served)
}

#[derive(Deserialize)]
struct ListReply<'a> {
    #[serde(default)]
    metadata: Value,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Adds one page of a list to `listing`, without copying its items. Returns the token of the next page, if any.
pub fn add_page(listing: &mut Listing, body: &Bytes) -> Result<Option<String>> {
    let page: ListReply = serde_json::from_slice(body)?;
    for item in page.items.unwrap_or_default() {
        listing.items.push(body.slice_ref(item.get().as_bytes()));
    }
    listing.version = page.metadata.text("resourceVersion").into();
    Ok(page.metadata.some_text("continue").map(str::to_owned))
}

/// Whether a gateway has refused a request for metadata alone. Teleport does, for a role that limits resources.
pub fn is_refusal_of_metadata(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 406 | 415)) || error.to_string().contains("PartialObjectMetadata")
}

/// One page of the same list with whole objects. It is small, because each of Helm's records can take a megabyte.
pub fn whole_objects_request(query: &Query, continue_token: &str) -> Result<HttpRequest> {
    let mut url = Url::of_query(query);
    url.set("limit", &query.limit.unwrap_or(WHOLE_OBJECTS_PER_PAGE).to_string());
    url.set("continue", continue_token);
    url.into_get(JSON)
}

#[derive(Deserialize, Serialize)]
struct MetadataAlone<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

pub fn metadata_of(object: &[u8]) -> Result<Bytes> {
    Ok(serde_json::to_vec(&serde_json::from_slice::<MetadataAlone>(object)?)?.into())
}

#[derive(Deserialize)]
struct WatchLine<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub fn parse_watch_event(line: &Bytes) -> Result<WatchEvent> {
    let WatchLine { kind, object } = serde_json::from_slice(line)?;
    let object = line.slice_ref(object.get().as_bytes());
    match kind {
        "ADDED" | "MODIFIED" => Ok(WatchEvent::Applied(object)),
        "DELETED" => Ok(WatchEvent::Deleted(object)),
        "BOOKMARK" => Ok(WatchEvent::Bookmark(object)),
        _ => {
            let status: Value = serde_json::from_slice(&object)?;
            let code = status.int("code").and_then(|code| u16::try_from(code).ok());
            let message = status.text("message");
            Err(match status.int("details.retryAfterSeconds").and_then(|seconds| u64::try_from(seconds).ok()) {
                Some(seconds) => Error::Busy { message: message.into(), retry_after: Duration::from_secs(seconds) },
                None => Error::api(code.unwrap_or(500), message),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_inside_a_watch_is_an_error_worth_retrying() {
        let line = br#"{"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}"#;
        let error = parse_watch_event(&Bytes::from_static(line)).err().unwrap();
        assert_eq!(error, Error::api(410, "too old"));
        assert!(error.is_passing());
    }

    #[test]
    fn kinds_come_with_their_group_unless_it_is_stale_or_the_server_is_old() {
        let widgets = json!({"resource": "widgets", "responseKind": {"kind": "Widget"}, "scope": "Namespaced"});
        let versions = json!([{"version": "v2", "resources": [widgets]}, {"version": "v1", "freshness": "Stale"}]);
        let reply = json!({"items": [{"metadata": {"name": "a.io"}, "versions": versions}]});
        let served = parse_group_versions(reply.to_string().as_bytes()).unwrap();
        let widget = &served[0].kinds.as_ref().unwrap()[0].resource;
        assert_eq!(collection_path(widget, "shop"), "/apis/a.io/v2/namespaces/shop/widgets");
        assert!(widget.namespaced && served[1].kinds.is_none());

        let served = parse_group_versions(br#"{"groups": [{"versions": [{"groupVersion": "a.io/v1"}]}]}"#).unwrap();
        assert!(served[0].group_version == "a.io/v1" && served[0].kinds.is_none());
    }

    #[test]
    fn a_name_cannot_reach_another_path() {
        assert_eq!(
            object_path(&Resource::SECRET.at("n", "a/../b?x")),
            Ok("/api/v1/namespaces/n/secrets/a%2F..%2Fb%3Fx".into())
        );
        for (namespace, name) in [("n", ""), ("n", ".."), ("", "a")] {
            assert!(object_path(&Resource::SECRET.at(namespace, name)).is_err());
        }
    }

    #[test]
    fn a_dry_run_of_a_delete_says_so_in_its_body() {
        let change = Mutation::Delete { uid: "u".into(), resource_version: String::new() };
        let request = write_request(&Write::new(&Resource::SECRET.at("n", "a"), change).dry_run(true)).unwrap();
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(request.uri(), "/api/v1/namespaces/n/secrets/a?dryRun=All");
        assert_eq!(body, json!({"propagationPolicy": "Background", "preconditions": {"uid": "u"}, "dryRun": ["All"]}));
    }
}
