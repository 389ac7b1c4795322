//! Tells ordinary values, such as durations, versions and names, from those that could be a credential.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

/// Words that settings and messages are made of.
const COMMON_WORDS: &str = "\
    active all alpha alpine always amd64 and any api app application arm64 auto automatic aws azure backend backup \
    balanced basic bearer beta blue cache canary central changed client cluster clusterip com common config configmap console \
    controller cookie created critical custom daily data database debug default delete deleted deployment dev \
    development disable disabled dynamic east enable enabled env environment error europe expired external failed \
    false fatal file filesystem flag for forbidden from frontend full gateway gcp gcs global green grpc header high \
    hourly http https ifnotpresent in info information ingress instead integration internal invalid io is issuer json \
    jwt kubernetes latest ldap letsencrypt linux live loadbalancer local localhost log logfmt logging low main \
    management manual max medium memory metrics min missing mode monitoring monthly namespace native never nginx \
    nightly no nodeport none normal north not notice null oauth oauth2 of off oidc on only openid operator option \
    optional or passive performance persistent plain plaintext platform postgresql prefer preferred premium preprod \
    preview primary private prod production prometheus proxy public qa read readonly readwrite readwritemany \
    readwriteonce recreate rejected release replica replication require required retain rollingupdate rotated s3 saml \
    sandbox scram secondary server service shared silent slim south ssl stable stage staging standalone standard \
    static stderr stdout storage strict svc system tcp testing text the tls to trace true udp unknown unlimited \
    updated us utc utf vault verbose verify warn warning web weekly west when with worker write yaml yes";
/// Words that are everywhere too, but that serve as accounts and as their passwords.
const ACCOUNT_WORDS: &str = "\
    admin administrator airflow demo elastic elasticsearch example grafana guest jenkins kafka keycloak mariadb master \
    minio mongo mongodb mysql password postgres rabbitmq redis root secret test user username wordpress";
/// More words of Kubernetes and of configuration. Unlike the common ones, these do not reveal a password.
const TECHNICAL_WORDS: &str = "\
    access add address aes affinity after agent alert allow amd annotation anti anyway apiserver argon arm audit auth \
    authenticated authentication available backoff base batch bcrypt before binary block body bond bool boolean \
    branch bridge browser bucket build byte bytes ca cert certificate cfg cgroup change chart check claim class cloud \
    cn compact complete completed compress concurrent condition conf connect connection consumer container content \
    control cpu create cron crt csv daemon dashboard day dc deny device dir direct directory disk dns do docker does \
    domain done drop ec ed edge editor email empty end endpoint enp ens equal es etcd eth event exact execute exist \
    exists export exporter ext fail failure fast field filter first float follow forbid force format found get git gp \
    grant group gzip hard health healthy helm host hour hs html id ignore image immediate implementation import index \
    indexed info ini init input insecure int integer interval ip ipv ipvs item jar job keep key kind kube kubectl \
    kubelet label large last layer le leader least level limit line link list listen load lock long lz manager map \
    match mb md merge message metadata metal method micro minute mirror month mount ms multi name nano net network \
    new next nfs node ns number object old once open order ordered org ou out output override owner parallel parent \
    patch path pause pbkdf pem pending pid pod policy pool port post pre prefer prefix priority process profile \
    progress protocol ps pull push put query queue quota random raw ready record redirect reg regex region registry \
    reload remote remove replace replicas request resource response restart result retry role rolling root route rs \
    rsa rule run running runtime scale schedule scheduler scheme second secure security selector serve session set \
    sha shard simple single size skip slow small snappy sock socket soft source spec specific sql ssd sslv start \
    state stateful status stop store stream string success sync table tag target task team template terminating tgz \
    time timeout tlsv token toml trace traffic txt type uint unconfined unix up update upgrade upstream url use valid \
    value version view viewer vlan volume wait watch webhook week window windows xlarge xml xmn xms xmx xss year yml \
    zip zone zstd";

static TECHNICAL: LazyLock<HashSet<&str>> = LazyLock::new(|| TECHNICAL_WORDS.split(' ').collect());
static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| COMMON_WORDS.split(' ').collect());
static ACCOUNTS: LazyLock<HashSet<&str>> = LazyLock::new(|| ACCOUNT_WORDS.split(' ').collect());
static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(([0-9]{1,5}(\.[0-9]{1,3})?(ns|us|ms|s|m|h|d|w|y)){1,3}",
        r"|[0-9]{1,4} ?(second|minute|min|hour|day|week|month|year)s?",
        r"|[0-9]{1,5}(\.[0-9]{1,3})?([KMGT]i?B?|k|[kmg]b|%))$",
    ))
});
static VERSION_OR_REGION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(v?[0-9]{1,4}(\.[0-9]{1,4}){1,2}([-+][a-z0-9.]{1,12}){0,3}|v[0-9]{1,3}",
        r"|(us|eu|ap|sa|ca|me|af|asia|europe)-(north|south|central)?(east|west)?-?[0-9]-?[a-f]?",
        r"|0\.0\.0\.0|127\.0\.0\.1)$",
    ))
});

/// A duration, or an amount with its unit.
pub fn is_measure(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && MEASURE.is_match(text)
}

/// A measure, a version, a region, or a few common words. None of these is worth hiding.
pub fn is_setting(text: &str) -> bool {
    is_measure(text) || VERSION_OR_REGION.is_match(text) || is_made_of(text, |word| COMMON.contains(word))
}

/// A setting, or a word such as `postgres`. That may be a password, but hiding it everywhere would give it away.
pub fn is_everyday(text: &str) -> bool {
    is_setting(text) || is_made_of(text, |word| COMMON.contains(word) || ACCOUNTS.contains(word))
}

/// A word that follows the name of a flag in a sentence.
pub fn is_joining_word(word: &str) -> bool {
    matches!(word, "to" | "is" | "or" | "and" | "for" | "in" | "on" | "when" | "with" | "instead" | "flag" | "option")
}

pub fn is_known_word(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_listed = |word: &str| COMMON.contains(word) || TECHNICAL.contains(word);
    is_listed(&word) || word.strip_suffix('s').is_some_and(is_listed)
}

pub fn has_known_word(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic())
        .any(|word| word.len() >= 3 && (is_known_word(word) || is_everyday(word)))
}

fn is_made_of(text: &str, is_known: impl Fn(&str) -> bool) -> bool {
    const LONGEST: usize = 40;
    if text.len() > LONGEST {
        return false;
    }
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text.split(['-', '_', '.', '/']).collect();
    // More would make a passphrase.
    words.len() <= 3 && words.into_iter().all(is_known)
}

/// Digits alone, and too few to be a token.
pub fn is_small_number(text: &str) -> bool {
    (1..=7).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

/// Digits that read as an amount, a date or a time in seconds.
pub fn is_plain_number(digits: &str) -> bool {
    let is_date = matches!(digits.len(), 8 | 12 | 14) && digits.starts_with("202");
    let is_time = matches!(digits.len(), 10 | 13) && ["16", "17", "18"].iter().any(|start| digits.starts_with(start));
    is_small_number(digits) || is_round(digits) || is_date || is_time
}

/// Round in tens or in twos, as sizes are, or one short of that, as the largest values are.
pub fn is_round(digits: &str) -> bool {
    digits.parse::<u128>().is_ok_and(|number| number % 100 == 0 || number % 1024 == 0 || number % 1024 == 1023)
}

/// Lower-case words and small numbers joined by punctuation, as in a host, a path or an object's name.
pub fn is_name(text: &str) -> bool {
    let is_word = |part: &str| {
        let stem = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_lower_case = part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        let is_letters = part.len() < 20 && part.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_numbered = part.len() - stem.len() == 1 && COMMON.contains(stem);
        is_letters || is_numbered || is_lower_case && part.len() <= 4 || stem.is_empty() && part.len() <= 5
    };
    text.split(['-', '_', '.', '/', ':']).all(is_word)
}

/// Whether it has nothing in it that joins several things, as a URL or a command does.
pub fn is_one_name(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
}

/// Whether some stretch changes between digits, capitals and small letters more often than words do.
pub fn looks_random(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let starts_group = |(before, byte): (u8, u8)| {
            before.is_ascii_digit() != byte.is_ascii_digit() || before.is_ascii_lowercase() && byte.is_ascii_uppercase()
        };
        let groups = 1 + run.bytes().zip(run.bytes().skip(1)).filter(|pair| starts_group(*pair)).count();
        let has_digit = run.bytes().any(|byte| byte.is_ascii_digit());
        let longest_average = if has_digit { 5 } else { 3 };
        run.len() >= 8 && groups >= 4 && run.len() <= groups * longest_average || run.len() >= 24 && has_digit
    })
}

/// Whether it has capitals, small letters and digits.
pub fn mixes_classes(text: &str) -> bool {
    let classes = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    classes.iter().all(|is_in_class| text.as_bytes().iter().any(is_in_class))
}

/// Whether no letter or digit touches this part of a text.
pub fn is_whole_word(text: &str, part: &std::ops::Range<usize>) -> bool {
    let is_attached = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
    !part.start.checked_sub(1).is_some_and(is_attached) && !is_attached(part.end)
}

/// A reference to a secret, the start of a nested value, or a secret that is masked already.
pub fn is_placeholder(text: &str) -> bool {
    let is_variable = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    matches!(text, "" | "-" | "true" | "false" | "null" | "~" | "|" | "|-" | ">" | ">-" | "=" | "%s")
        || starts_placeholder(text)
        || text.strip_prefix('$').is_some_and(is_variable)
}

/// A whole value that Helm, Flux or the kubelet will replace.
pub fn is_template(text: &str) -> bool {
    [("{{", "}}"), ("${", "}"), ("$(", ")")].iter().any(|(start, end)| text.starts_with(start) && text.ends_with(end))
}

pub fn starts_placeholder(text: &str) -> bool {
    ["{", "[", "$(", "${", "$__", super::MASK_OPENING].iter().any(|start| text.starts_with(start))
}

/// A name from a program, such as `ImagePullBackOff`, `podIP` or `HTTP_PROXY`.
pub fn is_identifier(text: &str) -> bool {
    const ACRONYMS: [&str; 41] = [
        "HTTPS", "HTTP", "JSON", "YAML", "RBAC", "UUID", "API", "CPU", "CRD", "CSI", "DNS", "JWT", "OCI", "OOM", "PVC",
        "TCP", "TLS", "TTL", "UID", "URL", "SSL", "SSH", "SSO", "SQL", "NFS", "AWS", "GCP", "IAM", "LDAP", "SMTP",
        "OIDC", "GRPC", "FQDN", "IPC", "PID", "FS", "SE", "ID", "IP", "DB", "UI",
    ];
    const SHORT_WORDS: [&str; 13] = ["As", "At", "By", "Do", "If", "In", "Is", "No", "Of", "On", "Or", "To", "Up"];
    if text.split('_').all(|word| word.len() <= 12 && word.bytes().all(|byte| byte.is_ascii_uppercase())) {
        return true;
    }
    let is_small = |c: char| c.is_ascii_lowercase();
    let mut rest = text.trim_start_matches(is_small);
    while !rest.is_empty() {
        let after_word =
            rest.strip_prefix(|c: char| c.is_ascii_uppercase()).map(|tail| tail.trim_start_matches(is_small));
        let after_known = ACRONYMS.iter().chain(&SHORT_WORDS).find_map(|known| rest.strip_prefix(known));
        rest = match (after_word, after_known) {
            (Some(after), _) if rest.len() - after.len() >= 3 => after,
            (_, Some(after)) => after,
            _ => return false,
        };
    }
    true
}
