//! The text that stands in for a secret.

use std::sync::LazyLock;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::secrets::MASK_OPENING;
use crate::text::hex;

/// Keyed afresh in each run, so that a fingerprint seen on a shared screen cannot be guessed back.
static KEYED: LazyLock<Option<Hmac<Sha256>>> = LazyLock::new(|| {
    let mut key = [0; 32];
    // Unit tests keep the zero key, for stable snapshots.
    if !cfg!(test) {
        getrandom::fill(&mut key).ok()?;
    }
    Hmac::new_from_slice(&key).ok()
});

/// Equal secrets get equal tokens, which is how a diff still shows whether one changed.
pub fn token(secret: &str) -> String {
    let Some(keyed) = KEYED.clone() else { return format!("{MASK_OPENING}›") };
    let digest = keyed.chain_update(secret).finalize().into_bytes();
    format!("{MASK_OPENING} {}›", hex(digest.get(..3).unwrap_or_default()))
}
