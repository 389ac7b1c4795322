//! `hrtop preview` and `hrtop diff git`, the two commands that run other programs.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Context as _;

use super::args::{DiffArgs, Format, Global, PreviewArgs};
use super::invocation::Invocation;
use super::output::{CommandOutcome, Spinner, print_lines};
use crate::diff::Diff;
use crate::query::{Effort, Naming};
use crate::redact::Redacted;
use crate::render::{WhatIf, WhatIfFile};
use crate::session::{Depth, Scope};
use crate::text::{Line, read_text};
use crate::view::diff::{DiffLayout, Fold};
use crate::view::{self, Page};
use crate::yaml;

const MOST_BYTES: usize = 16 << 20;

pub async fn run(global: &Global, args: &PreviewArgs) -> anyhow::Result<CommandOutcome> {
    let what_if = what_if(args)?;
    let call = Invocation::start(global, Scope::Everything, Depth::Nothing).await?;
    let found = call.find(&args.name, Naming::Reading).await;
    let spinner = Spinner::new("rendering");
    let preview = match (found, new_release(&call, args, &what_if)) {
        (Ok(id), _) => call.documents.preview(&id, &what_if, Effort::Thorough).await?,
        (Err(_), Some(namespace)) => call.documents.preview_of_new(&namespace, &args.name, &what_if).await?,
        (Err(error), None) => return Err(error),
    };
    drop(spinner);
    if call.format == Format::Table {
        let diff = view::has_manifest(&preview).then(|| preview.part(|preview| preview.diff.clone()));
        print_lines(lines(view::preview_page(&preview), diff, args.unfold))?;
    } else {
        call.format.print(&preview.diff.blind_spots, || view::preview_json(&preview, args.unfold), Vec::new)?;
    }
    Ok(match preview.failure {
        Some(_) => CommandOutcome::Failed,
        None if preview.diff.has_differences() => CommandOutcome::Found,
        None => CommandOutcome::Fine,
    })
}

/// The namespace of a HelmRelease that is only in the file so far.
fn new_release(call: &Invocation, args: &PreviewArgs, what_if: &WhatIf) -> Option<String> {
    let file = what_if.file.as_ref().filter(|file| file.name() == args.name)?;
    let namespace = match call.selection.namespaces.as_slice() {
        [only] => only,
        _ => file.namespace()?,
    };
    let list = call.app.list();
    let exists = list.rows.iter().any(|row| row.id.namespace() == namespace && row.id.name() == args.name);
    (list.is_loaded && !exists).then(|| namespace.to_owned())
}

fn what_if(args: &PreviewArgs) -> anyhow::Result<WhatIf> {
    let mut what_if =
        WhatIf { from_git: args.git, settings: args.set.clone(), chart: args.chart.clone(), ..WhatIf::default() };
    for path in &args.values {
        let unusable = || format!("cannot use {}", path.display());
        let text = read(path).with_context(unusable)?;
        for document in yaml::split(&text) {
            what_if.values.push(yaml::parse_map(document.text).with_context(unusable)?);
        }
    }
    if let Some(path) = &args.file {
        let name = args.name.rsplit('/').next().unwrap_or_default();
        let file = read(path).and_then(|text| WhatIfFile::parse(&text, name));
        what_if.file = Some(file.with_context(|| format!("cannot use {}", path.display()))?);
    }
    // A mistake in --set should not wait for the cluster.
    what_if.change_values(&mut serde_json::json!({}))?;
    Ok(what_if)
}

fn read(path: &Path) -> anyhow::Result<String> {
    Ok(read_text(if path == "-" { Path::new("/dev/stdin") } else { path }, MOST_BYTES)?)
}

pub async fn diff_git(global: &Global, args: &DiffArgs) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Releases, Depth::Nothing).await?;
    let id = call.find(&args.name, Naming::Reading).await?;
    let spinner = Spinner::new("building");
    let comparison = call.documents.compare_with_git(&id, &args.ignore).await?;
    drop(spinner);
    if call.format == Format::Table {
        let diff = comparison.part(|comparison| comparison.diff.clone());
        print_lines(lines(view::git_page(&comparison), Some(diff), args.unfold))?;
    } else {
        call.format.print(&[], || view::git_json(&comparison, args.unfold), Vec::new)?;
    }
    Ok(if comparison.diff.has_differences() { CommandOutcome::Found } else { CommandOutcome::Fine })
}

fn lines(page: Page, diff: Option<Redacted<Diff>>, unfolds: bool) -> Vec<Line> {
    let mut lines = page.lines;
    if let Some(diff) = diff {
        let opened: HashSet<Fold> = unfolds.then_some(Fold::Noise).into_iter().collect();
        lines.push(Line::default());
        lines.extend(DiffLayout::new(diff).unified(&opened));
    }
    lines
}
