//! Compares what a HelmRelease asks for with what is deployed.

use serde_json::{Value, json};

use super::{Diff, Section};
use crate::flux::{Desired, HelmRelease};
use crate::helm::{ChartRef, Record};
use crate::json::map_scalars;
use crate::mask::Mask;

/// Values pass through floats on the way to Helm, so a very large integer is stored rounded.
pub fn as_stored(values: &Value) -> Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    map_scalars(values, &|scalar| {
        scalar.as_f64().filter(|number| number.abs() >= EXACT).map_or_else(|| scalar.clone(), Value::from)
    })
}

/// `resolved_version` is what the source has made of a version range, if it is known.
pub fn desired_diff(
    hr: &HelmRelease,
    desired: &Desired,
    deployed: Option<&Record>,
    resolved_version: Option<&str>,
    mask: &Mask,
) -> Diff {
    let before = deployed.map_or_else(|| json!({}), |record| record.values().clone());
    let mut values = Section::of_values(&mask.value(&as_stored(&before)), &mask.value(&as_stored(&desired.values)));
    for change in &mut values.changes {
        change.source = desired.source_of(&change.path).map(str::to_owned);
    }
    let mut notes: Vec<String> = desired
        .problems
        .iter()
        .map(|problem| format!("partial, and the controller will fail on it too: {problem}"))
        .collect();
    if deployed.is_none() {
        notes.push("nothing is installed yet, so only the values that it asks for are shown".into());
    }
    if !desired.is_complete() {
        // A key that seems to be going may be in the reference that could not be read.
        notes.push("keys shown as removed or changed may come from what could not be read".into());
    }
    let chart = deployed.map(ChartRef::of).and_then(|chart| {
        let version = hr.wanted_version(resolved_version).filter(|wanted| !chart.is_version(wanted));
        let document = |name: &str, version: &str| json!({"chart": {"name": name, "version": version}});
        let wanted = document(hr.wanted_chart().unwrap_or(&chart.name), version.unwrap_or(&chart.version));
        Some(Section::new("", Some(&document(&chart.name, &chart.version)), Some(&wanted)))
            .filter(|section| !section.is_unchanged())
    });
    Diff {
        before: deployed
            .map_or_else(|| "nothing deployed".into(), |record| format!("#{} {}", record.revision(), record.status())),
        after: "desired".into(),
        sections: chart
            .map(|chart| Section { object: format!("HelmRelease/{}", hr.key.name), ..chart })
            .into_iter()
            .chain([values])
            .collect(),
        notes,
        blind_spots: desired.blind_spots.clone(),
        ..Diff::default()
    }
}
