//! `hrtop diff` and `hrtop compare`.

use std::collections::HashSet;

use anyhow::{Context as _, bail, ensure};

use super::args::{CompareArgs, DiffArgs, Format, Global, What};
use super::invocation::Invocation;
use super::output::{CommandOutcome, print_lines};
use super::preview;
use crate::diff::Diff;
use crate::query::{Aspect, Comparison, Naming};
use crate::redact::Redacted;
use crate::session::{ClusterId, Depth, ReleaseRef, Scope};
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
    let scope = if args.what == What::Desired { Scope::Everything } else { Scope::Releases };
    let call = Invocation::start(global, scope, Depth::Nothing).await?;
    let id = call.find(&args.name, Naming::Reading).await?;
    print_diff(&call, call.documents.compare(&comparison(&id), &args.ignore).await?, args.unfold)
}

fn print_diff(call: &Invocation, diff: Redacted<Diff>, unfolds: bool) -> anyhow::Result<CommandOutcome> {
    let outcome = if diff.has_differences() { CommandOutcome::Found } else { CommandOutcome::Fine };
    if call.format == Format::Table {
        let opened: HashSet<Fold> = unfolds.then_some(Fold::Noise).into_iter().collect();
        // These lines already say what could not be read.
        print_lines(DiffLayout::new(diff).unified(&opened))?;
    } else {
        call.format.print(&diff.blind_spots, || view::json::diff(&diff, unfolds), Vec::new)?;
    }
    Ok(outcome)
}

pub async fn compare_releases(global: &Global, args: &CompareArgs) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Releases, Depth::Nothing).await?;
    let clusters = call.clusters().ids();
    let (here, there) = match clusters.as_slice() {
        [only] if args.other.is_some() => (only, only),
        [first, second] => (first, second),
        [_] => bail!("name a second release, or two clusters with --contexts a,b"),
        all => bail!("a comparison has two sides, and --contexts names {} clusters", all.len()),
    };
    call.settle().await?;
    let first = find_in(&call, here, &args.name).await?;
    let second = find_in(&call, there, args.other.as_ref().unwrap_or(&args.name)).await?;
    ensure!(first != second, "both names mean {first}; `hrtop diff` compares the revisions of one release");
    let aspect = if args.manifest {
        Aspect::Manifest
    } else if args.all {
        Aspect::AllValues
    } else {
        Aspect::Values
    };
    print_diff(&call, call.documents.compare_releases([&first, &second], aspect, &args.ignore).await?, args.unfold)
}

async fn find_in(call: &Invocation, cluster: &ClusterId, name: &str) -> anyhow::Result<ReleaseRef> {
    // A cluster that cannot be read must not look like one that lacks the release.
    call.clusters().ensure_open(cluster)?;
    let narrowed = call.app.only(|other| other == cluster);
    let found = narrowed.resolve(&call.selection, name, Naming::Reading).await;
    if cluster.is_among_several() { found.with_context(|| format!("in context {}", cluster.name())) } else { found }
}
