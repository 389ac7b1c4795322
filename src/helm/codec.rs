//! A record's wrapping: base64 around gzip around JSON, or around protobuf for Helm 2.

use std::io::{Read, Write};

use base64::prelude::*;
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::{Driver, tiller};
use crate::cluster::Resource;
use crate::json::count_values;
use crate::text::size;

/// Kubernetes caps the stored form at 1 MiB, and the largest public charts inflate to about a tenth of this.
const MAX_INFLATED: usize = 64 << 20;
const MAX_VALUES: usize = 2_000_000;
/// Set by serde_json.
const MAX_DEPTH: usize = 128;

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

/// `payload` is `data.release` as the API sends it. Also returns the size that counts against the 1 MiB limit.
pub fn decode(driver: Driver, payload: &str) -> Result<(Value, usize), DecodeError> {
    let unwrap = |text: &[u8]| BASE64_STANDARD.decode(text.trim_ascii()).map_err(|_| DecodeError::Corrupt("base64"));
    let stored = if driver.resource() == Resource::SECRET { unwrap(payload.as_bytes())? } else { payload.into() };
    let (mut bytes, stored_bytes) = (unwrap(&stored)?, stored.len());
    drop(stored);
    if bytes.starts_with(&[0x1f, 0x8b, 0x08]) {
        // gzip ends with the inflated size. It is only a hint, and saves growing the buffer by copies.
        let stated = bytes.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
        let mut inflated = Vec::with_capacity(stated.min(MAX_INFLATED));
        let read = GzDecoder::new(&*bytes).take(MAX_INFLATED as u64 + 1).read_to_end(&mut inflated);
        if read.map_err(|_| DecodeError::Corrupt("gzip"))? > MAX_INFLATED {
            return Err(DecodeError::TooLarge);
        }
        bytes = inflated;
    }
    let count = if driver.is_helm2() { tiller::count_values } else { count_values };
    if (driver.is_helm2() || bytes.len() > MAX_VALUES / 4) && count(&bytes) > MAX_VALUES {
        return Err(DecodeError::TooMany);
    }
    let body =
        if driver.is_helm2() { tiller::decode(&bytes).ok_or(DecodeError::Corrupt("protobuf")) } else { parse(&bytes) };
    Ok((body?, stored_bytes))
}

fn parse(json: &[u8]) -> Result<Value, DecodeError> {
    match serde_json::from_slice(json) {
        Ok(body @ Value::Object(_)) => Ok(body),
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

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_mutated_body_is_read_or_refused(bytes in mutated(RecordBuilder::new(1).body().to_string().into_bytes())) {
            for driver in [Driver::ConfigMap, Driver::TillerConfigMap] {
                if let Ok((body, _)) = decode(driver, &BASE64_STANDARD.encode(&bytes)) {
                    let record = Record::new(RecordBuilder::new(1).meta(), body, 0);
                    prop_assert_eq!(Summary::of(&record, Default::default()).meta.revision, 1);
                }
            }
        }

        #[test]
        fn mutated_gzip_is_never_read_as_something_else(bytes in mutated(BASE64_STANDARD.decode(encode(Driver::ConfigMap, &json!({"name": "web"}))).unwrap())) {
            if let Ok((body, _)) = decode(Driver::ConfigMap, &BASE64_STANDARD.encode(&bytes)) {
                prop_assert_eq!(body, json!({"name": "web"}));
            }
        }
    }
}
