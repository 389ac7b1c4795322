//! `hrtop compare`.

use anyhow::{Context as _, bail, ensure};

use super::app::App;
use super::args::{CompareArgs, Global};
use super::diff::print_diff;
use super::output::CommandOutcome;
use crate::query::{self, Naming, ReleaseParts};
use crate::session::{ClusterId, Depth, Purpose, ReleaseRef};

pub async fn run(global: &Global, args: &CompareArgs) -> anyhow::Result<CommandOutcome> {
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
