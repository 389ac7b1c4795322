//! A record's wrapping: base64 around gzip around JSON, or around protobuf for Helm 2.

use std::io::{Read, Write};

use base64::prelude::*;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::storage::Driver;
use super::tiller;
use crate::cluster::Resource;
use crate::json::count_values;
use crate::text::size;

/// Kubernetes caps the stored form at 1 MiB, and the largest public charts inflate to about a tenth of this.
const MAX_INFLATED: usize = 64 << 20;
const MAX_VALUES: usize = 2_000_000;
/// This is serde_json's own limit.
const MAX_DEPTH: usize = 128;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it has no `release` key")]
    NoPayload,
    #[error("its payload is not valid {0}")]
    Corrupt(&'static str),
    #[error("it inflates past the limit of {}", size(MAX_INFLATED))]
    TooLarge,
    #[error("it holds more than the limit of {MAX_VALUES} values")]
    TooMany,
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("its type {0} is not supported")]
    Unsupported(String),
}

/// `payload` is `data.release` as JSON has it. Also returns the size that counts against the 1 MiB limit.
pub fn decode(driver: Driver, payload: &str) -> Result<(Value, usize), DecodeError> {
    let stored = unwrap_payload(driver, payload)?;
    Ok((decode_stored(driver, &stored)?, stored.len()))
}

/// JSON wraps a Secret's data in base64 once more.
pub(super) fn unwrap_payload(driver: Driver, payload: &str) -> Result<Vec<u8>, DecodeError> {
    if driver.resource() == Resource::SECRET { from_base64(payload.as_bytes()) } else { Ok(payload.into()) }
}

/// `stored` is `data.release` as Helm wrote it.
pub(super) fn decode_stored(driver: Driver, stored: &[u8]) -> Result<Value, DecodeError> {
    let mut bytes = from_base64(stored)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = inflate(&bytes)?;
    }
    if driver.is_helm2() { parse_protobuf(&bytes) } else { parse_json(&bytes) }
}

fn from_base64(text: &[u8]) -> Result<Vec<u8>, DecodeError> {
    BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| DecodeError::Corrupt("base64"))
}

fn inflate(gzip: &[u8]) -> Result<Vec<u8>, DecodeError> {
    // gzip ends with the inflated size. It is only a hint, and saves growing the buffer by copies.
    let stated = gzip.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    let mut inflated = Vec::with_capacity(stated.min(MAX_INFLATED));
    let mut decoder = GzDecoder::new(gzip).take(MAX_INFLATED as u64 + 1);
    decoder.read_to_end(&mut inflated).map_err(|_| DecodeError::Corrupt("gzip"))?;
    if inflated.len() > MAX_INFLATED {
        return Err(DecodeError::TooLarge);
    }
    Ok(inflated)
}

fn parse_protobuf(bytes: &[u8]) -> Result<Value, DecodeError> {
    if tiller::count_values(bytes) > MAX_VALUES {
        return Err(DecodeError::TooMany);
    }
    tiller::decode(bytes).ok_or(DecodeError::Corrupt("protobuf"))
}

fn parse_json(json: &[u8]) -> Result<Value, DecodeError> {
    // Counting takes a pass over the text, which a short record can skip.
    if json.len() > MAX_VALUES / 4 && count_values(json) > MAX_VALUES {
        return Err(DecodeError::TooMany);
    }
    match serde_json::from_slice(json) {
        Ok(body @ Value::Object(_)) => Ok(body),
        // serde_json tells this error from other syntax errors only by its text.
        Err(error) if error.to_string().starts_with("recursion limit") => Err(DecodeError::TooDeep),
        _ => Err(DecodeError::Corrupt("JSON")),
    }
}

/// The text for `data.release`. Helm compresses as hard as it can, and a copy that did less might not fit.
pub fn encode(driver: Driver, body: &Value) -> String {
    let mut zip = GzEncoder::new(Vec::new(), Compression::best());
    // Writing to memory cannot fail.
    let zipped = zip.write_all(body.to_string().as_bytes()).and_then(|()| zip.finish()).unwrap_or_default();
    let stored = BASE64_STANDARD.encode(zipped);
    if driver.resource() == Resource::SECRET { BASE64_STANDARD.encode(stored) } else { stored }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::helm::testing::RecordBuilder;
    use crate::helm::{Record, Summary};
    use crate::yaml::tests::{mutated, seeded};

    #[test]
    fn both_drivers_read_back_and_bare_json_is_accepted() {
        let body = json!({"name": "web", "unknown": [0.1]});
        for driver in [Driver::Secret, Driver::ConfigMap] {
            assert_eq!(decode(driver, &encode(driver, &body)).unwrap().0, body);
        }
        assert_eq!(decode(Driver::ConfigMap, &BASE64_STANDARD.encode(body.to_string())).unwrap().0, body);
    }

    #[test]
    fn a_flood_of_small_values_is_refused_before_it_is_parsed() {
        let flood = format!("{{\"config\": [{}0]}}", "{\"a\":1},".repeat(300_000));
        assert_eq!(decode(Driver::ConfigMap, &BASE64_STANDARD.encode(flood)), Err(DecodeError::TooMany));
    }

    fn sample_json() -> Vec<u8> {
        RecordBuilder::new(1).body().to_string().into_bytes()
    }

    fn sample_gzip() -> Vec<u8> {
        BASE64_STANDARD.decode(encode(Driver::ConfigMap, &json!({"name": "web"}))).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_mutated_body_is_read_or_refused(bytes in mutated(sample_json())) {
            let written = serde_json::from_slice::<Value>(&bytes).ok().filter(Value::is_object);
            let decoded = decode(Driver::ConfigMap, &BASE64_STANDARD.encode(&bytes));
            prop_assert_eq!(decoded.ok().map(|(body, _)| body), written);
            for driver in [Driver::ConfigMap, Driver::TillerConfigMap] {
                if let Ok((body, _)) = decode(driver, &BASE64_STANDARD.encode(&bytes)) {
                    let version = body["chart"]["metadata"]["version"].as_str().unwrap_or_default().to_owned();
                    let record = Record::new(RecordBuilder::new(1).meta(), body, 0);
                    prop_assert_eq!(Summary::of(&record).chart.version, version);
                }
            }
        }

        #[test]
        fn mutated_gzip_is_never_read_as_something_else(bytes in mutated(sample_gzip())) {
            if let Ok((body, _)) = decode(Driver::ConfigMap, &BASE64_STANDARD.encode(&bytes)) {
                prop_assert_eq!(body, json!({"name": "web"}));
            }
        }
    }
}
