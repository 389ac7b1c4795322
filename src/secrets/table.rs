//! The table of shapes by which a secret is recognised in text. Each has an example in `corpus.txt`.

use TextShape::{Always, NoName, NoSetting, Random};

/// One shape. The secret is the first unnamed group that matched. If there is a group named `key`, the match counts
/// only when that key marks the value as a credential.
pub struct Shape {
    /// The pattern is neither compiled nor tried unless the text holds one of these, in any case.
    pub hints: &'static [&'static str],
    /// `VALUE` stands for a quoted string or a bare word, and `ARGS` for other arguments of the same command.
    pub pattern: &'static str,
    pub condition: TextShape,
    /// Whether it also applies across the items of a list, such as a container's `args`.
    pub is_command: bool,
}

/// What the matched text must be like.
#[derive(Clone, Copy)]
pub enum TextShape {
    Always,
    /// Not a measure, a version or a common word.
    NoSetting,
    /// Nor the name of a host, an account or an object.
    NoName,
    Random,
}

pub const VALUE: &str = r#"(?:\\"([^"\\\n]+)\\"|"([^"\n]+)"|'([^'\n]+)'|([^\s"'`;|&<=:\\-][^\s"'`;|&<\\]*))"#;
pub const ARGS: &str = r"(?: [^\n;|&]*?)??";

/// One of these is in every key that names a credential.
pub const CREDENTIAL_HINTS: &[&str] =
    &["pass", "pw", "psk", "secret", "token", "key", "cred", "auth", "dsn", "salt", "connection"];

const fn text(hints: &'static [&'static str], pattern: &'static str, condition: TextShape) -> Shape {
    Shape { hints, pattern, condition, is_command: false }
}

const fn command(hints: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { hints, pattern, condition: Always, is_command: true }
}

#[rustfmt::skip]
pub const SHAPES: &[Shape] = &[
    // URLs and connection strings. A password may hold a slash, but digits before one are a port.
    text(&["@"], r#"://[^\s/:@"']*:([^\s/"']+)@"#, Always),
    text(&["@"], r#"://[^\s/:@"']*:((?:[0-9]*[^\s0-9/"'@,][^\s/"'@]*)?/[^\s"'@,]*)@"#, Always),
    text(&["@"], r#"://([^\s/:@"']+)(?::|:x-oauth-basic)?@"#, NoName),
    text(&["@tcp(", "@unix("], r#"[0-9A-Za-z_]:([^\s:"']+)@(?:tcp|unix)\("#, Always),
    text(&["jdbc:oracle"], r#"jdbc:oracle:[a-z]+:[^\s/@]+/([^\s@]+)@"#, Always),
    text(&["sig=", "signature=", "key=", "code=", "auth="],
        r#"[?&](?i:sig|[a-z-]*signature|key|code|auth)=([^\s&"']+)"#, NoName),
    // Webhooks, whose address is the credential.
    text(&["hooks.slack.com/"], r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{16,})", Always),
    text(&["hook", "hc-ping.com/"],
        r"(?:/(?:web)?hooks?(?:b2)?|hc-ping\.com)/([A-Za-z0-9_@/-]+)", Random),
    text(&["/bot"], r"/bot([0-9]{6,}:[A-Za-z0-9_-]{16,})", Always),
    // Headers.
    text(&["bearer "], r"Bearer ([A-Za-z0-9._~+/=-]{16,})", Always),
    text(&["bearer ", "basic "], r"\b(?:[Bb]earer|Basic) ([A-Za-z0-9._~+/=-]+)", Random),
    text(&["authorization"],
        r#"(?i:authorization)[\\"' :=,]+(?i:basic|bearer|token|apikey|negotiate) +([^\s"'\\,;]+)"#, NoSetting),
    text(&["cookie:"], r#"\b(?i:cookie): *([A-Za-z0-9_.-]+=[^\n"']+)"#, Always),
    text(&["_header"], r"_header +(?<key>[A-Za-z-]+) +VALUE", Random),
    // Command lines.
    command(CREDENTIAL_HINTS, r#"(?:^|[\s"'])--?(?<key>[A-Za-z][A-Za-z0-9_.-]*)(?:[ \t]|\\\n)+VALUE"#),
    command(&["curl"],
        r#"\bcurl\b(?:.|\\\n)*?\s(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =])["']?[^\s:"'/]*:([^\s"']+)"#),
    command(&["mysql", "mariadb"], r"\b(?:mysql|mariadb)[a-z-]*ARGS -pVALUE"),
    command(&["-cli"], r"\b(?:redis|valkey|keydb)-cliARGS -a +VALUE"),
    command(&["sshpass"], r"\bsshpass +-p *VALUE"),
    command(&["login", "mongo"], r"\b(?:login|mongo(?:sh|dump|restore|export|import)?)ARGS -p +VALUE"),
    command(&["ldap"], r"\bldap[a-z]+ARGS -w +VALUE"),
    command(&["sqlcmd", "mosquitto_"], r"\b(?:sqlcmd|mosquitto_[ps]ub)ARGS -P +VALUE"),
    command(&["htpasswd"], r"\bhtpasswd +-[a-zA-Z]*(?:nb|bn|nB?b|Bbn)[a-zA-Z]* +[^\s-]\S* +VALUE"),
    command(&["htpasswd"], r"\bhtpasswd +-[a-mo-zA-Z]*b[a-mo-zA-Z]* +[^\s-]\S* +\S+ +VALUE"),
    command(&["pass:"], r"-pass(?:in|out|word)? +pass:VALUE"),
    command(&["rabbitmqctl"], r"\brabbitmqctl +(?:add_user|change_password) +\S+ +VALUE"),
    command(&["alias set"], r"\bmc alias set +\S+ +\S+ +\S+ +VALUE"),
    text(&["-stdin"], r"\becho +(?:-n +)?VALUE *\|[^\n|]*--password-stdin", Always),
    // Configuration files. `key = value` and `key: value` are read by `assignments`, and nesting by `embedded`.
    text(CREDENTIAL_HINTS, r"(?m)^[ \t]*(?<key>[A-Za-z][A-Za-z0-9_.-]*)[ \t]+VALUE;?[ \t\r]*(?:#.*)?$", NoSetting),
    text(&["login "], r"\blogin +\S+\s+password +VALUE", NoSetting),
    text(&["stats auth", "insecure-password"], r"(?:stats auth +[^\s:]+:|insecure-password +)VALUE", Always),
    text(&["password", "identified"],
        r#"\b(?i:password|identified(?: with [a-z0-9_]+)? by)[ (]+\\?'([^'\\\n]+)"#, Always),
    text(&["password "], r"\b(?i:password) (?:is |to )?VALUE", Random),
    text(&["</"], concat!(
        r"<(?<key>[A-Za-z][A-Za-z0-9_.:-]*)(?: [^<>]*)?>\s*(?:<!\[CDATA\[)?",
        r"([^<>\s\]]+(?: [^<>\s\]]+)*)[\]>\s]*</"), Always),
    text(&["value"], concat!(
        r#"\b(?:name|key)[\\"']*\s*[:=>][\s\\"']*(?<key>[A-Za-z][A-Za-z0-9_.-]*)(?:</name>)?[\s\\"',<]+"#,
        r#"value[\\"']*\s*[:=>][ \t]*VALUE"#), Always),
    text(&["define(", "setproperty(", "setenv("],
        r#"(?i:define|setproperty|setenv)\( *["'](?<key>[A-Za-z0-9_.-]+)["'] *, *VALUE"#, Always),
    text(&["auth"], r#"(?:"auth\\?" *:|\b_auth *=) *VALUE"#, Random),
    // Keys, hashes and tokens that say what they are.
    text(&["private key"], r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))", Always),
    text(&["eyJ"], r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,})", Always),
    text(&["$2", "$apr1$", "$5$", "$6$", "$argon2"],
        r"(\$(?:2[abxy]|apr1|5|6|argon2(?:id|i|d))\$[A-Za-z0-9./$=,+]{16,})", Always),
    text(&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "npm_", "hf_", "dop_v1_", "glsa_", "glc_", "shpat_"],
        r"\b((?:gh[pousr]|github_pat|dckr_pat|npm|hf|dop_v1|glsa|glc|shpat)_[A-Za-z0-9_=-]{12,})", NoName),
    text(&["k_live_", "k_test_", "whsec_"], r"\b((?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{12,})", Always),
    text(&["glpat-", "glrt-", "gldt-", "glptt-", "xox", "xapp-", "pypi-", "tskey-", "nrak-", "gocspx-", "age-secret-"],
        r"\b((?:gl(?:pat|rt|dt|ptt)|xox[a-z]|xapp|pypi|tskey|NRAK|GOCSPX|AGE-SECRET-KEY)-[A-Za-z0-9_.-]{12,})", NoName),
    text(&["sk-"], r"\b(sk-[A-Za-z0-9_-]{20,})", NoName),
    text(&["akia", "asia", "aiza"], r"\b(A[KS]IA[A-Z0-9]{16}\b|AIza[A-Za-z0-9_-]{30,})", Always),
    text(&["hvs.", "hvb.", "sg.", "ya29.", "dp.st."], r"\b((?:hv[sb]|SG|ya29|dp\.st)\.[A-Za-z0-9_.-]{20,})", NoName),
    // Helm's parser quotes the piece of a `targetPath` value that follows a comma.
    text(&["has no value"], r#"\bkey (?:map )?\\?"(.+?)\\?" has no value"#, Always),
];
