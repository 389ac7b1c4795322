//! The clusters that people really have: old, locked down, flaky, or only a dump.

mod access;
mod certificates;
mod commands;
mod connections;
mod dashboard;
mod files;
mod generations;
mod limits;
mod logins;
mod outages;
mod records;
mod saved;
mod strain;
mod tiller;
mod tunnel;

use crate::support::*;

/// The row that `list -o json` has for this `ref`.
#[track_caller]
fn row<'a>(list: &'a Value, reference: &str) -> &'a Value {
    let found = items(&list["releases"]).iter().find(|row| row["ref"] == reference);
    found.unwrap_or_else(|| panic!("no {reference} in {list:#}"))
}

/// One field of each element.
fn column(list: &Value, field: &str) -> Value {
    items(list).iter().map(|element| element[field].clone()).collect()
}

/// The `ref` of each row, sorted.
fn refs(list: &Value) -> Vec<&str> {
    let mut refs: Vec<_> = items(&list["releases"]).iter().map(|row| text(&row["ref"])).collect();
    refs.sort();
    refs
}

fn is_blind_to(answer: &Value, what: &str) -> bool {
    items(&answer["blindSpots"]).iter().any(|spot| text(&spot["what"]).contains(what))
}

/// Each change of a diff as `[path, before, after]`.
fn changes(diff: Output) -> Value {
    let diff = diff.exits(1).json();
    items(&diff["changes"]).iter().map(|change| json!([change["path"], change["before"], change["after"]])).collect()
}

/// Two revisions, with two replicas and then three.
fn deploy_twice(ns: &Namespace, helm: Helm, release: &str) {
    for replicas in [2, 3] {
        ns.deploy(helm, release, &Chart::app(), json!({"replicas": replicas}));
    }
}

/// Writes a file in the person's home, which is also the working directory.
fn save(hrtop: &Hrtop, name: &str, content: impl AsRef<[u8]>) {
    let path = hrtop.home().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Runs a shell script in which `$0` is the binary, with the environment that `hrtop` gives it.
fn in_shell(hrtop: &Hrtop, script: &str) -> std::process::Command {
    let plain = hrtop.command("");
    let mut shell = std::process::Command::new("bash");
    shell.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(hrtop.home()).args(["-c", script]).arg(plain.get_program());
    shell
}

#[track_caller]
fn run_in_shell(hrtop: &Hrtop, script: &str) -> Output {
    Process::spawn(&mut in_shell(hrtop, script)).wait()
}

/// The dashboard, wide enough for its whole header.
fn dashboard(hrtop: &Hrtop, flags: &str) -> Terminal {
    hrtop.terminal(flags, 160, 40)
}

#[track_caller]
fn wait_for_header(terminal: &Terminal, parts: &[&str]) {
    let shows_all = |screen: &str| parts.iter().all(|part| screen.lines().next().unwrap_or_default().contains(part));
    terminal.wait_until(&format!("{parts:?} in the header"), shows_all);
}

/// Deployed releases of one revision each.
fn store(ns: &Namespace, releases: &[&str]) {
    for release in releases {
        ns.plane.create(&saved::record(&saved::body(&ns.name, release, 1)));
    }
}
