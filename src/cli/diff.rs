//! `hrtop diff`.

use std::collections::HashSet;

use anyhow::ensure;

use super::app::App;
use super::args::{DiffArgs, Format, Global, What};
use super::output::{CommandOutcome, print_lines};
use crate::query::{self, Aspect, Comparison, Naming};
use crate::session::{Depth, Purpose, ReleaseRef};
use crate::view;
use crate::view::diff::{DiffLayout, Fold};

pub async fn run(global: &Global, args: &DiffArgs) -> anyhow::Result<CommandOutcome> {
    let names_revisions = args.from.is_some() || args.to.is_some();
    ensure!(
        !names_revisions || !matches!(args.what, What::Desired | What::Live),
        "--from and --to do not apply here: this compares with what is deployed"
    );
    ensure!(!args.all || args.what == What::Values, "--all applies to `diff values` only");
    // What is desired depends on the controller's version and on what the source resolved.
    let purpose = if args.what == What::Desired { Purpose::Diagnose } else { Purpose::Lookup };
    let app = App::start(global, purpose, Depth::Nothing).await?;
    let id = app.find(&args.name, Naming::Reading).await?;
    let loaded = query::compare(&app.workspace, &comparison(&id, args)).await?;
    let diff = app.document_redactor.redact(loaded.ignoring(&args.ignore));
    let outcome = if diff.has_differences() { CommandOutcome::Found } else { CommandOutcome::Fine };
    if app.format == Format::Table {
        let opened: HashSet<Fold> = args.unfold.then_some(Fold::Noise).into_iter().collect();
        // These lines already say what could not be read.
        print_lines(DiffLayout::new(diff).unified(&opened))?;
    } else {
        app.format.print(&diff.blind_spots, || view::json::diff(&diff, args.unfold), Vec::new)?;
    }
    Ok(outcome)
}

fn comparison(id: &ReleaseRef, args: &DiffArgs) -> Comparison {
    let aspect = match args.what {
        What::Desired => return Comparison::desired(id),
        What::Live => return Comparison::live(id),
        What::Values if args.all => Aspect::AllValues,
        What::Values => Aspect::Values,
        What::Manifest => Aspect::Manifest,
        What::Chart => Aspect::Chart,
    };
    Comparison::revisions(id, aspect, args.from, args.to)
}
