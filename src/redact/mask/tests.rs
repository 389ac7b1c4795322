use base64::prelude::*;
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::json::{FieldPath, plain};
use crate::redact::restore::restore;
use crate::secrets::{ClearPaths, Doubt, Suspects, corpus};
use crate::text::pattern;

const CANARY: &str = "c4nary-\"Zx81/+q";

fn mask_of(parts: impl IntoIterator<Item = Secrets>) -> Mask {
    Mask::new(&parts.into_iter().collect(), Arc::default())
}

fn knowing(document: &Value) -> Mask {
    mask_of([Secrets::in_document(document, &Rules::default())])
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
fn an_everyday_password_is_masked_only_where_it_stands() {
    let values = json!({"password": "admin", "user": "admin", "pin": {"token": 1234}});
    let masked = knowing(&values).value(&values);
    assert_eq!((&masked["password"], &masked["user"]), (&json!(token("admin")), &json!("admin")));
    assert!(masked["pin"]["token"].as_str().unwrap().starts_with("‹masked"));
}

#[test]
fn values_from_a_secret_are_masked_under_any_key() {
    let mask = mask_of([Secrets::from_secret(&json!({"db": {"login": "abc"}}))]);
    assert_eq!(
        mask.value(&json!({"db": {"login": "abc"}, "x": "abc", "y": "abcd"})),
        json!({"db": {"login": token("abc")}, "x": token("abc"), "y": "abcd"})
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
    let expected = json!({
        "checksum/db": token("3fa19c0e"),
        "secret-hash": token("3fa19c0e"),
        "gitHash": "3fa19c0e",
        "checksum": "sha256",
    });
    assert_eq!(Mask::default().value(&annotations), expected);
}

#[test]
fn a_name_that_a_secret_repeats_stays_readable() {
    let secret = json!({"kind": "Secret", "stringData": {"database": "checkout", "login": "checkout"}});
    assert_ne!(knowing(&secret).text("Deployment/checkout-api"), "Deployment/checkout-api");
    let mask = mask_of([Secrets::public(["checkout-api"]), Secrets::in_document(&secret, &Rules::default())]);
    assert_eq!(mask.text("Deployment/checkout-api"), "Deployment/checkout-api");
}

#[test]
fn a_key_is_a_credential_under_its_kind_and_a_name_beside_a_secrets_name() {
    let values = json!({
        "license": {"key": "a"}, "credentials": {"key": "a"}, "hashSalt": "a",
        "args": ["--db-password", "a", "--token", "-v"],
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
    let expected = json!({
        "password": CANARY,
        "copy": CANARY,
        "pin": {"token": 12},
        "url": "db://u:hunter@new/x",
        "secret": "typed",
    });
    assert_eq!(restore(&mask, &original, &edited), Ok(expected));

    edited["password"] = edited["password"].as_str().unwrap().replace("masked", "maske").into();
    assert!(restore(&mask, &original, &edited).is_err());
}

#[test]
fn the_corpus_of_secrets_is_hidden() {
    let mut leaks = Vec::new();
    for secret in [corpus::SECRET, "9f3a7c1e5b2d8a46", "OTTERharbourx1Zq9"] {
        for document in corpus::to_hide(secret) {
            let masked = Mask::default().value(&document).to_string();
            if masked.contains(&secret[..7]) || masked.contains(&secret[9..]) {
                leaks.push(masked);
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn the_corpus_of_secrets_is_hidden_where_a_template_copies_it() {
    let mut leaks = Vec::new();
    for document in corpus::to_hide(corpus::SECRET) {
        let values = json!({"setting": document});
        let mask = knowing(&values);
        for copy in [values.to_string(), format!("{values:#}")] {
            let masked = mask.string(&copy);
            if masked.contains(corpus::SECRET) {
                leaks.push(masked);
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn masking_a_text_again_changes_nothing() {
    let mut changed = Vec::new();
    for document in corpus::to_hide(corpus::SECRET) {
        let mask = knowing(&document);
        let once = mask.string(&plain(&document));
        let twice = mask.string(&once);
        if once != twice {
            changed.push(format!("{once} became {twice}"));
        }
    }
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

#[test]
fn the_corpus_of_settings_stays_readable() {
    let documents = corpus::to_show();
    let masked = documents.iter().map(|document| knowing(document).value(document).to_string());
    let alarms: Vec<String> = masked.filter(|masked| masked.contains("‹masked")).collect();
    assert!(alarms.is_empty(), "{}", alarms.join("\n"));
}

#[test]
fn a_common_word_in_a_secret_stays_readable_elsewhere() {
    let secret = json!({"kind": "Secret", "stringData": {"key": "production", "password": "postgres"}});
    let values = json!({"host": "api3.production.example.com", "image": "example.com/postgres:17"});
    let mask = mask_of([Secrets::of_revision(&values, &Value::Null, &[&secret], &Rules::default())]);
    assert_eq!(mask.value(&values), values);
    assert_eq!(mask.value(&secret)["stringData"], json!({"key": token("production"), "password": token("postgres")}));
}

#[test]
fn the_users_rules_add_keys_and_shapes() {
    let rules = Rules { keys: vec![pattern("(?i)^pin$")], values: vec![pattern("acme_([0-9]+)")] };
    let mask = Mask::new(&Secrets::default(), Arc::new(rules));
    let values = json!({"PIN": "1h", "args": ["--pin", "4711"], "note": "pin=4711 for acme_12"});
    let note = format!("pin={} for acme_{}", token("4711"), token("12"));
    assert_eq!(mask.value(&values), json!({"PIN": token("1h"), "args": ["--pin", token("4711")], "note": note}));
}

#[test]
fn a_secret_that_does_not_parse_shows_only_its_keys() {
    let document = "kind: Secret\ndata:\n  door: [otter\n  stray\n";
    let expected = format!("kind: Secret\ndata:\n  door: {}\n{}\n", token("[otter"), token("  stray"));
    assert_eq!(Mask::default().unparsed(document), expected);
    assert_eq!(Mask::revealing().unparsed(document), document);
}

#[test]
fn thousands_of_secrets_that_begin_alike_are_each_hidden() {
    let secrets: Vec<String> = (0..5000).map(|number| format!("password-{number:06}-Zq9x")).collect();
    let objects = secrets.iter().map(|secret| json!({"kind": "Secret", "stringData": {"door": secret}}));
    let mask = mask_of(objects.map(|object| Secrets::in_document(&object, &Rules::default())));
    let tokens: Vec<String> = secrets.iter().map(|secret| token(secret)).collect();
    assert!(mask.string(&secrets.join(" and ")) == tokens.join(" and "));
}

#[test]
fn a_values_document_in_a_secret_is_not_cut_into_pieces() {
    let mask = mask_of([Secrets::from_secret(&r#"{"replicas":3,"tag":"1.250.0"}"#.into())]);
    assert_eq!(mask.text("pulling web:1.250.0"), "pulling web:1.250.0");
}

#[test]
fn what_a_chart_puts_into_a_secret_is_hidden_in_the_values_unless_it_is_a_setting() {
    let settings = json!({"env": "production", "port": 5432, "wait": "30s", "host": "db.example.com", "tag": "1.2.3"});
    let values = json!({"door": "k9", "code": 4711, "room": "Zq9x!", "hook": "T0/Zq9x+long", "settings": settings});
    let file = "room: Zq9x!\nurl: https://chat/T0/Zq9x+long\nto: db.example.com:5432 production 30s 1.2.3";
    let secret =
        json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode("k9")}, "stringData": {"b": "4711", "c": file}});
    let mask = mask_of([Secrets::of_revision(&values, &Value::Null, &[&secret], &Rules::default())]);
    let expected = json!({
        "door": token("k9"), "code": token("4711\0"), "room": token("Zq9x!"), "hook": token("T0/Zq9x+long"),
        "settings": settings,
    });
    assert_eq!(mask.value(&values), expected);
    assert_eq!(mask.text("bad T0/Zq9x+long"), format!("bad {}", token("T0/Zq9x+long")));
}

#[test]
fn a_setting_that_a_secret_holds_stays_readable() {
    let values =
        json!({"env": "production", "replicas": 3, "port": 8080, "timeout": "1h30m15s", "tag": "main-3fa19c0"});
    let held = [Secrets::from_secret(&values), Secrets::substituted(&values)];
    assert_eq!(mask_of(held).value(&values), values);
    let accounts = json!({"login": "admin", "pin": 4711});
    let expected = json!({"login": token("admin"), "pin": token("4711\0")});
    assert_eq!(mask_of([Secrets::from_secret(&accounts)]).value(&accounts), expected);
}

#[test]
fn a_substituted_value_is_hidden_under_any_key_and_inside_any_string() {
    let mask = mask_of([Secrets::substituted(&json!({"A": "Zq9x", "B": "4711", "C": "'otter'"}))]);
    let masked = mask.value(&json!({"a": "preZq9xpost", "b": 4711, "c": "to otter@x", "d": "spotters 147110"}));
    let expected = json!({
        "a": format!("pre{}post", token("Zq9x")), "b": token("4711\0"), "c": format!("to {}@x", token("otter")),
        "d": "spotters 147110",
    });
    assert_eq!(masked, expected);
}

#[test]
fn a_piece_of_a_secret_that_an_error_quotes_is_hidden() {
    let long = "Zq9xK2mVw7Lp4Tn8".repeat(3);
    for (entry, piece, message) in [
        ("first,otter.x", "otter", "cannot set § in the values"),
        ("first,list[otter]=x", "otter", "error parsing index: strconv.Atoi: parsing \"§\": invalid syntax"),
        ("{first,otter}", "otter", "cannot set § in the values"),
        ("note: first,ox", "ox", "key \"§\" has no value"),
        ("a: 1\nlogin: *sesame-open", "sesame-open", "yaml: unknown anchor '§' referenced"),
        ("open sesame now", "open se", "cannot unmarshal !!str `§...` into map"),
        (&long, &long[..20], "value § is too long"),
        ("https://chat.example.com/x/Zq9xK2mVw7", "Zq9xK2mVw7", "no room § at https://chat.example.com/x/"),
    ] {
        let masked = mask_of([Secrets::from_secret(&entry.into())]).string(&message.replace('§', piece));
        assert_eq!(masked, message.replace('§', &token(piece)));
    }
}

#[test]
fn a_path_that_is_secret_in_one_revision_is_secret_in_all() {
    let with = |motto: &str| json!({"shop": {"motto": motto}, "env": [{"name": "A", "value": motto}], "hi": "hello"});
    let among = |motto| Secrets::among_values(Arc::new(with(motto)));
    let secret = json!({"kind": "Secret", "stringData": {"a": "Zq9xK2mVw7"}});
    for evidence in [
        vec![Secrets::at_paths([FieldPath::of_keys(["shop"])])],
        vec![Secrets::of_revision(&with("Zq9xK2mVw7"), &Value::Null, &[&secret], &Rules::default())],
        vec![Secrets::substituted(&json!({"A": "Zq9xK2mVw7"})), among("Zq9xK2mVw7")],
    ] {
        let mask = mask_of(evidence.into_iter().chain([among("otter")]));
        assert_eq!(mask.value(&with("otter")), with(&token("otter")));
        assert_eq!(mask.text("the otter"), format!("the {}", token("otter")));
    }
}

#[test]
fn copies_of_a_short_password_are_hidden_as_whole_words_in_every_spelling() {
    let entry = json!({"kind": "Secret", "stringData": {"login": "k9!q&z"}});
    for source in [json!({"password": "k9!q&z"}), entry] {
        for copy in ["k9!q&z", "k9%21q%26z", "azkhcSZ6"] {
            assert_eq!(knowing(&source).text(&format!("app:{copy} ")), format!("app:{} ", token(copy)));
        }
    }
    let mask = knowing(&json!({"password": "otter"}));
    assert_eq!(mask.text("otter spotters"), format!("{} spotters", token("otter")));
}

#[test]
fn a_credentials_key_hides_its_value_whatever_that_looks_like() {
    for secret in ["30s", "512Mi", "production", "1.2.3"] {
        for document in [
            json!({"password": secret}),
            json!({"passwords": [secret]}),
            json!({"connections": {"password": secret}}),
            json!({"args": ["--password", secret]}),
            json!({"args": [format!("--password={secret}")]}),
            json!({"env": [format!("DB_PASSWORD={secret}")]}),
            json!({"env": [{"name": "DB_PASSWORD", "value": secret}]}),
            json!(format!("run --set tokens[0]={secret}")),
            json!(format!("tokens: [{secret}]")),
            json!(format!("<password>{secret}</password>")),
        ] {
            assert!(!Mask::default().value(&document).to_string().contains(secret), "{document}");
        }
    }
}

fn suspecting(add: impl FnOnce(&mut Suspects)) -> Mask {
    let mut suspects = Suspects::default();
    add(&mut suspects);
    mask_of([suspects.into_secrets()])
}

#[test]
fn a_message_of_unknown_source_keeps_its_words_and_names() {
    for (message, value) in [
        ("Helm upgrade failed for release shop/web with chart app@1.2.3: cannot use § here", "CNRYoldZq"),
        ("execution error at (app/templates/a.yaml:1:4): can't use § here", "hunter2"),
        (
            "cannot patch \"web\" with kind Deployment: Deployment.apps \"web\" is invalid: Invalid value: \"§\"",
            "my otter",
        ),
        ("pod web-7d9f8c6b5-x2x9z: ImagePullBackOff after 5m0s: unknown anchor '§' referenced", "otter"),
        ("cannot resolve reference 'walrus/vars': {\"gvk\":\"v1\",\"name\":\"ledger\",\"login\":\"§\"}", "otter"),
        ("Secret/shop/values: wrong type: map[login:§]", "otter"),
        ("Secret/shop/db: .stringData.pin: expected string, got &value.valueUnstructured{Value:§}", "4711"),
        ("timeout waiting for: [Deployment/shop/web status: 'InProgress'] with '§'", "otter"),
        ("spec.selector: Invalid value: {\"matchLabels\":{\"tier\":\"otherwise\"}}: field is immutable '§'", "otter"),
    ] {
        let message_with = |text: &str| message.replace('§', text);
        let mask = suspecting(|suspects| suspects.add_message(&message_with(value), Doubt::AnyWord));
        assert_eq!(mask.text(&message_with(value)), message_with(&token(value)));
    }
}

#[test]
fn values_of_unknown_source_are_hidden_unless_they_are_plainly_ordinary() {
    let ordinary = json!({
        "image": {"repository": "ghcr.io/shop/web", "tag": "3fa19c0e5b-Build7"}, "to": "db.example.com:5432",
        "nodeSelector": {"pool": "blueberries", "type": "m7gd.16xlarge2"}, "limit": "512Mi", "runAsUser": 1000660001, "level": "debug",
        "a": "acme.de", "b": "acme.conf", "c": "acme.io/acme", "d": "acme:8080", "e": "Europe/Oslo", "f": "ops@acme.com",
        "g": "^/(.+)$", "h": "%Y-%m-%d", "i": "*.acme.com", "storageClass": "longhorn", "when": "DoNotSchedule", "cron": "*/5 * * * *", "args": ["--log-format=json"],
    });
    let suspect = |values: &Value, doubt| suspecting(|it| it.add_values(values, doubt, &ClearPaths::default()));
    assert_eq!(suspect(&ordinary, Doubt::AnyWord).value(&ordinary), ordinary);
    for (secret, least_doubt) in [
        ("Zq9xK2", Doubt::OddWords),
        ("a(b)Zq9xK2;c", Doubt::OddWords),
        ("swordfish", Doubt::AnyWord),
        ("correct horse battery", Doubt::AnyWord),
        ("maple.tundra.violin", Doubt::OddWords),
        ("maple/tundra@violin", Doubt::AnyWord),
        ("[Zq9xK2", Doubt::OddWords),
        ("admin:swordfish", Doubt::AnyWord),
        ("qz(Rvw)Lmx", Doubt::AnyWord),
        ("4711", Doubt::AnyWord),
    ] {
        for doubt in [Doubt::OddWords, Doubt::AnyWord] {
            let copy = format!("got {secret} here");
            let masked = suspect(&json!({"login": [secret]}), doubt).string(&copy);
            assert_eq!(masked, if doubt >= least_doubt { format!("got {} here", token(secret)) } else { copy });
        }
    }
}

#[test]
fn the_parts_of_an_entry_are_hidden_as_a_program_prints_them() {
    let url = json!({"kind": "Secret", "stringData": {"url": "postgres://shop:Wint3r%40Oslo%2324@db/shop"}});
    assert_eq!(knowing(&url).text("{db shop Wint3r@Oslo#24}"), format!("{{db shop {}}}", token("Wint3r@Oslo#24")));
    let mask = suspecting(|it| it.add_file("db.acme.de:5432:shop:reports:ahphoongaiwe\nuser = walrus\nssl = require"));
    let expected = format!("db.acme.de: walrus may not require reports/{}", token("ahphoongaiwe"));
    assert_eq!(mask.text("db.acme.de: walrus may not require reports/ahphoongaiwe"), expected);
}

#[test]
fn a_value_in_the_clear_answers_for_earlier_ones_of_its_kind() {
    for (present, earlier, is_shown) in [
        ("x7Fk2Qp9", "Zq9xK2mV", true),
        ("dublin", "frankfurt", true),
        ("dublin", "Zq9xK2mV", false),
        ("$(LOGIN)", "swordfish", false),
        ("", "swordfish", false),
        ("x7Fk2Qp9-otter", "Zq9xK2mV", false),
    ] {
        let mut clear = ClearPaths::default();
        clear.add(&json!({"a": present}), &Suspects::default(), &Secrets::substituted(&json!({"A": "otter"})));
        let mask = suspecting(|suspects| suspects.add_values(&json!({"a": earlier}), Doubt::AnyWord, &clear));
        assert_eq!(mask.text(earlier) == earlier, is_shown, "{earlier} before {present}");
    }
}

#[test]
fn a_path_with_a_suspect_in_one_revision_is_suspect_in_all() {
    let revisions = ["Zq9xK2mV", "walrus", "debug"].map(|text| json!({"name": text}));
    let mask = suspecting(|suspects| {
        revisions.iter().for_each(|values| suspects.add_values(values, Doubt::OddWords, &ClearPaths::default()));
        suspects.spread(revisions.iter());
    });
    assert_eq!(mask.text("walrus debug"), format!("{} debug", token("walrus")));
}

#[test]
fn a_number_is_hidden_as_helm_prints_it() {
    let mask = mask_of([Secrets::from_secret(&json!({"a": 58203917, "b": 5820390}))]);
    assert_eq!(mask.text("5.8203917e+07 5.82039e+06"), format!("{} {}", token("5.8203917e+07"), token("5.82039e+06")));
}

#[test]
fn a_key_of_unknown_source_is_hidden_only_if_it_looks_random() {
    let values = json!({"buildId": "debug", "enableXDS": "debug", "Zq9xK2mVw7": "debug"});
    let mask = suspecting(|suspects| suspects.add_values(&values, Doubt::AnyWord, &ClearPaths::default()));
    assert_eq!(mask.value(&values), json!({"buildId": "debug", "enableXDS": "debug", token("Zq9xK2mVw7"): "debug"}));
}

#[test]
fn a_clear_item_does_not_answer_for_a_secret_in_the_same_list() {
    let earlier = json!({"args": ["--build=x7Fk2Qp9", "--login=Zq9xK2mV"]});
    let secrets = Secrets::substituted(&json!({"LOGIN": "Lp4Tn8Vw7"}));
    for (present, doubt) in [
        (json!({"args": ["--build=x7Fk2Qp9", "--login=Lp4Tn8Vw7"]}), Doubt::OddWords),
        (json!({"args": ["--build=x7Fk2Qp9"]}), Doubt::AnyWord),
    ] {
        let mut clear = ClearPaths::default();
        clear.add(&present, &Suspects::default(), &secrets);
        let mask = suspecting(|suspects| suspects.add_values(&earlier, doubt, &clear));
        assert_eq!(mask.text("Zq9xK2mV"), token("Zq9xK2mV"), "{present}");
    }
}

#[test]
fn a_value_at_a_position_is_what_the_whole_document_has_there() {
    fn compare(mask: &Mask, document: &Value, position: &FieldPath, masked: &Value) {
        assert_eq!(&mask.value_at(document, &position.0), masked, "{position}");
        for (key, child) in masked.as_object().into_iter().flatten() {
            compare(mask, document, &position.join(Segment::Key(key.clone())), child);
        }
        for (index, item) in masked.as_array().into_iter().flatten().enumerate() {
            compare(mask, document, &position.join(Segment::Index(index)), item);
        }
    }
    for document in corpus::to_hide(corpus::SECRET) {
        let mask = knowing(&document);
        compare(&mask, &document, &FieldPath::default(), &mask.value(&document));
        assert_eq!(mask.value_at(&document, &[Segment::Key("absent".into())]), Value::Null);
    }
}

proptest! {
    #[test]
    fn no_known_secret_is_left_in_a_text(secrets in prop::collection::vec("[Xé]{8,12}", 1..6), text in "[Xé .]{0,40}") {
        let mask = mask_of([Secrets::from_secret(&json!({"list": secrets}))]);
        let masked = mask.string(&format!("{text}{}{text}", secrets.join(&text)));
        prop_assert!(!secrets.iter().any(|secret| masked.contains(secret)), "{masked}");
    }
}
