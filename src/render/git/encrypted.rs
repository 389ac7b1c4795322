//! Stands the cluster's values in for those that SOPS has encrypted in Git. hrtop holds no key.

use serde_json::Value;

use crate::json::{FieldPath, Json, leaves, walk};
use crate::secrets::decode_text;

/// Which of an object's encrypted values are known to be those that the cluster has decrypted.
#[derive(Clone, Copy)]
pub enum Ciphertexts<'a> {
    AllApplied,
    /// Those that are the same in this object, which Flux has applied.
    AppliedAs(&'a Value),
    Unknown,
}

pub fn has_ciphertext(text: &str) -> bool {
    text.contains("ENC[AES256_GCM,")
}

/// The places of encrypted values. An entry of a Secret may be a whole encrypted file.
pub fn encrypted_paths(object: &Value) -> Vec<FieldPath> {
    let is_secret = object.kind() == "Secret";
    let is_encrypted = |text: &str| {
        if is_secret {
            has_ciphertext(text) || decode_text(text).is_some_and(|it| has_ciphertext(&it))
        } else {
            text.starts_with("ENC[") && has_ciphertext(text)
        }
    };
    let mut paths = leaves(object);
    paths.retain(|path| {
        let mut is_found = false;
        path.find(object).inspect(|value| walk(value, &mut |node| is_found |= node.as_str().is_some_and(is_encrypted)));
        is_found && path.keys().next() != Some("sops")
    });
    paths
}

/// Puts the cluster's value at each encrypted place, and returns those places.
pub fn fill_encrypted(in_git: &mut Value, live: &Value) -> Vec<FieldPath> {
    let mut paths = encrypted_paths(in_git);
    if paths.is_empty() {
        return paths;
    }
    in_git.take_out(&["sops"]);
    if in_git.kind() == "Secret" {
        // In an encrypted file of variables, SOPS keeps its own data as more variables.
        let own =
            Vec::from_iter(in_git.entries("data").map(|(key, _)| key.clone()).filter(|key| key.starts_with("sops_")));
        own.iter().for_each(|key| drop(in_git.take_out(&["data", key])));
        paths.retain(|path| path.find(in_git).is_some());
    }
    let unknown = if in_git.kind() == "Secret" { "" } else { "(encrypted)" };
    for path in &paths {
        in_git.put(&Vec::from_iter(path.keys()), path.find(live).cloned().unwrap_or_else(|| unknown.into()));
    }
    paths
}

impl Ciphertexts<'_> {
    /// Whether the cluster's value at this place of `in_git` is sure to be the right one.
    pub(super) fn is_applied(self, in_git: &Value, path: &FieldPath) -> bool {
        match self {
            Self::AllApplied => true,
            Self::AppliedAs(applied) => path.find(applied) == path.find(in_git),
            Self::Unknown => false,
        }
    }
}
