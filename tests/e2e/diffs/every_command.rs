//! Runs every command on the planted release, and looks for canaries in its output, the journal and the log.

use std::collections::BTreeSet;

use super::planted::*;
use crate::previews::with_renderers;
use crate::support::*;

const READS: &[&str] = &[
    "list",
    "history web",
    "diff values web --all --from 1",
    "diff manifest web --from 1 --unfold",
    "diff chart web --to 1",
    "diff desired web",
    "diff live web",
    "doctor",
    "doctor --live",
    "doctor web",
    "trace web",
    "timeline",
    "report web",
    "preview web",
    "preview web --set logLevel=debug",
    "report",
    "list --filter image:app",
    "get values web --all --revision 1",
    "get manifest web",
    "get hooks web",
    "get notes web",
    "compare web bare --all",
    "compare bare web --manifest --unfold",
    "doctor --contexts admin",
];

const PLANS: &[&str] = &[
    "reconcile web",
    "reconcile web --from-git",
    "suspend web",
    "suspend web --kustomization",
    "rollback web 1",
    "restart web",
    "fix web drift",
];

/// These read nothing from the cluster.
const OFFLINE: &[&str] = &["completions", "explain", "man", "help"];
/// The sweep of the screens covers this one.
const DASHBOARD: &str = "open";

/// The subcommands that `hrtop --help` lists, with `diff` once for each thing that it can compare.
fn all_commands() -> BTreeSet<String> {
    let hrtop = Hrtop::offline();
    let help = hrtop.run("--help").ok().stdout;
    let listing = help.split_once("Commands:\n").unwrap().1.split("\n\n").next().unwrap();
    // A description that wraps goes on with more spaces in front.
    let entries = listing.lines().filter(|line| !line.starts_with("   "));
    let mut commands: BTreeSet<String> = entries.map(command_of).collect();
    let diff_help = hrtop.run("diff -h").ok().stdout;
    let compared = diff_help.split_once("[possible values:").unwrap().1.split(']').next().unwrap();
    commands.retain(|command| !command.starts_with("diff"));
    commands.extend(compared.split(',').map(|what| format!("diff {}", what.trim())));
    commands
}

fn command_of(words: &str) -> String {
    let words: Vec<&str> = words.split_whitespace().collect();
    if words[0] == "diff" { words[..2].join(" ") } else { words[0].into() }
}

struct Sweep {
    ns: Namespace,
    /// It has helm and kubectl on its PATH.
    hrtop: Hrtop,
    format: &'static str,
    commands_run: BTreeSet<String>,
}

impl Sweep {
    fn start(format: &'static str) -> (Self, Git) {
        let ns = planted("canary-commands");
        ns.plane.pretend_flux_runs();
        let git = Git::new(&ns, planted_spec());
        plant_pod_and_events(&ns);
        ns.deploy(Helm::V3, "bare", &Chart::empty(), json!({}));
        report_failure(&ns, "HelmRelease", "web", "UpgradeFailed");
        let hrtop = logging_everything(&with_renderers(&ns.hrtop, Helm::V3));
        (Self { ns, hrtop, format, commands_run: BTreeSet::new() }, git)
    }

    #[track_caller]
    fn run(&mut self, words: &str) -> Output {
        self.commands_run.insert(command_of(words));
        let output = self.hrtop.run(&format!("{words} -n {} -o {}", self.ns.name, self.format));
        assert_no_leak(words, &output.text());
        output
    }

    fn read_everything(&mut self) {
        for words in READS {
            let output = self.run(words);
            assert!(matches!(output.code, Some(0 | 1)), "{output}");
        }
    }

    /// Shows the plan, and then carries it out.
    #[track_caller]
    fn act(&mut self, words: &str) -> Output {
        self.run(&format!("{words} --dry-run")).ok();
        self.run(&format!("{words} --yes --timeout 2s"))
    }

    fn newest_backup(&self) -> String {
        let entries = std::fs::read_dir(self.ns.hrtop.state_dir().join("backups")).unwrap().map(Result::unwrap);
        let newest = entries.max_by_key(|entry| entry.metadata().unwrap().modified().unwrap()).unwrap();
        newest.path().to_str().unwrap().into()
    }
}

fn sweep(format: &'static str) {
    let (mut sweep, git) = Sweep::start(format);
    sweep.read_everything();
    sweep.run("doctor web").says("cannot use ‹masked");
    for words in PLANS {
        sweep.run(&format!("{words} --dry-run")).ok();
    }

    // The Kustomization's error now stands between Git and the release.
    report_failure(&sweep.ns, "Kustomization", "apps", "ReconciliationFailed");
    sweep.read_everything();
    sweep.run("reconcile web --from-git --yes --timeout 1s").exits(2);
    git.sync();

    // Refusals, and a run that fails because no controller answers.
    for words in
        ["history nonesuch", "diff values web --from 9", "diff git web", "rollback web 9 --yes", "unlock web --yes"]
    {
        sweep.run(words).exits(2);
    }
    sweep.act("reconcile web").exits(2);

    sweep.act("restart web").ok();
    sweep.act("fix web drift --delete-data").ok();
    sweep.act("suspend web").ok();
    sweep.act("rollback web 1").ok();
    sweep.ns.restate("web", 4, "pending-rollback", 600);
    sweep.act("unlock web").ok();
    sweep.read_everything();
    sweep.act("resume web --skip-git");

    sweep.ns.delete("HelmRelease", "web");
    sweep.act("cleanup web --unmanaged").ok();
    sweep.act(&format!("restore {}", sweep.newest_backup())).ok();

    let files = written_files(&sweep.ns.hrtop);
    assert!(files.contains("Roll back") && files.contains("path=/api"), "the journal or the log is missing");
    assert_no_leak("the journal or the log", &files);

    let mut unswept = all_commands();
    unswept.retain(|name| !sweep.commands_run.contains(name) && !OFFLINE.contains(&name.as_str()) && name != DASHBOARD);
    assert!(unswept.is_empty(), "add these commands to the sweep: {unswept:?}");
}

#[test]
#[ignore = "needs a control plane"]
fn no_command_shows_a_secret_in_a_table() {
    sweep("table");
}

#[test]
#[ignore = "needs a control plane"]
fn no_command_shows_a_secret_in_json() {
    sweep("json");
}

#[test]
#[ignore = "needs a control plane"]
fn no_command_shows_a_secret_in_yaml() {
    sweep("yaml");
}

#[test]
#[ignore = "needs a control plane"]
fn no_command_shows_a_secret_in_markdown() {
    let (mut sweep, _git) = Sweep::start("markdown");
    for words in READS {
        let output = sweep.run(words);
        if matches!(command_of(words).as_str(), "preview" | "report") {
            assert!(matches!(output.code, Some(0 | 1)) && output.stdout.contains("web"), "{output}");
        } else {
            output.exits(2).says("only for preview and report");
        }
    }
}

#[test]
fn the_sweep_knows_of_every_format_and_finds_the_commands() {
    Hrtop::offline().run("list -o none").exits(2).says("[possible values: table, json, yaml, markdown]");
    assert!(["list", "diff live", "restore", "man"].iter().all(|name| all_commands().contains(*name)));
}
