//! Reads a Secret or a ConfigMap in Kubernetes' protobuf form, and gives it back as JSON.
//!
//! JSON wraps a Secret's data in base64, so a Helm record is a quarter smaller in this form. The server also takes
//! far less time to encode it.

use std::collections::BTreeMap;

use base64::prelude::*;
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
struct DataObject {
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

/// The result has only the data, the type and the managed fields, or else an error's message.
pub fn to_json(body: &Bytes) -> Result<Bytes> {
    let message = body.strip_prefix(MAGIC).ok_or_else(|| Error::BadReply("it is not Kubernetes' protobuf".into()))?;
    let json = decode(body.slice_ref(message)).map_err(|error| Error::BadReply(error.to_string()))?;
    Ok(serde_json::to_vec(&json)?.into())
}

fn decode(message: Bytes) -> std::result::Result<Value, prost::DecodeError> {
    let Envelope { type_meta, object } = Envelope::decode(message)?;
    let kind = type_meta.unwrap_or_default().kind;
    if kind == "Status" {
        return Ok(json!({"message": ApiStatus::decode(object)?.message}));
    }
    let is_secret = kind == "Secret";
    let secret_type = if is_secret { SecretType::decode(object.clone())?.name } else { String::new() };
    let DataObject { metadata, data } = DataObject::decode(object)?;
    let as_text =
        |bytes: &[u8]| if is_secret { BASE64_STANDARD.encode(bytes) } else { String::from_utf8_lossy(bytes).into() };
    let data: BTreeMap<String, String> = data.into_iter().map(|(key, bytes)| (key, as_text(&bytes))).collect();
    let managers: Vec<Value> = metadata.unwrap_or_default().managed_fields.into_iter().map(manager_json).collect();
    Ok(json!({"metadata": {"managedFields": managers}, "type": secret_type, "data": data}))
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

    fn json_of(reply: &Bytes) -> Value {
        serde_json::from_slice(&to_json(reply).unwrap()).unwrap()
    }

    #[test]
    fn data_reads_as_it_does_in_json_and_a_damaged_reply_is_an_error() {
        let object = DataObject { metadata: None, data: [("release".into(), "H4sI".into())].into() };
        assert_eq!(json_of(&reply("Secret", &object))["data"], json!({"release": "SDRzSQ=="}));
        assert_eq!(json_of(&reply("ConfigMap", &object))["data"], json!({"release": "H4sI"}));
        assert_eq!(json_of(&reply("Status", &ApiStatus { message: "gone".into() })), json!({"message": "gone"}));

        let whole = reply("Secret", &object);
        assert!(to_json(&whole.slice(..whole.len() - 1)).is_err());
        assert!(to_json(&Bytes::from_static(b"<html>")).is_err());
    }
}
