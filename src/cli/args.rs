//! The commands and flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand, ValueEnum};

use crate::cluster::Selector;
use crate::config::ThemeName;
use crate::diagnose::{Code, checks};
use crate::flux::Commit;
use crate::k8s::ObjectId;
use crate::text::parse_duration;
use crate::view::Subject;

/// A dashboard for Helm releases and Flux HelmReleases: what is wrong, what changed, and how to fix it safely.
#[derive(Parser)]
#[command(name = "hrtop", version, max_term_width = 110)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub dashboard: Dashboard,
    #[command(flatten)]
    pub global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// Show only these namespaces
    #[arg(short, long, global = true, value_delimiter = ',', value_name = "NAME,...")]
    pub namespace: Vec<String>,
    /// Show all namespaces (the default)
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Show only releases with these labels
    #[arg(short = 'l', long, global = true)]
    pub selector: Option<Selector>,
    /// Show only releases that match, as with / in the dashboard: words, !word, a|b, image:TEXT, chart:NAME<VERSION,
    /// state:down, suspended
    #[arg(long, global = true, value_name = "EXPR")]
    pub filter: Option<String>,
    /// How commands print
    #[arg(short, long, global = true, default_value = "table", value_name = "FORMAT")]
    pub output: Format,
    /// Read several contexts at once: names, patterns with *, or groups from the settings
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAME,...")]
    #[arg(conflicts_with_all = ["context", "from_file", "kube_cluster", "kube_user", "server", "token"])]
    pub contexts: Vec<String>,
    /// With --contexts, how long a command waits for a cluster's first answer; 0 for no limit
    #[arg(long, global = true, default_value = "5s", value_parser = parse_duration, value_name = "DURATION")]
    pub context_timeout: Duration,
    /// Refuse every write
    #[arg(long, global = true)]
    pub readonly: bool,
    /// Do not mask secrets in diffs and documents
    #[arg(long, global = true)]
    pub show_secrets: bool,
    /// Use a built-in cluster that lives in memory
    #[arg(long, global = true, conflicts_with = "from_file")]
    pub demo: bool,
    /// Read saved `kubectl get` output instead of a cluster: a file, a folder, or - for standard input
    #[arg(long, global = true, value_name = "FILE")]
    pub from_file: Option<PathBuf>,
    /// The namespace in which Tiller (Helm 2) stored its releases
    #[arg(long, global = true, default_value = "kube-system", value_name = "NAME")]
    pub tiller_namespace: String,
    /// The settings file [default: ~/.config/hrtop/config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Append a log of requests, watches and the steps of actions to this file; HRTOP_LOG sets its level
    #[arg(long, global = true, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    #[command(flatten)]
    pub connection: ConnectionFlags,
}

// These are kubectl's flags, with kubectl's meaning.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// The kubeconfig context to use [default: $HELM_KUBECONTEXT, or else the current one]
    #[arg(long, global = true, visible_alias = "kube-context", value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig cluster to use in place of the context's
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    pub kube_cluster: Option<String>,
    /// The kubeconfig user to use in place of the context's
    #[arg(long = "user", global = true, value_name = "NAME")]
    pub kube_user: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// The name that the server's certificate must have
    #[arg(long, global = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// The authorities to check the server's certificate against
    #[arg(long, global = true, value_name = "FILE")]
    pub certificate_authority: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pub insecure_skip_tls_verify: Option<bool>,
    /// The client certificate to log in with
    #[arg(long, global = true, value_name = "FILE")]
    pub client_certificate: Option<String>,
    /// The key of the client certificate
    #[arg(long, global = true, value_name = "FILE")]
    pub client_key: Option<String>,
    /// The bearer token to log in with
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub token: Option<String>,
    /// The name for basic authentication
    #[arg(long, global = true, value_name = "NAME")]
    pub username: Option<String>,
    /// The password for basic authentication
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub password: Option<String>,
    /// Impersonate this user
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Impersonate this group too; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    pub as_group: Vec<String>,
    /// Impersonate this UID too
    #[arg(long, global = true, value_name = "UID", requires = "as_user")]
    pub as_uid: Option<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, default_value = "30s", value_parser = parse_duration, value_name = "DURATION")]
    pub request_timeout: Duration,
    /// Do not ask the server to compress its replies
    #[arg(long, global = true)]
    pub disable_compression: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Dashboard")]
pub struct Dashboard {
    /// Read a release's details only when you open it, not in the background
    #[arg(long)]
    pub no_background: bool,
    /// Show what this local clone of a Git repository would change, and again whenever a file in it is saved
    #[arg(long, value_name = "DIR")]
    pub checkout: Option<PathBuf>,
    /// With --checkout, pull a chart from any repository
    #[arg(long, requires = "checkout")]
    pub pull: bool,
    /// The colours to use
    #[arg(long)]
    pub theme: Option<ThemeName>,
    /// Draw with ASCII characters only
    #[arg(long)]
    pub ascii: bool,
    /// Do not capture the mouse, so that the terminal can select text
    #[arg(long)]
    pub no_mouse: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
    /// Only for preview and report
    Markdown,
}

#[derive(Subcommand)]
pub enum Command {
    /// Open the dashboard on one release
    Open {
        /// A release, or one of its objects such as deployment/NAME
        name: String,
        #[command(flatten)]
        dashboard: Dashboard,
    },
    /// List releases, worst first
    #[command(visible_alias = "ls")]
    List,
    /// Show a release's revisions and what each changed
    History {
        /// A release, or one of its objects such as deployment/NAME
        name: String,
    },
    /// Compare two revisions, or what is deployed with what is desired, live or in Git
    Diff(DiffArgs),
    /// Show what Flux would deploy next, and what that would do
    Preview(PreviewArgs),
    /// Compare two releases, or with --contexts a,b one release in two clusters
    Compare(CompareArgs),
    /// Print a revision's values, manifest, hooks or notes, with secrets masked
    Get(GetArgs),
    /// Say what is wrong, with the evidence and a next step
    Doctor {
        /// Check only this release, including its live objects
        name: Option<String>,
        /// Check the live objects of every release
        #[arg(long)]
        live: bool,
    },
    /// Say what a finding means and what its fix does
    Explain {
        /// A finding's code, or states, objects, incidents or filter [default: list them all]
        #[arg(hide_possible_values = true, value_parser = subject(), value_name = "CODE")]
        subject: Option<Subject>,
    },
    /// Show every stage from the source to the pods, and where a change stopped
    Trace {
        /// A release, or one of its objects such as deployment/NAME
        name: String,
    },
    /// Show what changed lately, across all releases
    Timeline {
        /// How far back to look
        #[arg(long, default_value = "1h", value_parser = parse_duration, value_name = "DURATION")]
        since: Duration,
    },
    /// Write a report in Markdown, on one release or on the whole shift
    Report {
        /// A release, or one of its objects such as deployment/NAME [default: every release]
        name: Option<String>,
        /// How far back the report on a shift looks
        #[arg(long, default_value = "12h", value_parser = parse_duration, value_name = "DURATION")]
        #[arg(conflicts_with = "name")]
        since: Duration,
    },
    #[command(flatten)]
    Act(WriteCommand),
    /// Print a completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// What to compare
    pub what: What,
    /// A release, or one of its objects such as deployment/NAME
    pub name: String,
    /// The earlier revision [default: the one before --to]
    #[arg(long, value_name = "N")]
    pub from: Option<u32>,
    /// The later revision [default: the newest]
    #[arg(long, value_name = "N")]
    pub to: Option<u32>,
    /// Compare values merged over the chart's defaults
    #[arg(short, long)]
    pub all: bool,
    /// Also show the changes that are hidden by default: chart version labels and ignored paths
    #[arg(long)]
    pub unfold: bool,
    /// Ignore this path, on top of the configured ones; may be repeated
    #[arg(long, value_name = "PATH")]
    pub ignore: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum What {
    Values,
    Manifest,
    Chart,
    Desired,
    Live,
    Git,
}

#[derive(clap::Args)]
pub struct PreviewArgs {
    /// A release, or one of its objects such as deployment/NAME
    #[arg(required_unless_present = "checkout")]
    pub name: Option<String>,
    /// Preview every release that this local clone of a Git repository would change, uncommitted edits included
    #[arg(long, value_name = "DIR", conflicts_with_all = ["file", "git"])]
    pub checkout: Option<PathBuf>,
    /// Pull a chart from any repository, and not only from one that Flux has fetched a chart from
    #[arg(long)]
    pub pull: bool,
    /// Preview with this value, written as for `helm --set`; may be repeated
    #[arg(long, value_name = "PATH=VALUE", requires = "name")]
    pub set: Vec<String>,
    /// Preview with the values in this file, merged over the release's own; may be repeated
    #[arg(long, value_name = "FILE", requires = "name")]
    pub values: Vec<PathBuf>,
    /// Preview the HelmRelease in this file
    #[arg(short, long, value_name = "FILE", conflicts_with = "git")]
    pub file: Option<PathBuf>,
    /// Preview the HelmRelease that its Kustomization would apply next from Git
    #[arg(long)]
    pub git: bool,
    /// Render this local chart, a folder or an archive
    #[arg(long, value_name = "PATH", requires = "name")]
    pub chart: Option<PathBuf>,
    /// Show chart version labels and ignored paths too
    #[arg(long)]
    pub unfold: bool,
}

#[derive(clap::Args)]
pub struct CompareArgs {
    /// The first release. With --contexts a,b it is the one in a
    pub name: String,
    /// The second release. With --contexts a,b it is the one in b [default: NAME]
    pub other: Option<String>,
    /// Compare the objects, and not the chart's version and the values
    #[arg(long)]
    pub manifest: bool,
    /// Compare values merged over the chart's defaults
    #[arg(short, long, conflicts_with = "manifest")]
    pub all: bool,
    /// Also show differences in the releases' names, in chart version labels and in ignored paths
    #[arg(long)]
    pub unfold: bool,
    /// Ignore this path, on top of the configured ones; may be repeated
    #[arg(long, value_name = "PATH")]
    pub ignore: Vec<String>,
}

#[derive(clap::Args)]
pub struct GetArgs {
    /// What to print
    pub what: Printed,
    /// A release, or one of its objects such as deployment/NAME
    pub name: String,
    /// The revision [default: the newest]
    #[arg(long, value_name = "N")]
    pub revision: Option<u32>,
    /// Print values merged over the chart's defaults
    #[arg(short, long)]
    pub all: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Printed {
    Values,
    Manifest,
    Hooks,
    Notes,
}

#[derive(Subcommand)]
pub enum WriteCommand {
    /// Ask Flux to reconcile a HelmRelease now, and wait for the result
    Reconcile {
        #[command(flatten)]
        target: Several,
        /// Upgrade even if nothing changed
        #[arg(long)]
        force: bool,
        /// Reset the failure counts, so that Flux tries again
        #[arg(long)]
        reset: bool,
        /// Fetch the chart's source first
        #[arg(long)]
        with_source: bool,
        /// First fetch the newest commit and reconcile the Kustomizations that apply the HelmRelease
        #[arg(long)]
        from_git: bool,
        #[command(flatten)]
        data: DataFlag,
    },
    /// Stop Flux from reconciling a HelmRelease
    Suspend {
        #[command(flatten)]
        target: Several,
        /// Why you are suspending it; hrtop shows this to the next person who looks
        #[arg(long, default_value = "", hide_default_value = true)]
        reason: String,
        #[command(flatten)]
        hold: HoldFlags,
        /// Suspend the Kustomization that applies it, and not the HelmRelease
        #[arg(long, conflicts_with_all = ["hold", "no_hold"])]
        kustomization: bool,
    },
    /// Let Flux reconcile a HelmRelease again, after showing what that will change
    Resume {
        /// The releases
        #[arg(required_unless_present = "commit", value_name = "NAME")]
        names: Vec<String>,
        /// Resume every release that was rolled back from this commit
        #[arg(long, value_name = "SHA", value_parser = parse_commit, conflicts_with_all = ["names", "kustomization"])]
        commit: Option<Commit>,
        #[command(flatten)]
        confirm: Confirm,
        /// Resume with the spec that is in the cluster now, without first applying it from Git
        #[arg(long)]
        skip_git: bool,
        /// Resume the Kustomization that applies it, and not the HelmRelease
        #[arg(long, conflicts_with = "skip_git")]
        kustomization: bool,
        #[command(flatten)]
        data: DataFlag,
    },
    /// Roll back to an earlier revision, suspending the HelmRelease first
    Rollback {
        /// The release
        #[arg(required_unless_present = "commit")]
        name: Option<String>,
        /// Roll back every release that this commit changed, each to what it ran before
        #[arg(long, value_name = "SHA", value_parser = parse_commit, conflicts_with = "name")]
        commit: Option<Commit>,
        #[command(flatten)]
        confirm: Confirm,
        /// The revision to go back to [default: the last one known to have worked]
        revision: Option<u32>,
        #[command(flatten)]
        deletion: DeletionFlags,
        /// Wait until the rollout is complete
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        hold: HoldFlags,
    },
    /// Replace the pods of a release's workloads, as `kubectl rollout restart` does
    Restart {
        #[command(flatten)]
        target: One,
        /// The workloads to restart, such as deployment/web [default: all its Deployments, StatefulSets and DaemonSets]
        #[arg(value_name = "KIND/NAME", value_parser = parse_workload)]
        workloads: Vec<ObjectId>,
    },
    /// Remove duplicate or orphaned Helm releases, keeping shared objects and data
    Cleanup {
        #[command(flatten)]
        target: Several,
        /// Delete only the release's Helm history, and leave its objects in the cluster
        #[arg(long)]
        records_only: bool,
        #[command(flatten)]
        deletion: DeletionFlags,
        /// Continue even if hrtop cannot show that the release is a duplicate or an orphan
        #[arg(long)]
        unmanaged: bool,
    },
    /// Mark a stuck pending or uninstalling revision as failed, so that upgrades work again
    Unlock(One),
    /// Apply the fix for a problem that `hrtop doctor` found
    Fix {
        #[command(flatten)]
        target: One,
        /// The finding's code, as `hrtop doctor` prints it
        #[arg(hide_possible_values = true, value_parser = finding_code())]
        code: Code,
        /// Let the fix, or the upgrade that follows it, delete or overwrite data
        #[arg(long)]
        delete_data: bool,
    },
    /// Undo a cleanup from its backup
    Restore {
        /// The backup file, whose path the cleanup printed
        backup: PathBuf,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(clap::Args)]
pub struct One {
    /// The release
    pub name: String,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(clap::Args)]
pub struct Several {
    /// The releases
    #[arg(required = true, value_name = "NAME")]
    pub names: Vec<String>,
    #[command(flatten)]
    pub confirm: Confirm,
}

#[derive(clap::Args)]
pub struct DeletionFlags {
    /// Do not run the chart's hooks
    #[arg(long)]
    pub no_hooks: bool,
    /// Also delete volume claims, CRDs, namespaces and whatever else holds data
    #[arg(long)]
    pub delete_data: bool,
}

#[derive(clap::Args)]
pub struct DataFlag {
    /// Go on even if Flux will then delete volume claims or other data
    #[arg(long)]
    pub delete_data: bool,
}

#[derive(clap::Args)]
pub struct HoldFlags {
    /// Also stop the Kustomization from updating this HelmRelease from Git until it is resumed. This is the default
    /// if Git would otherwise undo the suspend
    #[arg(long, conflicts_with = "no_hold")]
    pub hold: bool,
    /// Add no hold, and go on even if Git or an umbrella release will undo the suspend
    #[arg(long)]
    pub no_hold: bool,
}

#[derive(clap::Args)]
pub struct Confirm {
    /// Show the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation; a release that you name then needs -n, and its rollback needs the revision
    #[arg(short, long)]
    pub yes: bool,
    /// How long each wait may take [default: 5m, or for a rollback the HelmRelease's own timeout]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub timeout: Option<Duration>,
}

fn parse_commit(text: &str) -> Result<Commit, &'static str> {
    Commit::of(text.trim()).ok_or("give at least the first seven digits of the commit's hash")
}

/// Takes the spellings that kubectl does. The plan finds the namespace in the release's manifest.
fn parse_workload(text: &str) -> Result<ObjectId, &'static str> {
    const EXPECTED: &str = "write deployment/NAME, statefulset/NAME or daemonset/NAME";
    let (kind, name) = text.split_once('/').ok_or(EXPECTED)?;
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => "Deployment",
        "statefulset" | "statefulsets" | "sts" => "StatefulSet",
        "daemonset" | "daemonsets" | "ds" => "DaemonSet",
        _ => return Err(EXPECTED),
    };
    Ok(ObjectId { group: "apps".into(), kind: kind.into(), name: name.into(), namespace: String::new() })
}

/// A shell's completion shows the explanations.
fn finding_code() -> impl TypedValueParser<Value = Code> {
    let explained =
        |code: &Code| PossibleValue::new(code.name).help(format!("{} {}.", code.meaning, code.fix.unwrap_or("No fix")));
    PossibleValuesParser::new(checks::ALL.iter().map(explained))
        .try_map(|name| checks::named(&name).ok_or("no such code"))
}

fn subject() -> impl TypedValueParser<Value = Subject> {
    PossibleValuesParser::new(Subject::all().map(|subject| PossibleValue::new(subject.name()).help(subject.summary())))
        .try_map(|name| Subject::all().find(|subject| subject.name() == name).ok_or("no such code"))
}
