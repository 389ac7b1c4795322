//! A read that fails is never taken for one that found nothing.

use super::git::in_git;
use super::*;

/// The user of this stage, with every such request refused.
fn refused(stage: &Stage, status: u16, part_of_path: String) -> (Hrtop, Proxy) {
    let proxy = Proxy::new(&stage.ns.plane);
    proxy.fail_all(Fault::Status(status), move |call| call.path().contains(&part_of_path));
    (stage.hrtop.through(&proxy), proxy)
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_is_not_called_plain_while_helm_releases_cannot_be_listed() {
    let stage = Stage::new("unlisted", Helm::V4, &Chart::app());
    let ns = &stage.ns;
    ns.deploy(Helm::V4, "by-hand", &Chart::app(), json!({}));
    for status in [403, 500] {
        let (person, _proxy) = refused(&stage, status, "/helmreleases".into());
        let run = |words: &str| person.run(&format!("{words} -n {}", ns.name));
        for words in ["diff desired web", "diff git web", "preview web", "preview web --git", "suspend web --dry-run"] {
            let said = run(words).exits(2).says("HelmReleases").text();
            assert!(!said.contains("plain Helm") && !said.contains("no HelmRelease manages"), "{words}: {said}");
        }
        run("preview by-hand --set replicas=7").exits(1).says("lacks Flux's labels");
        run("preview by-hand").exits(1).says("incomplete");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_file_is_not_previewed_without_the_variables_and_documents_that_it_needs() {
    let stage = in_git("unread-variables");
    let ns = &stage.ns;
    let hr = ns.get("HelmRelease", "web");
    let values = json!({"kind": "ConfigMap", "metadata": {"name": "more"}, "data": {"values.yaml": "note: ${here}"}});
    let mut with_variable = json!({"kind": "HelmRelease", "metadata": {"name": "web"}, "spec": hr["spec"]});
    let mut with_document = with_variable.clone();
    with_variable["spec"]["values"]["note"] = json!("${here}");
    with_document["spec"]["valuesFrom"] = json!([{"kind": "ConfigMap", "name": "more", "optional": true}]);
    for (text, unread) in [
        (with_variable.to_string(), format!("{}/kustomizations/apps", ns.name)),
        (format!("{with_document}\n---\n{values}\n"), format!("{}/secrets/vars", ns.name)),
    ] {
        let (person, _proxy) = refused(&stage, 403, unread);
        std::fs::write(person.home().join("web.yaml"), text).unwrap();
        person.run(&format!("preview web -f web.yaml -n {}", ns.name)).exits(2).says("are not known");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_hand_over_names_the_diffs_and_the_journal_that_it_could_not_read() {
    let stage = Stage::new("unread-report", Helm::V4, &Chart::app());
    let ns = &stage.ns;
    ns.deploy(Helm::V4, "twice", &Chart::app(), json!({}));
    ns.deploy(Helm::V4, "twice", &Chart::app(), json!({"replicas": 7}));
    let (person, _proxy) = refused(&stage, 403, "sh.helm.release.v1.twice.v1".into());
    std::fs::create_dir_all(person.state_dir().join("journal.jsonl")).unwrap();
    let run = |words: &str| person.run(&format!("{words} -n {}", ns.name)).ok().says("the journal");
    run("report twice").says("Values since the last good revision");
    run("report");
    run("timeline");
    run("resume web --dry-run");
}
