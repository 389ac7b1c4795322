//! `hrtop get`.

use anyhow::ensure;

use super::app::App;
use super::args::{GetArgs, Global, Printed};
use super::output::CommandOutcome;
use crate::query::{self, Naming, Part};
use crate::session::{Depth, Purpose};
use crate::view;

pub async fn run(global: &Global, args: &GetArgs) -> anyhow::Result<CommandOutcome> {
    ensure!(!args.all || args.what == Printed::Values, "--all applies to `get values` only");
    let (part, field) = match args.what {
        Printed::Values if args.all => (Part::AllValues, "values"),
        Printed::Values => (Part::Values, "values"),
        Printed::Manifest => (Part::Objects, "manifest"),
        Printed::Hooks => (Part::Hooks, "hooks"),
        Printed::Notes => (Part::Notes, "notes"),
    };
    let app = App::start(global, Purpose::Lookup, Depth::Nothing).await?;
    let id = app.find(&args.name, Naming::Reading).await?;
    let document = app.document_redactor.redact(query::document(&app.workspace, &id, part, args.revision).await?);
    let data = || view::json::document(&id, field, &document);
    app.format.print(&[], data, || view::document_page(&document).lines)?;
    Ok(CommandOutcome::Fine)
}
