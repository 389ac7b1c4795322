//! What the controller does when a HelmRelease is deleted.

use serde_json::json;

use super::consequences::{add_delete_hooks, add_deletions};
use super::outcome::{Preview, ReleaseAction, Weight};
use super::run::{Previewed, effects_of};
use crate::diff::manifest_diff;
use crate::flux::HelmRelease;
use crate::helm::Record;
use crate::json::Json;
use crate::store::{Release, ReleaseReader};

pub async fn uninstall(reader: &ReleaseReader, release: &Release, hr: &HelmRelease) -> anyhow::Result<Previewed> {
    let mut preview = Preview::default();
    if hr.is_suspended() {
        preview.warnings.push(
            "its HelmRelease is deleted while it is suspended, so Flux leaves the release running as an orphan".into(),
        );
        return Ok(Previewed { preview, effects: Vec::new() });
    }
    preview.action = Some(ReleaseAction::Uninstall);
    let Some(meta) = release.newest() else {
        preview.add(Weight::Change, "its HelmRelease is deleted, and has installed nothing");
        return Ok(Previewed { preview, effects: Vec::new() });
    };
    let newest = reader.record(meta).await?;
    let nothing = Record::new(meta.clone(), json!({"namespace": newest.namespace()}), 0);
    preview.diff = manifest_diff(Some(&newest), &nothing);
    preview.diff.after = "uninstalled".into();
    preview.add(Weight::Danger, "its HelmRelease is deleted, so Flux uninstalls it");
    add_deletions(&mut preview, reader.client(), &newest, None).await;
    add_delete_hooks(&mut preview, hr.object().at("spec"), &newest);
    Ok(Previewed { preview, effects: effects_of(Some(&newest), None, &[]) })
}
