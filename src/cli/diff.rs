//! `hrtop diff`.

use std::collections::HashSet;

use anyhow::bail;
use serde_json::{Value, json};

use super::Outcome;
use super::args::{Diff, Format, Global, What};
use super::connect::App;
use crate::diff::{Change, Fold, Section};
use crate::engine::{Comparison, Depth, Naming, Purpose};
use crate::json::Json;

pub async fn run(global: &Global, args: &Diff) -> anyhow::Result<Outcome> {
    let comparison = match args.what {
        What::Desired | What::Live if args.from.or(args.to).is_some() => {
            bail!("--from and --to do not apply here: this compares with what is deployed")
        }
        What::Values if args.all => Comparison::AllValues,
        _ if args.all => bail!("--all applies to `diff values` only"),
        What::Values => Comparison::Values,
        What::Manifest => Comparison::Manifest,
        What::Chart => Comparison::Chart,
        What::Desired => Comparison::Desired,
        What::Live => Comparison::Live,
    };
    // What is desired depends on the controller's version and on what the source resolved.
    let app = App::start(
        global,
        if comparison == Comparison::Desired { Purpose::Diagnose } else { Purpose::Lookup },
        Depth::Nothing,
    )
    .await?;
    let row = app.find(&args.name, Naming::Reading).await?;
    let mut diff = app.session.compare(&row, comparison, args.from, args.to, app.reveal).await?;
    diff.ignore(&args.ignore);
    let listed = |is_folded: bool| {
        diff.changes()
            .filter(|(_, change)| (change.noise.is_some() && !args.unfold) == is_folded)
            .map(change_data)
            .collect::<Value>()
    };
    let notes = diff
        .sections
        .iter()
        .flat_map(|section| section.notes.iter().map(|note| format!("{} {note}", section.title()).trim().to_owned()));
    let notes: Vec<String> = diff.notes.iter().cloned().chain(notes).collect();
    let data = || json!({"from": diff.before, "to": diff.after, "changes": listed(false), "folded": listed(true), "notes": notes});
    let opened: HashSet<Fold> = args.unfold.then_some(Fold::Noise).into_iter().collect();
    // The lines already say what is partial.
    app.format
        .print(if app.format == Format::Table { &[] } else { &diff.blind_spots }, data, || diff.unified(&opened))?;
    Ok(if diff.has_differences() { Outcome::Found } else { Outcome::Fine })
}

fn change_data((section, change): (&Section, &Change)) -> Value {
    let mut data = json!({"path": change.path, "kind": change.kind, "before": change.before, "after": change.after});
    let optional = [
        ("object", json!(Some(&section.object).filter(|object| !object.is_empty()))),
        ("namespace", json!(Some(&section.namespace).filter(|namespace| !namespace.is_empty()))),
        ("hook", json!(section.is_hook.then_some(true))),
        ("restartsPods", json!(change.restarts_pods.then_some(true))),
        ("source", json!(change.source)),
        ("manager", json!(change.owner.as_ref().map(|owner| &owner.manager))),
        ("time", json!(change.owner.as_ref().and_then(|owner| owner.time))),
    ];
    optional.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| data.put(&[key], value));
    data
}
