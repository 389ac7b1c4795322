//! `hrtop diff` and `hrtop compare`.

use std::collections::HashSet;

use anyhow::{Context as _, bail, ensure};

use super::app::App;
use super::args::{CompareArgs, DiffArgs, Format, Global, What};
use super::output::{CommandOutcome, print_lines};
use super::preview;
use crate::diff::Diff;
use crate::query::{self, Aspect, Comparison, Naming, ReleaseParts};
use crate::redact::Redacted;
use crate::session::{ClusterId, Depth, Purpose, ReleaseRef};
use crate::view;
use crate::view::diff::{DiffLayout, Fold};

pub async fn run(global: &Global, args: &DiffArgs) -> anyhow::Result<CommandOutcome> {
    let names_revisions = args.from.is_some() || args.to.is_some();
    ensure!(
        !names_revisions || !matches!(args.what, What::Desired | What::Live | What::Git),
        "--from and --to do not apply here: this compares with what is deployed"
    );
    ensure!(!args.all || args.what == What::Values, "--all applies to `diff values` only");
    let between = |id: &ReleaseRef, aspect| Comparison::revisions(id, aspect, args.from, args.to);
    match args.what {
        What::Git => preview::diff_git(global, args).await,
        What::Desired => compare(global, args, Comparison::desired).await,
        What::Live => compare(global, args, Comparison::live).await,
        What::Values if args.all => compare(global, args, |id| between(id, Aspect::AllValues)).await,
        What::Values => compare(global, args, |id| between(id, Aspect::Values)).await,
        What::Manifest => compare(global, args, |id| between(id, Aspect::Manifest)).await,
        What::Chart => compare(global, args, |id| between(id, Aspect::Chart)).await,
    }
}

async fn compare(
    global: &Global,
    args: &DiffArgs,
    comparison: impl Fn(&ReleaseRef) -> Comparison,
) -> anyhow::Result<CommandOutcome> {
    // What is desired depends on the controller's version and on what the source resolved.
    let purpose = if args.what == What::Desired { Purpose::Diagnose } else { Purpose::Lookup };
    let app = App::start(global, purpose, Depth::Nothing).await?;
    let id = app.find(&args.name, Naming::Reading).await?;
    let loaded = query::compare(&app.workspace, &comparison(&id)).await?;
    print_diff(&app, app.document_redactor.redact(loaded.ignoring(&args.ignore)), args.unfold)
}

fn print_diff(app: &App, diff: Redacted<Diff>, unfolds: bool) -> anyhow::Result<CommandOutcome> {
    let outcome = if diff.has_differences() { CommandOutcome::Found } else { CommandOutcome::Fine };
    if app.format == Format::Table {
        let opened: HashSet<Fold> = unfolds.then_some(Fold::Noise).into_iter().collect();
        // These lines already say what could not be read.
        print_lines(DiffLayout::new(diff).unified(&opened))?;
    } else {
        app.format.print(&diff.blind_spots, || view::json::diff(&diff, unfolds), Vec::new)?;
    }
    Ok(outcome)
}

pub async fn compare_releases(global: &Global, args: &CompareArgs) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Lookup, Depth::Nothing).await?;
    let clusters = app.workspace.clusters();
    let (here, there) = match clusters.as_slice() {
        [only] if args.other.is_some() => (only, only),
        [first, second] => (first, second),
        [_] => bail!("name a second release, or two clusters with --contexts a,b"),
        all => bail!("a comparison has two sides, and --contexts names {} clusters", all.len()),
    };
    app.settle().await?;
    let first = find_in(&app, here, &args.name).await?;
    let second = find_in(&app, there, args.other.as_ref().unwrap_or(&args.name)).await?;
    ensure!(first != second, "both names mean {first}; `hrtop diff` compares the revisions of one release");
    let parts = if args.manifest {
        ReleaseParts::Manifest
    } else if args.all {
        ReleaseParts::AllValues
    } else {
        ReleaseParts::Values
    };
    let diff = query::compare_releases(&app.workspace, &first, &second, parts).await?;
    print_diff(&app, app.document_redactor.redact(diff.ignoring(&args.ignore)), args.unfold)
}

async fn find_in(app: &App, cluster: &ClusterId, name: &str) -> anyhow::Result<ReleaseRef> {
    // A cluster that cannot be read must not look like one that lacks the release.
    app.workspace.ensure_open(cluster)?;
    let narrowed = app.workspace.only(|other| other == cluster);
    let found = query::resolve(&narrowed, &app.selection, name, Naming::Reading).await;
    if cluster.is_among_several() { found.with_context(|| format!("in context {}", cluster.name())) } else { found }
}
