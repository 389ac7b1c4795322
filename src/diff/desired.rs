//! Compares what a HelmRelease asks for with what is deployed.

use serde_json::{Value, json};

use super::report::Diff;
use super::section::Section;
use crate::flux::{Desired, HelmRelease, NextChart, Source};
use crate::helm::{ChartRef, Record};
use crate::json::{Json, map_scalars};

/// Values pass through floats on the way to Helm, so a very large integer is stored rounded.
pub fn as_stored(values: &Value) -> Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    map_scalars(values, &|scalar| match scalar.as_f64() {
        Some(number) if number.abs() >= EXACT => Value::from(number),
        _ => scalar.clone(),
    })
}

/// `source` holds the chart. It is `None` if it was not read.
pub fn desired_diff(hr: &HelmRelease, desired: &Desired, deployed: Option<&Record>, source: Option<&Source>) -> Diff {
    let before = deployed.map_or_else(|| json!({}), |record| record.values().clone());
    let mut values = Section::of_values(&as_stored(&before), &as_stored(&desired.values));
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
    let mut sections = Vec::new();
    if let Some(chart) = deployed.map(ChartRef::of) {
        let version = match NextChart::of(hr, source, &chart) {
            NextChart::Same => chart.version.clone(),
            NextChart::Other(version) => version,
            NextChart::Unknown(why) => {
                notes.push(format!("the chart version that Flux would deploy is unknown: {why}"));
                chart.version.clone()
            }
        };
        let mut before = json!({"chart": {"name": chart.name, "version": chart.version}});
        let mut after = json!({"chart": {"name": hr.wanted_chart().unwrap_or(&chart.name), "version": version}});
        // Only a digest of the deployed setting is kept, so there is nothing more to show of it.
        for setting in &hr.changed_settings {
            before.put(&[setting], "as deployed");
            after.put(&[setting], "changed");
        }
        let section = Section::new(format!("HelmRelease/{}", hr.key.name), Some(&before), Some(&after));
        if !section.is_unchanged() {
            sections.push(section);
        }
    }
    sections.push(values);
    Diff {
        before: deployed.map_or_else(|| "nothing deployed".into(), Diff::title_of),
        after: "desired".into(),
        sections,
        notes,
        blind_spots: desired.blind_spots.clone(),
        ..Diff::default()
    }
}
