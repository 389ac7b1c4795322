//! A file that holds a HelmRelease, and what the cluster would have if that were applied.

use std::sync::Arc;

use anyhow::{Context as _, bail, ensure};
use serde_json::Value;

use super::from_git::{add_from_build, applier_of};
use crate::cluster::Resource;
use crate::flux::HelmRelease;
use crate::helm::Object;
use crate::helm::merge::prepared;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::error::{Caveats, RenderError};
use crate::render::git::{Ciphertexts, GitBuild, SourceLayout, Variables, fill_encrypted};
use crate::render::renderer::Readers;
use crate::render::upcoming::{Fate, Upcoming, Written};
use crate::text::some_of;
use crate::yaml;

const INSTEAD: &str = "Save it in a clone of the repository and run `hrtop preview --checkout DIR`, \
                       or give only its values with --values";

#[derive(Clone, PartialEq)]
pub struct WhatIfFile {
    helm_release: Value,
    others: Vec<Value>,
}

impl WhatIfFile {
    /// Picks the HelmRelease of this name, or else the only one.
    pub fn parse(text: &str, name: &str) -> anyhow::Result<Self> {
        let mut documents = Vec::new();
        for document in yaml::split(text) {
            let parsed = yaml::parse(document.text);
            let parsed = parsed.with_context(|| format!("in the document at line {}", document.lines_before + 1))?;
            documents.extend(if parsed.kind() == "List" { parsed.items("items").to_vec() } else { vec![parsed] });
        }
        let (mut helm_releases, others): (Vec<Value>, Vec<Value>) =
            documents.into_iter().partition(|document| document.kind() == "HelmRelease");
        if helm_releases.len() > 1 {
            helm_releases.retain(|hr| hr.name() == name);
        }
        let helm_release = match <[Value; 1]>::try_from(helm_releases) {
            Ok([helm_release]) => helm_release,
            Err(found) if found.is_empty() => bail!("it has no HelmRelease called {name}. {INSTEAD}"),
            Err(_) => bail!("it has more than one HelmRelease called {name}"),
        };
        let has = |path: &str| helm_release.at("spec").some_text(path).is_some();
        let names_chart = has("chartRef.name")
            || (has("chart.spec.chart") && has("chart.spec.sourceRef.name"))
            || has("chart.repository")
            || has("chart.git");
        ensure!(
            names_chart,
            "its HelmRelease does not say which chart it deploys, so it is a patch or a fragment. {INSTEAD}"
        );
        Ok(Self { helm_release, others })
    }

    pub fn name(&self) -> &str {
        self.helm_release.name()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.helm_release.some_text("metadata.namespace")
    }

    /// A file that was saved from the cluster has been through its Kustomization already.
    fn is_from_cluster(&self) -> bool {
        !self.helm_release.uid().is_empty() || self.helm_release.label("kustomize.toolkit.fluxcd.io/name").is_some()
    }

    pub(super) async fn upcoming(
        &self,
        reader: Readers<'_>,
        live: &HelmRelease,
        caveats: &mut Caveats,
    ) -> Result<Upcoming, RenderError> {
        let mut upcoming = Upcoming::default();
        let mut variables = Variables::default();
        if live.applier.kustomization().is_some() && !self.is_from_cluster() {
            let built = match applier_of(reader, live).await {
                Ok(kustomization) => {
                    variables = reader.variables(&kustomization, &upcoming).await;
                    self.build_in_place(reader, live, &kustomization, &variables).await
                }
                Err(error) => {
                    variables = Variables::unread(&error);
                    Err(error.into())
                }
            };
            match built {
                Ok((present, build)) => {
                    caveats.notes.push(format!(
                        "the file is built in place of the HelmRelease in Git, with the patches and variables of {}",
                        live.applier.name()
                    ));
                    let in_git = present
                        .object("HelmRelease", &live.key.namespace, &live.key.name)
                        .filter(|_| present.is_applied());
                    let ciphertexts = in_git.map_or(Ciphertexts::Unknown, |it| Ciphertexts::AppliedAs(&it.body));
                    add_from_build(&mut upcoming, reader, live, &build, ciphertexts).await?;
                }
                Err(RenderError::Unavailable(error)) => {
                    caveats.doubts.push(format!("{} may patch the HelmRelease, and {error:#}", live.applier.name()))
                }
                Err(error) => return Err(error),
            }
        }
        let id = ObjectId::at(&live.address);
        if !upcoming.fates.contains_key(&id) {
            upcoming.fates.insert(id.clone(), fate(&self.helm_release, &variables, &live.object())?);
        }
        let mut next = live.object();
        next.put(&["spec"], upcoming.fates.get(&id).and_then(Fate::object).map(|it| it.at("spec").clone()));
        let sources = HelmRelease::new(&live.address.resource, &next).sources;
        for document in self.others.iter().chain([&self.helm_release]) {
            variables.note_altered(reader.release, &yaml::to_string(document));
        }
        for document in &self.others {
            let source = sources.iter().find(|key| key.kind == document.kind() && key.name == document.name());
            let id = Object::new(document.clone(), source.map_or(&live.key.namespace, |key| &key.namespace)).id;
            let in_cluster = match id.kind.as_str() {
                "Secret" => {
                    reader.release.reference(&Resource::SECRET.at(&id.namespace, &id.name)).await.ok().flatten()
                }
                _ => None,
            };
            let fate = fate(document, &variables, &in_cluster.unwrap_or_default());
            upcoming.fates.insert(id, fate.unwrap_or_else(|error| Fate::Unknown(error.to_string())));
        }
        Ok(upcoming)
    }

    /// Returns what Git builds, and what it builds with this file.
    async fn build_in_place(
        &self,
        reader: Readers<'_>,
        live: &HelmRelease,
        kustomization: &Value,
        variables: &Variables,
    ) -> Result<(GitBuild, GitBuild), RenderError> {
        let present = reader.build(kustomization).await.map_err(RenderError::into_error)?;
        let artifact = present.artifact_with(&live.key, &self.helm_release).context("hrtop cannot find it in Git")?;
        let build =
            reader.build_from(SourceLayout::new(Arc::new(artifact), kustomization), kustomization, variables).await;
        let mut build =
            build.map_err(|error| error.led_by(format!("{} does not build with this file", live.applier.name())))?;
        build.commit.clone_from(&present.commit);
        Ok((present, build))
    }
}

fn fate(document: &Value, variables: &Variables, live: &Value) -> Result<Fate, RenderError> {
    let mut doubts = Vec::new();
    let mut object = prepared(&variables.apply(document, &yaml::to_string(document), &mut doubts)?);
    let encrypted = fill_encrypted(&mut object, live);
    if !encrypted.is_empty() {
        doubts.push(format!(
            "SOPS has encrypted {} in {}/{}, so the cluster's value is used",
            some_of(encrypted, 3),
            object.kind(),
            object.name()
        ));
    }
    Ok(Fate::Written(Written { object, doubts, doubtful_keys: Vec::new() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helm_release_is_picked_from_several_documents() {
        let two = "kind: HelmRelease\nmetadata: {name: a}\nspec: {chart: {spec: {version: 2.0.0}}}\n---\n# nothing\n---\n\
                   kind: HelmRelease\nmetadata: {name: &app b}\nspec: {chartRef: {name: *app}}\n";
        let refusal = |name| WhatIfFile::parse(two, name).err().unwrap().to_string();
        assert_eq!(WhatIfFile::parse(two, "b").unwrap().helm_release.text("spec.chartRef.name"), "b");
        assert!(refusal("c").starts_with("it has no HelmRelease called c"));
        assert!(refusal("a").contains("a patch or a fragment") && refusal("a").contains("--checkout"));
    }
}
