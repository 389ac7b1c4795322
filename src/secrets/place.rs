//! Which places in a document hold secrets, judged by the keys that lead to them.

use serde_json::{Map, Value};

use super::keys::Key;
use super::{Rules, ordinary};

/// Keys that make the `key` beside them the name of an entry in a Secret.
const SECRET_NAMERS: &[&str] = &["name", "secretName", "existingSecret", "path"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Open,
    /// Inside something that only names secrets, such as `secretKeyRef`.
    Naming,
    /// Inside a CRD's schema, where `password` is the name of a field.
    Schema,
    /// Under a word such as `ttl`, where `refreshToken: 7d` is a duration.
    Lifetimes,
    /// Under a word such as `api` or `license`, which makes a `key` below it a credential.
    KindOfKey,
    /// Under a key that may or may not hold a credential, such as `tokenForBilling`. The value decides.
    Doubtful,
    /// Directly under a credential-like key.
    Credential,
    /// Further down under one.
    BelowCredential,
    /// A Secret's `stringData`, or a key that the user has declared secret.
    Clear,
    /// A Secret's `data`.
    Encoded,
    /// A digest that may cover a secret, and so could be used to guess it, however short it is cut.
    Checksum,
    /// The same under a vaguer key, where a short one is more likely a commit.
    Hash,
}

impl Place {
    /// The place of a value about which only its own key is known.
    pub fn of_key(name: &str, rules: &Rules) -> Place {
        Place::Open.under(name, rules)
    }

    /// The place of one entry of the map that is at this place.
    pub fn below(self, parent: &Map<String, Value>, name: &str, rules: &Rules) -> Place {
        let sibling = |name: &str| parent.get(name).and_then(Value::as_str);
        match (self, name) {
            (Place::Clear | Place::Encoded | Place::Schema, _) => self,
            (_, "openAPIV3Schema") => Place::Schema,
            (_, "secretKey") if parent.contains_key("remoteRef") => Place::Naming,
            (Place::KindOfKey | Place::Credential | Place::BelowCredential, "key")
                if !SECRET_NAMERS.iter().any(|namer| parent.contains_key(*namer)) =>
            {
                Place::Credential
            }
            (_, "data") if sibling("kind") == Some("Secret") => Place::Encoded,
            (_, "stringData") => Place::Clear,
            _ => match self.under(label(parent, name), rules) {
                Place::Open | Place::Lifetimes | Place::KindOfKey
                    if sibling(name).is_some_and(|text| is_vague_credential(name, text)) =>
                {
                    Place::Credential
                }
                Place::Credential if self == Place::Lifetimes && sibling(name).is_some_and(ordinary::is_measure) => {
                    Place::Open
                }
                Place::Credential
                    if matches!(sibling(name), Some("yes" | "no")) && Key::new(label(parent, name)).is_switch() =>
                {
                    Place::Open
                }
                place => place,
            },
        }
    }

    fn under(self, name: &str, rules: &Rules) -> Place {
        if rules.keys.iter().any(|rule| rule.is_match(name)) {
            return Place::Clear;
        }
        let key = Key::new(name);
        let is_credential = key.is_credential();
        let is_inside_credential = matches!(self, Place::Credential | Place::BelowCredential);
        let names_secret = key.has("secret") && (key.has("existing") || key.last() == "keys");
        if key.has("checksum") || (key.last() == "hash" && key.has("secret")) {
            Place::Checksum
        } else if !is_credential && (key.has("hash") || (key.has("config") && key.has("digest"))) {
            Place::Hash
        } else if self == Place::Naming || matches!(key.last(), "ref" | "refs") || names_secret {
            Place::Naming
        } else if is_credential {
            Place::Credential
        } else if is_inside_credential && !key.is_description() && !key.has("secret") {
            if key.is_amount() { Place::Doubtful } else { Place::BelowCredential }
        } else if key.mentions_credential() {
            // A variable has nothing below it, so there is little to lose by hiding it.
            let is_variable = name.contains("PASSWORD_") && !key.is_amount();
            if is_variable { Place::BelowCredential } else { Place::Doubtful }
        } else if key.is_kind_of_key() {
            Place::KindOfKey
        } else if key.is_lifetime() {
            Place::Lifetimes
        } else {
            Place::Open
        }
    }

    pub fn hides(self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.hides_text(text),
            Value::Number(_) => matches!(self, Place::Credential | Place::Clear | Place::Encoded),
            Value::Null | Value::Bool(_) | Value::Array(_) | Value::Object(_) => false,
        }
    }

    pub fn hides_text(self, text: &str) -> bool {
        match self {
            _ if text.is_empty() => false,
            Place::Open | Place::Naming | Place::Schema | Place::Lifetimes | Place::KindOfKey => false,
            Place::Clear | Place::Encoded => true,
            Place::Checksum if text.bytes().all(|byte| byte.is_ascii_hexdigit()) => text.len() >= 5,
            Place::Checksum | Place::Hash => text.len() >= 32,
            Place::Credential => !matches!(text, "true" | "false"),
            Place::BelowCredential => !ordinary::is_setting(text),
            Place::Doubtful => could_be_credential(text),
        }
    }

    /// A digest is hidden where it stands, but is no secret to look for elsewhere.
    pub fn is_digest(self) -> bool {
        matches!(self, Place::Checksum | Place::Hash)
    }
}

/// The key that says what an entry is. An environment variable keeps its key in `name`.
pub fn label<'a>(parent: &'a Map<String, Value>, key: &'a str) -> &'a str {
    match parent.get("name").and_then(Value::as_str) {
        Some(name) if key == "value" => name,
        _ => key,
    }
}

fn could_be_credential(text: &str) -> bool {
    let is_phrase_or_location = text.contains(char::is_whitespace) || text.contains("://") || text.starts_with('/');
    let is_plain = ordinary::is_name(text) || ordinary::is_small_number(text) || ordinary::is_setting(text);
    !is_phrase_or_location && !is_plain && !ordinary::is_placeholder(text) && !ordinary::is_identifier(text)
}

/// `auth` and `key` have many uses, so they count only when the value looks the part.
fn is_vague_credential(name: &str, text: &str) -> bool {
    let ends_with = |endings: [&str; 3]| endings.iter().any(|ending| name.ends_with(ending));
    if ends_with(["auth", "Auth", "AUTH"]) {
        return could_be_credential(text);
    }
    ends_with(["key", "Key", "KEY"])
        && text.len() >= 16
        && ordinary::looks_random(text)
        && could_be_credential(text)
        && !Key::new(name).has("public")
}
