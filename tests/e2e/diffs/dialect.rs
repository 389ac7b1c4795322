//! A differential test: hrtop's reading of a stored manifest against what each Helm sent to the API server.

use super::{NONE, changes, diff};
use crate::support::*;

const SCALARS: &str = "y Y yes Yes YES yEs on On ON oN n N no No NO off Off OFF true True TRUE tRUE false \
    nULL 0 -0 +1 0644 -010 08 0189 0o644 0O17 0x1F 0X1f -0x1F 0b101 -0b101 0B11 1_000 1__0 _1 0x 0xZ 1e3 1E3 1.0 1e+06 \
    1.10 .5 -.5 +.5 5. 12e45 1e999 1e-7 1_0.5 9007199254740991 9223372036854775807 -9223372036854775808 \
    99999999999999999999999 2024-01-02 2024-01-02T03:04:05Z 12:30:45 1.2.3 1,000 = a#b 'yes' \"1\" 日本語";

const STRUCTURES: &str = r#"
  keys: {80: a, on: b, 0644: c, 1.5: d, "no": e}
  repeated: {a: {x: 1}, a: {y: 2}}
  base: &base {a: 1, b: 1}
  other: &other {a: 2, c: 2}
  merged:
    b: 0
    <<: [*base, *other]
    c: 3
  tagged: [!!str 1, !!int "2", !!binary aGk=, !custom 3, !!float 4]
  escapes: "\e \x41 \u00e9 \t \_"
  single: 'it''s'
  folded: >
    one
    two

      three
  kept: |+
    a

  stripped: |-
    ---
    b
  plain: one
    two
  underIndentedQuote: "one
  two"
  underIndentedFlow: [one,
  two]
  tabbed:	after
  trailingComma: {a: 1, }
  last: |
    no line end"#;

#[test]
#[ignore = "needs a control plane"]
fn a_manifest_reads_as_the_objects_that_helm_sent() {
    let ns = Namespace::new("dialect");
    let api_version = ns.custom_kind(json!({"x-kubernetes-preserve-unknown-fields": true}));
    let scalars = SCALARS.split_whitespace().map(|scalar| format!("\n  {:?}: {scalar}", format!("is {scalar}")));
    let spec = scalars.collect::<String>() + STRUCTURES;
    let document = format!("apiVersion: {api_version}\nkind: Gadget\nmetadata: {{name: $NAME}}\nspec:{spec}");
    let crlf = document.replace('\n', "\r\n");
    for (release, helm, document) in
        [("three", Helm::V3, &document), ("four", Helm::V4, &document), ("crlf", Helm::V3, &crlf)]
    {
        ns.deploy(helm, release, &Chart::empty().template("gadget.yaml", document), json!({}));
        let sent = ns.get(&format!("Gadget.{api_version}"), release)["spec"].take();
        let data = diff(&ns, &format!("manifest {release} --show-secrets"));
        let read = &data["changes"][0]["after"]["spec"];
        assert!(read.is_object(), "{data}");
        let differing = sent.as_object().unwrap().iter().filter(|(key, value)| read[*key] != **value);
        let differing: Vec<_> = differing.map(|(key, value)| format!("{key}: {value}, not {}", read[key])).collect();
        assert_eq!(differing, NONE, "{release}");
        assert_eq!(read, &sent);
        assert_eq!(changes(&ns, &format!("live {release}")), NONE);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn lists_empty_documents_and_control_characters_are_ordinary() {
    let ns = Namespace::new("odd");
    let list = "apiVersion: v1\nkind: List\nitems:\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, immutable: no, data: {bell: \"\\e[2J\\a\"}}\n";
    let chart = Chart::empty().template("list.yaml", list).template("empty.yaml", "# nothing\n---\n---\n");
    ns.deploy(Helm::V3, "odd", &chart, json!({}));
    assert_eq!(changes(&ns, "manifest odd"), ["added ConfigMap/listed"]);
    assert_eq!(changes(&ns, "live odd"), NONE);
    for format in ["table", "json", "yaml"] {
        assert!(!ns.run(&format!("diff manifest odd -o {format}")).says("[2J").text().contains(['\x1b', '\x07']));
    }
}
