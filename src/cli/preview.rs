//! `hrtop preview` and `hrtop diff git`, the two commands that run other programs.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context as _, bail, ensure};

use super::args::{DiffArgs, Format, Global, PreviewArgs};
use super::invocation::Invocation;
use super::output::{CommandOutcome, Spinner, print, print_lines};
use crate::app::ShownCheckout;
use crate::diff::Diff;
use crate::query::{CheckoutRequest, CheckoutScope, Effort, Named, Naming, Preview, Weight};
use crate::redact::Redacted;
use crate::render::{Pull, WhatIf, WhatIfFile};
use crate::session::{Depth, ReleaseRef, Scope};
use crate::store::ReleaseId;
use crate::text::{Line, read_text};
use crate::view::diff::{DiffLayout, Fold};
use crate::view::{self};
use crate::yaml;

const MOST_BYTES: usize = 16 << 20;

pub async fn run(global: &Global, args: &PreviewArgs) -> anyhow::Result<CommandOutcome> {
    let what_if = what_if(args)?;
    let text = args.file.as_deref().map(|path| read(path).with_context(|| unusable(path))).transpose()?;
    let call = Invocation::start(global, Scope::Everything, Depth::Nothing).await?;
    if let Some(folder) = &args.checkout {
        return checkout(&call, args, folder, what_if).await;
    }
    let name = args.name.as_deref().unwrap_or_default();
    let found = call.find(name, Naming::Reading).await;
    let spinner = Spinner::new("rendering");
    let preview = match (args.file.as_deref().zip(text), found) {
        (Some((path, text)), found) => of_file(&call, name, found, (path, &text), what_if, &spinner).await?,
        (None, found) => call.documents.preview(&found?, &what_if, Effort::Thorough).await?,
    };
    drop(spinner);
    match call.format {
        Format::Table => print_lines(preview_lines(view::preview_page(&preview).lines, &preview, args.unfold))?,
        Format::Markdown => print(&view::release_markdown(&preview))?,
        Format::Json | Format::Yaml => {
            call.format.print(&preview.diff.blind_spots, || view::preview_json(&preview, args.unfold), Vec::new)?
        }
    }
    Ok(match preview.failure {
        Some(_) => CommandOutcome::Failed,
        None if preview.has_effect() => CommandOutcome::Found,
        None => CommandOutcome::Fine,
    })
}

async fn checkout(
    call: &Invocation,
    args: &PreviewArgs,
    folder: &Path,
    what_if: WhatIf,
) -> anyhow::Result<CommandOutcome> {
    ensure!(call.filter.is_empty(), "--filter does not narrow the preview of a checkout; use -n, -l or a name");
    call.settle().await?;
    let named = match &args.name {
        Some(name) => Some(named(call, name, &call.find(name, Naming::Reading).await)?),
        None => None,
    };
    let request = CheckoutRequest {
        folder: folder.into(),
        scope: CheckoutScope { selection: call.selection.clone(), named },
        what_if,
    };
    let spinner = Spinner::new("reading the checkout");
    let checkout = call.documents.preview_checkout(&request, &|progress| spinner.say(progress)).await?;
    drop(spinner);
    match call.format {
        Format::Table => {
            let details = view::release_previews(&checkout).flat_map(|(above, preview)| {
                [vec![Line::default()], preview_lines(above, &preview, args.unfold)].concat()
            });
            print_lines(view::checkout_page(&checkout).lines.into_iter().chain(details))?;
        }
        Format::Markdown => print(&view::checkout_markdown(&checkout))?,
        Format::Json | Format::Yaml => {
            call.format.print(&[], || view::checkout_json(&checkout, args.unfold), Vec::new)?
        }
    }
    let ShownCheckout { summary, releases } = checkout;
    let loses_data = summary.consequences.iter().any(|consequence| consequence.weight == Weight::Loss);
    Ok(if !summary.failures.is_empty() || releases.iter().any(|release| release.preview.failure.is_some()) {
        CommandOutcome::Failed
    } else if !releases.is_empty() || !summary.gaps.is_empty() || loses_data {
        CommandOutcome::Found
    } else {
        CommandOutcome::Fine
    })
}

/// A name that the cluster does not know may be that of a new HelmRelease.
fn named(call: &Invocation, name: &str, found: &anyhow::Result<ReleaseRef>) -> anyhow::Result<Named> {
    let list = call.app.list();
    match found {
        Ok(ReleaseRef { release: ReleaseId::Managed(key), .. }) => Ok(Named::Known(key.clone())),
        Err(error) if !list.is_loaded || list.selected(&call.selection).any(|row| row.id.name() == name) => {
            bail!("{error:#}")
        }
        Ok(_) | Err(_) => Ok(Named::New(bare(name).into())),
    }
}

fn bare(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

async fn of_file(
    call: &Invocation,
    name: &str,
    found: anyhow::Result<ReleaseRef>,
    (path, text): (&Path, &str),
    mut what_if: WhatIf,
    spinner: &Spinner,
) -> anyhow::Result<Redacted<Preview>> {
    if let Some(folder) = path.canonicalize().ok().filter(|path| path.is_file()).as_deref().and_then(Path::parent) {
        let scope = CheckoutScope { selection: call.selection.clone(), named: Some(named(call, name, &found)?) };
        let request = CheckoutRequest { folder: folder.into(), scope, what_if: what_if.clone() };
        if let Some(preview) =
            call.documents.preview_in_checkout(&request, path, &|progress| spinner.say(progress)).await?
        {
            return Ok(preview);
        }
    }
    let file = WhatIfFile::parse(text, bare(name)).with_context(|| unusable(path))?;
    let namespace = new_namespace(call, name, &file);
    what_if.file = Some(file);
    match (found, namespace) {
        (Err(_), Some(namespace)) => call.documents.preview_of_new(&namespace, name, &what_if).await,
        (found, _) => call.documents.preview(&found?, &what_if, Effort::Thorough).await,
    }
}

/// The namespace of a HelmRelease that is only in the file so far.
fn new_namespace(call: &Invocation, name: &str, file: &WhatIfFile) -> Option<String> {
    let namespace = match call.selection.namespaces.as_slice() {
        [only] => only,
        _ => file.namespace()?,
    };
    let list = call.app.list();
    let exists = list.rows.iter().any(|row| row.id.namespace() == namespace && row.id.name() == name);
    (file.name() == name && list.is_loaded && !exists).then(|| namespace.to_owned())
}

fn what_if(args: &PreviewArgs) -> anyhow::Result<WhatIf> {
    let mut what_if = WhatIf {
        from_git: args.git,
        settings: args.set.clone(),
        chart: args.chart.clone(),
        pull: Pull::allowing_any(args.pull),
        ..WhatIf::default()
    };
    for path in &args.values {
        let text = read(path).with_context(|| unusable(path))?;
        for document in yaml::split(&text) {
            what_if.values.push(yaml::parse_map(document.text).with_context(|| unusable(path))?);
        }
    }
    // A mistake in --set should not wait for the cluster.
    what_if.change_values(&mut serde_json::json!({}))?;
    Ok(what_if)
}

fn unusable(path: &Path) -> String {
    format!("cannot use {}", path.display())
}

fn preview_lines(above: Vec<Line>, preview: &Redacted<Preview>, unfolds: bool) -> Vec<Line> {
    lines(above, view::has_manifest(preview).then(|| preview.part(|preview| preview.diff.clone())), unfolds)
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
        print_lines(lines(view::git_page(&comparison).lines, Some(diff), args.unfold))?;
    } else {
        call.format.print(&[], || view::git_json(&comparison, args.unfold), Vec::new)?;
    }
    Ok(if comparison.diff.has_differences() { CommandOutcome::Found } else { CommandOutcome::Fine })
}

fn lines(mut lines: Vec<Line>, diff: Option<Redacted<Diff>>, unfolds: bool) -> Vec<Line> {
    if let Some(diff) = diff {
        let opened: HashSet<Fold> = unfolds.then_some(Fold::Noise).into_iter().collect();
        lines.push(Line::default());
        lines.extend(DiffLayout::new(diff).unified(&opened));
    }
    lines
}
