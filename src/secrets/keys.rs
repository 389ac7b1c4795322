//! Which places in a document hold secrets, judged by the keys that lead to them.

use serde_json::{Map, Value};

use super::Rules;

const CREDENTIALS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "pass",
    "pwd",
    "pw",
    "secret",
    "token",
    "credential",
    "cred",
    "apikey",
    "dsn",
    "salt",
    "htpasswd",
    "authorization",
    "dockerconfigjson",
    "connectionstring",
];
/// Words that make a `key` a credential rather than the name of an entry.
const KINDS_OF_KEY: &[&str] = &[
    "api",
    "secret",
    "private",
    "access",
    "encryption",
    "signing",
    "license",
    "licence",
    "master",
    "fernet",
    "tls",
    "ssl",
    "client",
    "ssh",
    "auth",
    "account",
    "app",
    "admin",
    "shared",
    "session",
    "jwt",
    "gossip",
    "hmac",
    "routing",
    "ca",
];
/// Words that make a `secret` the name of a Secret.
const KINDS_OF_SECRET_NAME: &[&str] = &["pull", "tls", "cert", "certificate", "ca", "from", "env", "external", "extra"];
/// Last words of keys that describe a credential without holding it.
const DESCRIPTIONS: &[&str] = &[
    "name",
    "names",
    "namespace",
    "ref",
    "from",
    "key",
    "keys",
    "path",
    "file",
    "mount",
    "type",
    "kind",
    "version",
    "mode",
    "annotations",
    "labels",
    "audience",
    "description",
    "provider",
    "enabled",
    "create",
    "user",
    "username",
    "host",
    "items",
    "policy",
    "encoding",
    "algorithm",
    "class",
    "ttl",
];
/// Keys that make the `key` beside them the name of an entry in a Secret.
const SECRET_NAMERS: &[&str] = &["name", "secretName", "existingSecret", "path"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Open,
    /// Inside something that only names secrets, such as `secretKeyRef`.
    Naming,
    /// Inside a CRD's schema, where `password` is the name of a field.
    Schema,
    /// Under a word such as `api` or `license`, which makes a `key` below it a credential.
    KindOfKey,
    /// Directly under a credential-like key.
    Credential,
    /// Further down under one.
    BelowCredential,
    /// A Secret's `stringData`.
    Clear,
    /// A Secret's `data`.
    Encoded,
    /// A digest that may cover a secret, and so could be used to guess it, however short it is cut.
    Checksum,
    /// The same under a vaguer key, where a short one is more likely a commit.
    Hash,
}

impl Place {
    pub fn below(self, parent: &Map<String, Value>, key: &str, rules: &Rules) -> Place {
        let sibling = |name: &str| parent.get(name).and_then(Value::as_str);
        match (self, key) {
            (Place::Clear | Place::Encoded | Place::Schema, _) => return self,
            (_, "openAPIV3Schema") => return Place::Schema,
            (_, "secretKey") if parent.contains_key("remoteRef") => return Place::Naming,
            (Place::KindOfKey | Place::Credential | Place::BelowCredential, "key")
                if !SECRET_NAMERS.iter().any(|namer| parent.contains_key(*namer)) =>
            {
                return Place::Credential;
            }
            (_, "data") if sibling("kind") == Some("Secret") => return Place::Encoded,
            (_, "stringData") => return Place::Clear,
            _ => {}
        }
        // An environment variable keeps its key in `name`.
        let key = if key == "value" { sibling("name").unwrap_or(key) } else { key };
        let words = words(key);
        let has = |word: &str| words.iter().any(|found| found == word);
        let last = words.last().map_or("", String::as_str);
        if rules.keys.iter().any(|rule| rule.is_match(key)) {
            Place::Credential
        } else if has("checksum") || (last == "hash" && has("secret")) {
            Place::Checksum
        } else if !is_credential(&words) && (has("hash") || (has("config") && has("digest"))) {
            Place::Hash
        } else if self == Place::Naming
            || matches!(last, "ref" | "refs")
            || (has("secret") && (has("existing") || last == "keys"))
        {
            Place::Naming
        } else if is_credential(&words) {
            Place::Credential
        } else if matches!(self, Place::Credential | Place::BelowCredential)
            && !DESCRIPTIONS.contains(&last)
            && !has("secret")
        {
            Place::BelowCredential
        } else if KINDS_OF_KEY.contains(&last) {
            Place::KindOfKey
        } else {
            Place::Open
        }
    }

    /// Each item of a list with its place. In a command line, the word after `--password` is a credential.
    pub fn items<'a>(self, items: &'a [Value], rules: &'a Rules) -> impl Iterator<Item = (&'a Value, Place)> {
        let flags = [None].into_iter().chain(items.iter().map(|item| item.as_str()?.strip_prefix("--")));
        items.iter().zip(flags).map(move |(item, flag)| {
            let is_asked_for = flag.is_some_and(|flag| !flag.contains(['=', ' ']) && is_credential_key(flag, rules));
            let is_argument = item.as_str().is_some_and(|text| !text.starts_with(['-', '$']));
            (item, if is_asked_for && is_argument { Place::Credential } else { self })
        })
    }

    pub fn hides(self, value: &Value) -> bool {
        match (self, value) {
            (Place::Open | Place::Naming | Place::Schema | Place::KindOfKey, _) => false,
            (Place::Checksum, Value::String(text)) if text.bytes().all(|c| c.is_ascii_hexdigit()) => text.len() >= 5,
            (Place::Checksum | Place::Hash, Value::String(text)) => text.len() >= 32,
            (Place::Clear | Place::Encoded, Value::String(text)) => !text.is_empty(),
            (_, Value::String(text)) => !matches!(text.as_str(), "" | "true" | "false"),
            (Place::Credential | Place::Clear | Place::Encoded, Value::Number(_)) => true,
            _ => false,
        }
    }
}

pub fn is_credential_key(key: &str, rules: &Rules) -> bool {
    is_credential(&words(key)) || rules.keys.iter().any(|rule| rule.is_match(key))
}

fn is_credential(words: &[String]) -> bool {
    let is_suffix =
        |word: &&str| matches!(*word, "base" | "b" | "value" | "data" | "plain" | "encoded" | "pem" | "json");
    let mut backwards = words.iter().map(String::as_str).rev().skip_while(is_suffix);
    let (last, before) = (backwards.next().unwrap_or_default(), backwards.next().unwrap_or_default());
    let last = last.strip_suffix('s').filter(|singular| !singular.ends_with('s')).unwrap_or(last);
    match last {
        _ if words.iter().any(|word| word == "existing") => false,
        "key" => KINDS_OF_KEY.contains(&before),
        "secret" => !KINDS_OF_SECRET_NAME.contains(&before),
        "string" => before == "connection",
        "cookie" => before == "erlang",
        "pass" => !matches!(before, "proxy" | "fastcgi" | "uwsgi" | "grpc"),
        // Variables are often one word: PGPASSWORD, secretkey.
        _ => {
            CREDENTIALS.contains(&last)
                || ["password", "secret", "token", "secretkey", "accesskey", "privatekey"]
                    .iter()
                    .any(|end| last.ends_with(end))
        }
    }
}

/// `adminAPIKey`, `admin_api_key` and `admin-api.key` all give admin, api, key.
fn words(key: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let (mut previous, mut chars) = (' ', key.chars().peekable());
    while let Some(c) = chars.next() {
        let starts_hump =
            c.is_uppercase() && (previous.is_lowercase() || chars.peek().is_some_and(|next| next.is_lowercase()));
        match words.last_mut() {
            _ if !c.is_alphabetic() => {}
            Some(word) if previous.is_alphabetic() && !starts_hump => word.push(c.to_ascii_lowercase()),
            _ => words.push(c.to_ascii_lowercase().into()),
        }
        previous = c;
    }
    words
}
