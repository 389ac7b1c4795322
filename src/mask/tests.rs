use serde_json::json;

use super::*;

const CANARY: &str = "c4nary-\"Zx81/+q";

fn knowing(document: &Value) -> Mask {
    let mut mask = Mask::default();
    mask.learn(document);
    mask
}

#[test]
fn credential_keys_are_masked_and_names_are_not() {
    let hidden = [
        "password",
        "adminPassword",
        "PGPASSWORD",
        "client_secret",
        "apiKey",
        "AWS_SECRET_ACCESS_KEY",
        "tls.key",
        "tokens",
        "secretKeyBase",
    ];
    let shown = [
        "secretName",
        "existingSecret",
        "existingSecretPasswordKey",
        "tlsSecret",
        "imagePullSecrets",
        "key",
        "topologyKey",
        "passwordFile",
        "bypass",
    ];
    for key in hidden {
        assert_eq!(Mask::default().value(&json!({key: "x"}))[key], token("x"), "{key}");
    }
    for key in shown {
        assert_eq!(Mask::default().value(&json!({key: "x"}))[key], "x", "{key}");
    }
}

#[test]
fn references_to_secrets_stay_readable() {
    let pod = json!({
        "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
        "volumes": [{"secret": {"secretName": "db", "defaultMode": 420, "items": [{"key": "a", "path": "b"}]}}],
        "automountServiceAccountToken": false,
    });
    assert_eq!(knowing(&pod).value(&pod), pod);
}

#[test]
fn a_secret_is_followed_in_every_spelling() {
    let mask = knowing(&json!({"kind": "Secret", "data": {"x": BASE64_STANDARD.encode(CANARY)}}));
    let in_url: String = form_urlencoded::byte_serialize(CANARY.as_bytes()).collect();
    let encoded = ["", "a", "ab"].map(|lead| BASE64_STANDARD.encode(format!("{lead}{CANARY} and more")));
    for spelling in encoded.into_iter().chain([CANARY.into(), in_url]) {
        assert_eq!(mask.text(&format!("got {spelling} here")), format!("got {} here", token(&spelling)));
    }
    assert!(!mask.text(&json!({"x": CANARY}).to_string()).contains("Zx81"));
}

#[test]
fn short_secrets_are_masked_only_where_they_stand() {
    let values = json!({"password": "admin", "user": "admin", "pin": {"token": 1234}});
    let masked = knowing(&values).value(&values);
    assert_eq!((&masked["password"], &masked["user"]), (&json!(token("admin")), &json!("admin")));
    assert!(masked["pin"]["token"].as_str().unwrap().starts_with("‹masked"));
}

#[test]
fn values_from_a_secret_are_masked_under_any_key() {
    let mut mask = Mask::default();
    mask.learn_all(&json!({"db": {"login": "abc"}}));
    assert_eq!(
        mask.value(&json!({"db": {"login": "abc"}, "x": "abc"})),
        json!({"db": {"login": token("abc")}, "x": "abc"})
    );
}

#[test]
fn text_is_masked_by_pattern_before_anything_is_learnt() {
    let key = "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----";
    for (before, secret, after) in [
        ("postgres://web:", "p@ss", "@db/web"),
        ("a = 1\ndb_password = ", "hunter", "\n"),
        ("{\"token\": \"", "a b", "\"}"),
        ("run --password=", "hunter", " now"),
        ("key: ", key, "\n"),
    ] {
        assert_eq!(
            Mask::default().text(&format!("{before}{secret}{after}")),
            format!("{before}{}{after}", token(secret))
        );
    }
    for harmless in
        ["cannot get secret: not found", "http://host:8080/a@b", "password: {{ .Values.password }}", "secretName: db"]
    {
        assert_eq!(Mask::default().text(harmless), harmless);
    }
}

#[test]
fn a_checksum_is_masked_and_still_shows_a_change() {
    let masked = |digit: &str| Mask::default().value(&json!({"checksum/config": digit.repeat(64)}));
    assert_eq!(masked("a"), json!({"checksum/config": token(&"a".repeat(64))}));
    assert_ne!(masked("a"), masked("b"));
}

#[test]
fn a_checksum_that_is_cut_short_is_masked_and_a_short_commit_is_not() {
    let annotations =
        json!({"checksum/db": "3fa19c0e", "secret-hash": "3fa19c0e", "gitHash": "3fa19c0e", "checksum": "sha256"});
    let expected = json!({"checksum/db": token("3fa19c0e"), "secret-hash": token("3fa19c0e"), "gitHash": "3fa19c0e", "checksum": "sha256"});
    assert_eq!(Mask::default().value(&annotations), expected);
}

#[test]
fn a_name_that_a_secret_repeats_stays_readable() {
    let mut mask = knowing(&json!({"kind": "Secret", "stringData": {"database": "checkout"}}));
    mask.exempt(["checkout-api"]);
    assert_eq!(mask.text("Deployment/checkout-api"), "Deployment/checkout-api");
}

#[test]
fn a_key_is_a_credential_under_its_kind_and_a_name_beside_a_secrets_name() {
    let values = json!({
        "license": {"key": "a"}, "credentials": {"key": "a"}, "hashSalt": "a", "args": ["--db-password", "a", "--token", "-v"],
        "auth": {"name": "db", "key": "a"},
    });
    let expected = json!({
        "license": {"key": token("a")}, "credentials": {"key": token("a")}, "hashSalt": token("a"),
        "args": ["--db-password", token("a"), "--token", "-v"], "auth": {"name": "db", "key": "a"},
    });
    assert_eq!(Mask::default().value(&values), expected);
}

#[test]
fn a_schema_and_a_placeholder_password_leave_field_names_readable() {
    let fields =
        json!({"secret": {"required": ["secretName"], "format": "date-time"}, "stringData": {"type": "object"}});
    let crd = json!({"openAPIV3Schema": {"properties": fields}});
    assert_eq!(knowing(&crd).value(&crd), crd);
    let values = json!({"password": "password"});
    assert_eq!(knowing(&values).value(&values), json!({"password": token("password")}));
}

#[test]
fn a_setting_is_masked_to_the_end_of_its_line() {
    for (before, secret, after) in
        [("a: 1\npassword: ", "two words, & more", " # why\nb: 2"), ("PASSWORD=", "a&b;c", " run it")]
    {
        let masked = Mask::default().string(&format!("{before}{secret}{after}"));
        assert_eq!(masked, format!("{before}{}{after}", token(secret)));
    }
}

#[test]
fn untouched_masks_get_their_real_values_back() {
    let original = json!({"password": CANARY, "pin": {"token": 12}, "url": "db://u:hunter@old/x", "secret": "gone"});
    let mask = knowing(&original);
    let mut edited = mask.value(&original);
    edited["url"] = edited["url"].as_str().unwrap().replace("old", "new").into();
    edited["secret"] = "typed".into();
    edited["copy"] = edited["password"].clone();
    let expected = json!({"password": CANARY, "copy": CANARY, "pin": {"token": 12}, "url": "db://u:hunter@new/x", "secret": "typed"});
    assert_eq!(restore(&mask, &original, &edited), Ok(expected));

    edited["password"] = edited["password"].as_str().unwrap().replace("masked", "maske").into();
    assert!(restore(&mask, &original, &edited).is_err());
}
