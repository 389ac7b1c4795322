//! Two more renders that say how far a preview can be trusted: of the same inputs again, and of the deployed ones.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::diff::{Diff, manifest_changes_with_hooks};
use crate::helm::{ChartRef, Record};
use crate::json::hash_of;
use crate::k8s::ObjectId;
use crate::render::{
    ChartOrigin, Fields, PostRendering, PreviewInputs, RenderJob, Renderer, Settings, from_record,
    had_hooks_post_rendered,
};
use crate::store::Release;

/// No date or hour is the same here as in UTC.
const OTHER_TIME_ZONE: &str = "Pacific/Kiritimati";

pub fn differing_fields(before: &Record, after: &Record) -> Fields {
    let changes = manifest_changes_with_hooks(before, after);
    Arc::new(changes.into_iter().map(|(id, change)| (id, change.path.to_string())).collect())
}

/// Finds the fields that a chart makes anew at each render.
pub struct SecondRender<'a> {
    renderer: &'a Renderer,
    job: &'a RenderJob,
    key: String,
}

impl<'a> SecondRender<'a> {
    /// Unless it `is_exact`, what was found with other values will do.
    pub fn new(renderer: &'a Renderer, job: &'a RenderJob, is_exact: bool) -> Self {
        let values = if is_exact { hash_of(&job.values) } else { 0 };
        Self {
            renderer,
            job,
            key: format!("anew {} {} {} {values}", job.namespace, job.release, job.chart.fingerprint),
        }
    }

    /// Renders a second time, if that has not been done before. It can run beside the first render.
    pub async fn run(&self) -> Option<Record> {
        if !self.job.chart.may_be_unstable || self.renderer.differences.get(&self.key).is_some() {
            return None;
        }
        let job = RenderJob { time_zone: OTHER_TIME_ZONE, ..self.job.clone() };
        // Only the paths that differ are kept, and they hold no secret that the first render does not have.
        let (rendered, _) = self.renderer.render(&job).await.into_unredacted();
        Some(rendered.ok()?.record)
    }

    pub fn made_anew(&self, first: &Record, second: Option<Record>) -> Fields {
        if let Some(second) = second {
            self.renderer.differences.put(&self.key, differing_fields(first, &second), 1);
        }
        self.renderer.differences.get(&self.key).unwrap_or_default()
    }
}

pub fn mark_made_anew(diff: &mut Diff, fields: &Fields) {
    let names: BTreeSet<(String, &String)> = fields.iter().map(|(id, path)| (id.to_string(), path)).collect();
    for section in &mut diff.sections {
        for change in &mut section.changes {
            let path = change.path.to_string();
            change.is_made_anew =
                names.contains(&(section.object.clone(), &path)) || follows_random_name(&section.object, &path, fields);
        }
    }
}

/// The fields in which the deployed revision, rendered again, differs from its record. An error says why it was not.
pub async fn render_deployed_again(
    renderer: &Renderer,
    release: &Release,
    inputs: &PreviewInputs,
) -> Result<Fields, String> {
    let deployed = inputs.deployed.as_ref().ok_or("nothing is deployed")?;
    let key = format!("again {} {}", deployed.meta.uid, inputs.job.chart.fingerprint);
    if let Some(fields) = renderer.differences.get(&key) {
        return Ok(fields);
    }
    if release.hr.found().is_some_and(|hr| !hr.changed_settings.is_empty()) {
        return Err("its post-renderers or common metadata have changed since".into());
    }
    let has_same_chart = inputs.job.chart.reference == ChartRef::of(deployed)
        && !matches!(inputs.chart_origin, ChartOrigin::Local | ChartOrigin::Checkout);
    let chart = if has_same_chart {
        inputs.job.chart.clone()
    } else {
        from_record(deployed).await.map_err(|error| error.to_string())?.chart
    };
    let post_rendering = match had_hooks_post_rendered(deployed) {
        Some(true) => PostRendering::Separate,
        Some(false) | None => PostRendering::NoHooks,
    };
    let job = RenderJob {
        chart,
        release: deployed.meta.key.name.clone(),
        namespace: deployed.namespace().into(),
        values: deployed.values().clone(),
        revision: deployed.revision(),
        settings: Settings { is_upgrade: deployed.revision() > 1, post_rendering, ..inputs.job.settings },
        helm_release: inputs.job.helm_release.as_ref().and(release.hr.found().map(|hr| hr.object())),
        ..inputs.job.clone()
    };
    let second = SecondRender::new(renderer, &job, true);
    let (again, _) = renderer.render(&job).await.into_unredacted();
    let again = again.map_err(|_| "it no longer renders")?.record;
    let mut fields = differing_fields(deployed, &again);
    if !fields.is_empty() {
        let anew = second.made_anew(&again, second.run().await);
        fields = Arc::new(without_made_anew(&fields, &anew));
    }
    renderer.differences.put(&key, fields.clone(), 1);
    Ok(fields)
}

/// An object with a random name is recognised by its name without the last part. A hook pairs up with its other self,
/// so its fields differ. Any other such object comes or goes whole.
fn follows_random_name(object: &str, path: &str, anew: &Fields) -> bool {
    let namesakes = anew.iter().filter(|(id, _)| name_stem(&id.to_string()) == name_stem(object));
    let paths: Vec<&str> = namesakes.map(|(_, path)| path.as_str()).collect();
    let has_random_name = paths.contains(&"") || paths.contains(&"metadata.name");
    has_random_name && (path.is_empty() || paths.contains(&path))
}

/// Such as `Pod/web-test` for `Pod/web-test-x7k2p`.
pub fn name_stem(object: &str) -> &str {
    object.rsplit_once(['-', '.', '/']).map_or(object, |(stem, _)| stem)
}

pub fn without_made_anew(fields: &Fields, anew: &Fields) -> BTreeSet<(ObjectId, String)> {
    let mut left: BTreeSet<_> = fields.difference(anew).cloned().collect();
    left.retain(|(id, path)| !follows_random_name(&id.to_string(), path, anew));
    left
}
