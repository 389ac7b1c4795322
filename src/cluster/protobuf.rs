//! Reads a Secret or a ConfigMap in Kubernetes' protobuf form.
//!
//! JSON wraps a Secret's data in base64, so a Helm record is a quarter smaller in this form. The server also takes
//! far less time to encode it.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use serde_json::{Value, json};

use super::error::{Error, Result};

pub const CONTENT_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

#[derive(Message)]
struct Envelope {
    #[prost(message, optional, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "bytes", tag = "2")]
    object: Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct ApiStatus {
    #[prost(string, tag = "3")]
    message: String,
}

/// A Secret and a ConfigMap number these two fields alike.
#[derive(Message)]
struct DataFields {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Bytes>,
}

#[derive(Message)]
struct SecretType {
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(message, repeated, tag = "17")]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Message)]
struct ManagedFieldsEntry {
    #[prost(string, tag = "1")]
    manager: String,
    #[prost(message, optional, tag = "7")]
    fields: Option<FieldsV1>,
}

#[derive(Message)]
struct FieldsV1 {
    #[prost(bytes = "bytes", tag = "1")]
    json: Bytes,
}

/// What hrtop needs of a Secret or a ConfigMap.
pub struct DataObject {
    /// It is empty for a ConfigMap.
    pub secret_type: String,
    /// As JSON has them, with only the manager and the fields of each.
    pub managed_fields: Vec<Value>,
    pub data: BTreeMap<String, Bytes>,
}

impl DataObject {
    /// `None` for a reply in another form, or a damaged one.
    pub fn from_protobuf(reply: &Bytes) -> Option<Self> {
        let Envelope { type_meta, object } = envelope(reply)?;
        let is_secret = type_meta?.kind == "Secret";
        let secret_type = if is_secret { SecretType::decode(object.clone()).ok()?.name } else { String::new() };
        let DataFields { metadata, data } = DataFields::decode(object).ok()?;
        let managed_fields = metadata.unwrap_or_default().managed_fields.into_iter().map(manager_json).collect();
        Some(Self { secret_type, managed_fields, data })
    }
}

/// A damaged reply says nothing about the record in it, so it must not pass for a damaged record.
pub fn check(reply: &Bytes) -> Result<()> {
    envelope(reply).map(drop).ok_or_else(|| Error::BadReply("it is not Kubernetes' protobuf".into()))
}

pub fn error_message(reply: &Bytes) -> Option<String> {
    Some(ApiStatus::decode(envelope(reply)?.object).ok()?.message)
}

fn envelope(reply: &Bytes) -> Option<Envelope> {
    Envelope::decode(reply.slice_ref(reply.strip_prefix(MAGIC)?)).ok()
}

fn manager_json(entry: ManagedFieldsEntry) -> Value {
    let fields: Value = serde_json::from_slice(&entry.fields.unwrap_or_default().json).unwrap_or_default();
    json!({"manager": entry.manager, "fieldsV1": fields})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(kind: &str, object: &impl Message) -> Bytes {
        let envelope =
            Envelope { type_meta: Some(TypeMeta { kind: kind.into() }), object: object.encode_to_vec().into() };
        [MAGIC, &envelope.encode_to_vec()].concat().into()
    }

    #[test]
    fn data_and_errors_are_read_and_a_damaged_reply_is_an_error() {
        let object = DataFields { metadata: None, data: [("release".into(), "H4sI".into())].into() };
        for kind in ["Secret", "ConfigMap"] {
            assert_eq!(DataObject::from_protobuf(&reply(kind, &object)).unwrap().data, object.data);
        }
        assert_eq!(error_message(&reply("Status", &ApiStatus { message: "gone".into() })).unwrap(), "gone");

        let whole = reply("Secret", &object);
        assert!(check(&whole).is_ok());
        assert!(check(&whole.slice(..whole.len() - 1)).is_err());
        assert!(check(&Bytes::from_static(b"<html>")).is_err());
    }
}
