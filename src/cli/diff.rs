//! `hrtop diff`.

use std::collections::HashSet;

use anyhow::ensure;

use super::app::App;
use super::args::{DiffArgs, Format, Global, What};
use super::output::{CommandOutcome, print_lines};
use super::preview;
use crate::diff::Diff;
use crate::query::{self, Aspect, Comparison, Naming};
use crate::redact::Redacted;
use crate::session::{Depth, Purpose, ReleaseRef};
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

pub fn print_diff(app: &App, diff: Redacted<Diff>, unfolds: bool) -> anyhow::Result<CommandOutcome> {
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
