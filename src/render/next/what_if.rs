//! What a preview supposes, and the HelmRelease that follows from it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde_json::{Value, json};

use super::file::WhatIfFile;
use super::from_git::{add_from_build, applier_of, ciphertexts_of};
use crate::cluster::Address;
use crate::flux::{HelmRelease, assign, assignments, integer_paths, merge, short_revision, unsupported_fields};
use crate::json::{FieldPath, Json};
use crate::k8s::ObjectId;
use crate::render::charts::Pull;
use crate::render::error::{Caveats, RenderError};
use crate::render::git::Ciphertexts;
use crate::render::renderer::Readers;
use crate::render::upcoming::{Fate, Upcoming};

#[derive(Clone, Default, PartialEq)]
pub struct WhatIf {
    /// A HelmRelease to use in place of the one in the cluster.
    pub file: Option<WhatIfFile>,
    /// Use what the Kustomization would apply next.
    pub from_git: bool,
    /// With `from_git`, the values that were set by hand go too. Flux itself leaves them.
    pub drops_stale_values: bool,
    /// Use what a checkout would bring about.
    pub checkout: Option<Arc<Upcoming>>,
    /// Objects as they are about to be written. The HelmRelease, its values or its source may be among them.
    pub written: Vec<Value>,
    /// These are deleted first, so that the upgrade creates them.
    pub replaced: Vec<ObjectId>,
    /// The controller is told to upgrade even if nothing has changed.
    pub is_forced: bool,
    /// Replaces `spec.values`.
    pub inline_values: Option<Value>,
    /// These are merged over the values in turn.
    pub values: Vec<Value>,
    /// Each is `PATH=VALUE`, as for helm's `--set`. They are applied last.
    pub settings: Vec<String>,
    /// A chart's folder or archive.
    pub chart: Option<PathBuf>,
    pub pull: Pull,
}

/// The HelmRelease that is previewed, with what would come with it.
pub struct Supposed {
    pub hr: HelmRelease,
    /// The ConfigMaps and Secrets of values that would be written or deleted.
    pub references: BTreeMap<Address, Option<Value>>,
    pub upcoming: Arc<Upcoming>,
    pub caveats: Caveats,
}

impl WhatIf {
    /// Whether it has `--values`, `--set` or `--chart`.
    pub fn changes_inputs(&self) -> bool {
        !self.values.is_empty() || !self.settings.is_empty() || self.chart.is_some()
    }

    /// Applies `--values` and `--set`, and returns the places where `--set` has put a whole number.
    pub fn change_values(&self, values: &mut Value) -> anyhow::Result<Vec<FieldPath>> {
        for over in &self.values {
            merge(values, over);
        }
        let mut integers = Vec::new();
        for setting in &self.settings {
            // The value is not quoted, since it may be a password.
            let Some((path, content)) = setting.split_once('=') else { bail!("write --set as PATH=VALUE") };
            let failed = |cause| anyhow!("cannot set {path}: {cause}");
            let assignments = assignments(path, content, false).map_err(failed)?;
            integers.extend(integer_paths(&assignments));
            for (path, value) in assignments {
                assign(values, &path.0, value).map_err(failed)?;
            }
        }
        Ok(integers)
    }

    /// The spec is replaced. The status stays, because it says what is deployed.
    pub async fn suppose(&self, reader: Readers<'_>, live: &HelmRelease) -> Result<Supposed, RenderError> {
        let mut caveats = Caveats::default();
        let upcoming = match &self.checkout {
            Some(upcoming) => upcoming.clone(),
            None => Arc::new(self.upcoming(reader, live, &mut caveats).await?),
        };
        let mut next_state = |id: &ObjectId| match upcoming.fates.get(id) {
            Some(Fate::Written(written)) => {
                caveats.doubts.extend(written.doubts.iter().cloned());
                Ok(Some(Some(written.object.clone())))
            }
            Some(Fate::Deleted) => Ok(Some(None)),
            Some(Fate::Unknown(why)) => Err(anyhow!(why.clone())),
            None => Ok(None),
        };
        let mut object = live.object();
        if let Some(Some(next)) = next_state(&ObjectId::at(&live.address))? {
            object.put(&["spec"], next.at("spec").clone());
        }
        let mut values = self.inline_values.clone().unwrap_or_else(|| object.at("spec.values").clone());
        if !values.is_object() {
            values = json!({});
        }
        self.change_values(&mut values)?;
        object.put(&["spec", "values"], values);
        let hr = HelmRelease::new(&live.address.resource, &object);
        let mut references = BTreeMap::new();
        for address in hr.values_from.iter().filter_map(|reference| reference.address()) {
            references.extend(next_state(&ObjectId::at(address))?.map(|next| (address.clone(), next)));
        }
        Ok(Supposed { hr, references, upcoming, caveats })
    }

    async fn upcoming(
        &self,
        reader: Readers<'_>,
        live: &HelmRelease,
        caveats: &mut Caveats,
    ) -> Result<Upcoming, RenderError> {
        if let Some(file) = &self.file {
            return file.upcoming(reader, live, caveats).await;
        }
        let mut upcoming = Upcoming::default();
        if !self.from_git {
            self.written.iter().for_each(|object| upcoming.write(object));
            return Ok(upcoming);
        }
        let kustomization = applier_of(reader, live).await?;
        let build = reader.build(&kustomization).await?;
        caveats.notes.push(format!("this preview uses the HelmRelease from commit {}", short_revision(&build.commit)));
        caveats.gaps.extend(unsupported_fields(&kustomization));
        caveats.warnings.extend(build.source_doubt.clone());
        if kustomization.flag("spec.suspend") {
            caveats
                .notes
                .push(format!("{} is suspended, so it applies nothing until it is resumed", live.applier.name()));
        }
        let mut applied_to = live.object();
        for key in live.applier.unowned.iter().filter(|_| self.drops_stale_values) {
            applied_to.take_out(&Vec::from_iter(["spec", "values"].into_iter().chain(key.path.keys())));
        }
        // The Kustomization passes over a HelmRelease that is held.
        let ciphertexts = if live.applier.opt_out.is_some() { Ciphertexts::Unknown } else { ciphertexts_of(&build) };
        add_from_build(
            &mut upcoming,
            reader,
            &HelmRelease::new(&live.address.resource, &applied_to),
            &build,
            ciphertexts,
        )
        .await?;
        Ok(upcoming)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_come_after_files_of_values() {
        let what_if = WhatIf {
            values: vec![json!({"a": {"b": 2, "c": 2}})],
            settings: vec!["a.b=3,list[0]=x".into()],
            ..WhatIf::default()
        };
        let mut values = json!({"a": {"b": 1, "d": 1}});
        what_if.change_values(&mut values).unwrap();
        assert_eq!(values, json!({"a": {"b": 3, "c": 2, "d": 1}, "list": ["x"]}));
    }
}
