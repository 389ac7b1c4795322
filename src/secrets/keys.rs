//! What the words of a key say about its value.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::ordinary;

/// What a word means in a key. A word can have several roles.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Names a credential.
    Credential,
    /// Makes a `key` after it a credential rather than the name of an entry.
    KindOfKey,
    /// Makes a `secret` after it the name of a Secret, or of a program.
    KindOfSecretName,
    /// May follow a credential without changing what it is, as in `DB_PASSWORD_PROD`.
    Qualifier,
    /// At the end, describes a credential without holding it, as in `passwordFile`.
    Description,
    /// Anywhere, makes the value an amount, as in `maxTokens`.
    Amount,
    /// At the end, says where something is or what it is called.
    Address,
    /// At the end, names a build, which may look as random as a credential does.
    Version,
    /// At the end, names an object or chooses among a few settings.
    Name,
    /// At the end, names an account, which is half of a credential.
    Account,
    /// At the end, makes digits an identifier.
    Number,
    /// At the end, holds labels, or what selects by them.
    Labels,
    /// At the end, holds other parts of a Kubernetes object that say where and how it runs.
    Layout,
}

const WORDS: [(Role, &str); 13] = [
    (
        Role::Credential,
        "password passwd passphrase passcode pass pwd pw psk secret token credential cred apikey dsn salt pepper \
         htpasswd authorization dockerconfigjson dockercfg connectionstring requirepass masterauth bindpw rootpw \
         mnemonic",
    ),
    (
        Role::KindOfKey,
        "api secret private access encryption encrypt signing license licence master fernet tls ssl client ssh auth \
         account app application admin shared preshared session jwt gossip hmac routing ca service integration \
         subscription unseal deploy storage write",
    ),
    (Role::KindOfSecretName, "pull tls cert certificate ca from env external extra sealed"),
    (
        Role::Qualifier,
        "base b value data plain plaintext encoded pem json hex raw prod production staging stage dev test qa old new \
         previous current next primary secondary ro rw readonly override",
    ),
    (
        Role::Description,
        "name names namespace namespaces ref from key keys path paths file files dir mount mounts type kind version \
         mode annotations labels audience audiences description provider enabled create user username host hosts items \
         policy encoding algorithm class ttl image tag repository registry resources selector tolerations affinity \
         context probe region endpoint issuer scope scopes method format strategy backend store source schedule stdin \
         prefix field header claim level role engine template",
    ),
    (
        Role::Amount,
        "max min maximum minimum num limit limits count size length ttl timeout expiry expiration expires lifetime \
         lifespan duration interval period age seconds minutes hours days retries attempts port replicas cpu memory \
         budget per rate threshold workers concurrency connections",
    ),
    (
        Role::Address,
        "host hosts hostname domain address addr server endpoint url uri name namespace database db region zone bucket \
         repository registry image path dir env environment cluster type mode level provider driver scheme protocol",
    ),
    (Role::Version, "tag version commit revision digest sha image branch"),
    (
        Role::Name,
        "override claim map volume container account subpath hostname release chart group team component title \
         folder category severity receiver locale timezone theme language network interface metric job \
         plugin feature flavor alert module action uid",
    ),
    (Role::Account, "user username owner"),
    (Role::Number, "id uid gid user group groups ports mode weight priority bytes ms millis version"),
    (Role::Labels, "label labels selector selectors tolerations affinity constraints"),
    (Role::Layout, "resources probe capabilities ports rules verbs relabelings strategy mounts ref"),
];

static ROLES: LazyLock<HashMap<&str, Vec<Role>>> = LazyLock::new(|| {
    let mut roles: HashMap<&str, Vec<Role>> = HashMap::new();
    for (role, words) in WORDS {
        for word in words.split(' ') {
            roles.entry(word).or_default().push(role);
        }
    }
    roles
});

fn plays(word: &str, role: Role) -> bool {
    ROLES.get(word).is_some_and(|roles| roles.contains(&role))
}

/// A key, split into lower-case words: `adminAPIKey`, `admin_api_key` and `admin-api.key` all give admin, api, key.
pub struct Key {
    words: Vec<String>,
}

impl Key {
    pub fn new(key: &str) -> Self {
        let mut words: Vec<String> = Vec::new();
        let mut previous = ' ';
        let mut chars = key.chars().peekable();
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
        Self { words }
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.iter().any(|found| found == word)
    }

    pub fn last(&self) -> &str {
        self.words.last().map_or("", String::as_str)
    }

    pub fn is_credential(&self) -> bool {
        let qualifiers = self.words.iter().rev().take_while(|word| plays(word, Role::Qualifier)).count();
        let counts_tokens = self.last() == "tokens" && self.is_amount();
        self.has_credential_ending_at(self.words.len() - qualifiers) && !counts_tokens
    }

    /// Whether a credential is among the words, and the key is not known to merely describe it.
    pub fn mentions_credential(&self) -> bool {
        !self.is_description() && (1..=self.words.len()).any(|end| self.has_credential_ending_at(end))
    }

    fn has_credential_ending_at(&self, end: usize) -> bool {
        let word = |back: usize| end.checked_sub(back).and_then(|at| self.words.get(at)).map_or("", String::as_str);
        let before = word(2);
        let last = match word(1).strip_suffix('s') {
            Some(singular) if !singular.ends_with('s') => singular,
            _ => word(1),
        };
        // Variables are often one word: PGPASSWORD, secretkey.
        let endings = ["password", "passwd", "secret", "token", "secretkey", "accesskey", "privatekey", "apikey"];
        let is_credential = match last {
            "key" => plays(before, Role::KindOfKey),
            "secret" => !plays(before, Role::KindOfSecretName),
            "string" => before == "connection",
            "cookie" => before == "erlang",
            "pass" => !matches!(before, "proxy" | "fastcgi" | "uwsgi" | "grpc"),
            _ => plays(last, Role::Credential) || endings.iter().any(|ending| last.ends_with(ending)),
        };
        is_credential && !self.has("existing")
    }

    pub fn is_description(&self) -> bool {
        plays(self.last(), Role::Description)
    }

    pub fn is_version(&self) -> bool {
        plays(self.last(), Role::Version)
    }

    /// Whether its value is a name or a choice, whatever word that is.
    pub fn is_name(&self) -> bool {
        let singular = self.last().strip_suffix('s').unwrap_or(self.last());
        let is_naming =
            |word: &str| [Role::Name, Role::Address, Role::Description].iter().any(|role| plays(word, *role));
        // What does not hold a credential, and ends in one, names a Secret.
        let is_named = is_naming(self.last()) || is_naming(singular) || singular == "secret";
        let is_bare_key = singular == "key" && self.words.len() == 1;
        is_named && !is_bare_key && !self.is_account() && !self.is_credential()
    }

    /// Such as `ALLOW_EMPTY_PASSWORD`, which says something about a credential and holds none.
    pub fn is_switch(&self) -> bool {
        ["allow", "use", "enable", "disable", "require", "skip"].iter().any(|verb| self.has(verb))
    }

    pub fn is_lifetime(&self) -> bool {
        matches!(self.last(), "ttl" | "expiry" | "expiration" | "lifetime" | "lifespan" | "timeout" | "duration")
    }

    pub fn is_account(&self) -> bool {
        plays(self.last(), Role::Account)
    }

    pub fn is_layout(&self) -> bool {
        plays(self.last(), Role::Layout) || self.expects_labels()
    }

    pub fn expects_labels(&self) -> bool {
        plays(self.last(), Role::Labels)
    }

    pub fn expects_number(&self) -> bool {
        !self.is_credential() && (self.is_amount() || plays(self.last(), Role::Number))
    }

    /// For a value that has been split as a key is.
    pub fn has_only_known_words(&self) -> bool {
        self.words.iter().all(|word| word.len() == 1 || ordinary::is_known_word(word))
    }

    pub fn is_kind_of_key(&self) -> bool {
        // These say too little about a `key` further down.
        let is_vague = matches!(self.last(), "service" | "storage" | "write" | "deploy" | "application");
        plays(self.last(), Role::KindOfKey) && !is_vague
    }

    pub fn is_amount(&self) -> bool {
        let is_model_input = |word: &str| matches!(word, "input" | "output" | "prompt" | "completion" | "context");
        self.words.iter().any(|word| plays(word, Role::Amount) || is_model_input(word))
    }

    /// Whether this key and value are a setting, which stays readable even though a Secret holds it.
    pub fn expects_setting(&self, value: &str) -> bool {
        let is_number = ordinary::is_small_number(value) && (self.is_amount() || value.len() <= 2);
        let is_tag = self.last() == "tag" && !value.contains(|c: char| c.is_uppercase() || c.is_whitespace());
        !self.is_credential() && (is_number || is_tag || ordinary::is_setting(value))
    }

    /// Whether this key and value name a host, a database, an object or the like, which charts keep by a password.
    pub fn expects_address(&self, value: &str) -> bool {
        let has_path = value.split_once("://").is_some_and(|(_, rest)| rest.trim_end_matches('/').contains('/'));
        (plays(self.last(), Role::Address) || plays(self.last(), Role::Name)) && ordinary::is_name(value) && !has_path
    }
}
