//! `--from-file`, and the settings file, however they were saved.

use super::saved::*;
use super::*;

fn objects() -> Vec<Value> {
    let mut first = body("shop", "web", 1);
    first["info"]["status"] = json!("superseded");
    vec![ready_helm_release("shop", "web", json!({"replicas": 2})), record(&first), record(&body("shop", "web", 2))]
}

fn yaml(value: &Value) -> String {
    serde_yaml::to_string(value).unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn doctor_on(objects: &[Value]) -> Value {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(objects).to_string());
    hrtop.run("doctor --live --from-file dump.json -o json").json()
}

#[track_caller]
fn assert_reads_web(hrtop: &Hrtop, file: &str) {
    let list = hrtop.run(&format!("list --from-file {file} -o json")).ok().json();
    let web = row(&list, "hr/web");
    assert_eq!((&web["revision"], &web["conditions"][0]["message"]), (&json!(2), &json!("déjà vu")), "{file}");
    let diff = hrtop.run(&format!("diff values web --from-file {file} -o json"));
    assert_eq!(changes(diff), json!([["replicas", 1, 2]]), "{file}");
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved() {
    let (hrtop, objects) = (Hrtop::offline(), objects());
    let (as_yaml, as_json) = (yaml(&list_of(&objects)), format!("{:#}\n", list_of(&objects)));
    let stream: Vec<String> = objects.iter().map(yaml).collect();
    let forms: [(&str, Vec<u8>); 13] = [
        ("list.yaml", as_yaml.clone().into()),
        ("list.json", as_json.clone().into()),
        ("stream.yaml", stream.join("---\n").into()),
        ("lines.json", objects.iter().map(|object| format!("{object}\n")).collect::<String>().into()),
        ("list.yaml.gz", gzip(&as_yaml)),
        ("notepad.yaml", format!("\u{feff}{}", as_yaml.replace('\n', "\r\n")).into()),
        ("powershell.yaml", utf16(&as_yaml)),
        ("powershell.json.gz", gzip(utf16(&as_json))),
        ("appended-lists.yaml", (yaml(&list_of(&objects[..1])) + &yaml(&list_of(&objects[1..]))).into()),
        ("appended-objects.yaml", stream.concat().into()),
        ("ticket.md", format!("```yaml\n$ kubectl get hr,secrets -o yaml\n{as_yaml}```\n").into()),
        ("with-stderr.json", format!("Warning: v2beta2 HelmRelease is deprecated\n{as_json}").into()),
        ("array.json", json!(objects).to_string().into()),
    ];
    for (name, content) in forms {
        save(&hrtop, name, content);
        assert_reads_web(&hrtop, name);
    }
}

#[test]
fn a_folder_and_standard_input_are_dumps_too() {
    let (hrtop, objects) = (Hrtop::offline(), objects());
    save(&hrtop, "bundle/releases.YML", yaml(&objects[0]));
    save(&hrtop, "bundle/shop/secrets.json.gz", gzip(list_of(&objects[1..]).to_string()));
    save(&hrtop, "bundle/notes.txt", "paged at: 3: 15");
    assert_reads_web(&hrtop, "bundle");

    save(&hrtop, "dump.yaml", yaml(&list_of(&objects)));
    let list = run_in_shell(&hrtop, "cat dump.yaml | $0 list --from-file - -o json").ok().json();
    assert_eq!(refs(&list), ["hr/web"]);
}

#[test]
fn a_dump_is_read_only() {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(&objects()).to_string());
    for action in ["suspend web", "rollback web 1"] {
        hrtop.run(&format!("{action} -n shop --yes --from-file dump.json")).exits(2).says("read-only");
    }
}

#[test]
fn now_is_the_newest_time_in_the_file() {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(&objects()).to_string());
    hrtop.run("list --from-file dump.json").ok().says(" 5m");
}

#[test]
fn a_kind_that_is_absent_is_a_blind_spot_and_not_a_finding() {
    let mut needy = objects();
    needy[0]["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "settings"}]);
    let answer = doctor_on(&needy);
    assert_eq!(answer["findings"], json!([]));
    for what in ["managedFields", "ConfigMap/settings", "HelmRepository"] {
        assert!(is_blind_to(&answer, what), "{what}: {answer:#}");
    }

    let answer = doctor_on(&needy[..1]);
    assert!(answer["findings"] == json!([]) && is_blind_to(&answer, "Helm records"), "{answer:#}");

    let answer = doctor_on(&[record(&made_by_flux(body("shop", "web", 1), ("shop", "web")))]);
    assert!(answer["findings"] == json!([]) && is_blind_to(&answer, "HelmReleases"), "{answer:#}");
}

#[test]
fn all_that_a_dump_lacks_is_said_on_one_line() {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", objects()[0].to_string());
    let answer = hrtop.run("doctor --from-file dump.json").says("Helm records").says("managedFields");
    assert_eq!(answer.text().matches("cannot read").count(), 1, "{answer}");
}

#[test]
fn a_dump_of_one_namespace_says_nothing_of_the_others() {
    let mut objects = objects();
    objects[0]["spec"]["dependsOn"] = json!([{"namespace": "data", "name": "postgres"}]);
    objects
        .push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"}}));
    objects.push(record(&made_by_flux(body("shop", "cart", 1), ("flux-system", "cart"))));
    assert_eq!(doctor_on(&objects)["findings"], json!([]));

    objects.push(record(&made_by_flux(body("shop", "gone", 1), ("shop", "gone"))));
    assert_eq!(column(&doctor_on(&objects)["findings"], "code"), json!(["orphaned-release"]));
}

#[test]
fn a_file_that_cannot_be_read_gets_its_name_line_and_cause() {
    let hrtop = Hrtop::offline();
    let zipped = gzip(list_of(&objects()).to_string());
    let cases: [(&str, &[u8], &str); 13] = [
        ("cut.yaml", b"apiVersion: v1\nitems:\n- kind: Secret\n  metadata:\n    labels: {}\n", "no metadata.name"),
        ("quote.yaml", b"kind: A\n---\nkind: B\ndata: {password: hunter2 ]\n", "line 4"),
        ("appended.yaml", b"kind: A\nkind: B\ndata: {password: hunter2 ]\n", "line 3"),
        ("cut.json", b"{\n  \"password\": \"hunter2\",\n  \"items\": [", "line 3"),
        ("cut.gz", &zipped[..zipped.len() / 2], "gzip"),
        ("empty.yaml", b"", "no Kubernetes objects"),
        ("table.txt", b"NAME  AGE  READY\nweb   3d   True\n", "-o yaml"),
        ("describe.txt", b"Name:  web\nLabels:  <none>\nAnnotations:  a: b\n", "kubectl describe"),
        ("status.yaml", b"status:\n  conditions: []\n", "the status of an object"),
        ("kind.yaml", b"apiVersion: helm.fluxcd.io/v1\nkind: Helmrelease\nmetadata: {name: web}\n", "misspelled"),
        ("knid.yaml", b"apiVersion: v1\nknid: Secret\nmetadata: {name: web}\n", "without a `kind`"),
        ("latin.yaml", b"kind: Pod\nmetadata: {name: d\xe9j\xe0}\n", "not UTF-8"),
        ("pod.yaml", b"apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n", "no HelmReleases or Helm records"),
    ];
    for (name, content, cause) in cases {
        save(&hrtop, name, content);
        let refusal = hrtop.run(&format!("list --from-file {name}")).exits(2).says(name).says(cause);
        assert!(!refusal.text().contains("hunter2"), "{refusal}");
    }
    hrtop.run("list --from-file absent.yaml").exits(2).says("absent.yaml").says("no such file");
}

#[test]
fn the_settings_file_is_read_however_it_was_saved() {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(&objects()).to_string());
    let settings = "# café\nmask:\n  keys:\n    - replicas\n";
    for content in [settings.into(), format!("\u{feff}{}", settings.replace('\n', "\r\n")).into(), utf16(settings)] {
        save(&hrtop, "config/hrtop/config.yaml", content);
        hrtop.run("diff values web --from-file dump.json").exits(1).says("masked");
    }
    save(&hrtop, "config/hrtop/config.yaml", utf16("ascii: true\ntheme: drak\n"));
    hrtop.run("list --from-file dump.json").exits(2).says("config.yaml").says("line 2").says("drak");
}

#[test]
#[ignore = "needs a control plane"]
fn what_kubectl_saves_lists_as_the_cluster_does() {
    let ns = Namespace::new("dump");
    deploy_twice(&ns, Helm::V4, "web");
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.deploy(Helm::V3ConfigMaps, "plain", &Chart::app(), json!({}));
    ns.workloads_ready();
    let live = ns.run("list -o json").ok().json();
    for format in ["yaml", "json"] {
        let kinds = "helmreleases.helm.toolkit.fluxcd.io,secrets,configmaps,deployments,services";
        let reader = Hrtop::offline();
        save(&reader, "dump", ns.kubectl(&["get", kinds, "-o", format]).ok().stdout);
        let mut saved = reader.run("list --from-file dump -o json").ok().json();
        for row in saved["releases"].as_array_mut().unwrap() {
            // A file's rows have its name for a context.
            assert_eq!(row["context"], "dump");
            row["context"] = json!("admin");
        }
        assert_eq!(saved["releases"], live["releases"]);
        assert_eq!(reader.run("doctor --live --from-file dump -o json").ok().json()["findings"], json!([]));
    }
}
