//! What a preview supposes, and the HelmRelease that follows from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, anyhow, bail};
use serde_json::{Value, json};

use crate::cluster::{Address, BlindSpot, Lookup, Resource};
use crate::flux::{HelmRelease, assign, assignments, merge};
use crate::helm::merge::prepared;
use crate::json::{FieldPath, Json, leaves};
use crate::k8s::ObjectId;
use crate::render::git::{GitBuild, Variables};
use crate::render::renderer::Readers;
use crate::text::some_of;
use crate::yaml;

#[derive(Clone, Default, PartialEq)]
pub struct WhatIf {
    /// A HelmRelease to use in place of the one in the cluster.
    pub file: Option<WhatIfFile>,
    /// Use what the Kustomization would apply next.
    pub from_git: bool,
    /// With `from_git`, the values that were set by hand go too. Flux itself leaves them.
    pub drops_stale_values: bool,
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
}

/// The documents of a file that holds a HelmRelease.
#[derive(Clone, PartialEq)]
pub struct WhatIfFile {
    helm_release: Value,
    others: Vec<Value>,
}

/// The HelmRelease that is previewed, with the ConfigMaps and Secrets of values that would come with it.
pub struct Supposed {
    pub hr: HelmRelease,
    pub references: BTreeMap<Address, Value>,
    /// The source of its chart, if that would come with it too.
    pub source: Lookup<Value>,
    pub notes: Vec<String>,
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
        match <[Value; 1]>::try_from(helm_releases) {
            Ok([helm_release]) if helm_release.at("spec").is_object() => Ok(Self { helm_release, others }),
            Ok(_) => bail!("its HelmRelease has no spec"),
            Err(found) if found.is_empty() => bail!("it has no HelmRelease called {name}"),
            Err(_) => bail!("it has more than one HelmRelease called {name}"),
        }
    }

    pub fn name(&self) -> &str {
        self.helm_release.name()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.helm_release.some_text("metadata.namespace")
    }
}

impl WhatIf {
    /// Applies `--values` and `--set`.
    pub fn change_values(&self, values: &mut Value) -> anyhow::Result<()> {
        for over in &self.values {
            merge(values, over);
        }
        for setting in &self.settings {
            // The value is not quoted, since it may be a password.
            let Some((path, content)) = setting.split_once('=') else { bail!("write --set as PATH=VALUE") };
            let failed = |cause| anyhow!("cannot set {path}: {cause}");
            for (path, value) in assignments(path, content, false).map_err(failed)? {
                assign(values, &path.0, value).map_err(failed)?;
            }
        }
        Ok(())
    }

    /// The spec is replaced. The status stays, because it says what is deployed.
    pub async fn suppose(&self, reader: Readers<'_>, live: &HelmRelease) -> anyhow::Result<Supposed> {
        let mut object = live.object();
        let mut notes = Vec::new();
        let mut build = None;
        let mut beside = Vec::new();
        if self.from_git {
            let built = build.insert(build_applier(reader, live).await?);
            let in_git = built.find("HelmRelease", &live.key.namespace, &live.key.name)?;
            let mut in_git =
                in_git.context("Git no longer has this HelmRelease; a Kustomization that prunes will uninstall it")?;
            notes.extend(fill_encrypted(&mut in_git, &object));
            notes.push(format!(
                "this preview uses the HelmRelease from commit {}",
                crate::flux::short_revision(&built.commit)
            ));
            self.keep_what_git_leaves(live, &mut in_git);
            object.put(&["spec"], in_git.at("spec").clone());
        } else if let Some(file) = &self.file {
            let variables = variables_for(reader, live).await;
            let substituted = |document: &Value| variables.apply(document.clone(), &yaml::to_string(document));
            let mut in_file = substituted(&file.helm_release)?;
            notes.extend(fill_encrypted(&mut in_file, &object));
            object.put(&["spec"], in_file.at("spec").clone());
            beside = file.others.iter().map(|document| (document, substituted(document))).collect();
        } else if let Some(written) = self.written_as("HelmRelease", &live.key.namespace, &live.key.name) {
            object.put(&["spec"], written.at("spec").clone());
        }
        let mut values = self.inline_values.clone().unwrap_or_else(|| object.at("spec.values").clone());
        if !values.is_object() {
            values = json!({});
        }
        self.change_values(&mut values)?;
        object.put(&["spec", "values"], values);
        let hr = HelmRelease::new(&live.address.resource, &object);

        let find = |kind: &str, namespace: &str, name: &str| match &build {
            Some(build) => build.find(kind, namespace, name),
            None => match beside.iter().find(|(it, _)| it.kind() == kind && it.name() == name) {
                Some((_, Ok(in_file))) => Ok(Some(in_file.clone())),
                Some((_, Err(error))) => Err(anyhow!("{error:#}")),
                None => Ok(self.written_as(kind, namespace, name).cloned()),
            },
        };
        let source =
            hr.sources.first().map_or(Lookup::Absent, |key| match find(&key.kind, &key.namespace, &key.name) {
                Ok(found) => found.into(),
                Err(error) => Lookup::Unread(BlindSpot::new(key.to_string(), format!("{error:#}"))),
            });
        notes.extend(source.known().err().map(|spot| format!("{spot}; the chart may be another than this one")));
        let mut references = BTreeMap::new();
        for address in hr.values_from.iter().filter_map(|reference| reference.address()) {
            let Address { resource, namespace, name } = address;
            let planned = find(&resource.kind, namespace, name)?;
            match planned {
                Some(planned)
                    if planned.entries("data").chain(planned.entries("stringData")).any(|(_, it)| is_encrypted(it)) =>
                {
                    notes.push(format!("SOPS has encrypted {address}, so the one in the cluster is used"));
                }
                Some(planned) if *resource == Resource::SECRET => {
                    references.insert(address.clone(), prepared(&planned));
                }
                Some(planned) => {
                    references.insert(address.clone(), planned);
                }
                None => {}
            }
        }
        Ok(Supposed { hr, references, source, notes })
    }

    fn written_as(&self, kind: &str, namespace: &str, name: &str) -> Option<&Value> {
        self.written.iter().find(|it| it.kind() == kind && it.namespace() == namespace && it.name() == name)
    }

    /// kustomize-controller removes a field that Git lacks only if it or kubectl has set that field.
    fn keep_what_git_leaves(&self, live: &HelmRelease, in_git: &mut Value) {
        let object = live.object();
        let is_reverted = |manager: &str| manager.starts_with("kubectl") && live.applier.reverts_kubectl;
        let stale = live
            .applier
            .unowned
            .iter()
            .filter(|key| !self.drops_stale_values && !key.manager.as_deref().is_some_and(is_reverted));
        let mut left: Vec<FieldPath> =
            stale.map(|key| FieldPath::of_keys(["spec", "values"].into_iter().chain(key.path.keys()))).collect();
        if live.applier.declared_suspend.is_none()
            && live.notes.suspension.as_ref().is_some_and(|suspend| !is_reverted(&suspend.by))
        {
            left.push(FieldPath::of_keys(["spec", "suspend"]));
        }
        for path in left {
            if path.find(in_git).is_none() {
                in_git.put(&Vec::from_iter(path.keys()), path.find(&object).cloned());
            }
        }
    }
}

/// A file from Git has the variables that its Kustomization would fill in.
async fn variables_for(reader: Readers<'_>, live: &HelmRelease) -> Variables {
    let Some(key) = live.applier.kustomization() else { return Variables::default() };
    match reader.release.applier(key).await.map_err(anyhow::Error::from).and_then(|found| found.required(key)) {
        Ok(found) => Variables::of(reader.release, &found.live).await,
        Err(error) => Variables::unread(&error),
    }
}

pub async fn build_applier(reader: Readers<'_>, hr: &HelmRelease) -> anyhow::Result<GitBuild> {
    let Some(key) = hr.applier.kustomization() else {
        bail!("no Kustomization applies {}, so hrtop cannot build it from Git", hr.key);
    };
    let found = reader.release.applier(key).await.with_context(|| format!("cannot read {key}"))?;
    reader.build(&found.required(key)?.live).await
}

pub fn is_encrypted(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("ENC["))
}

/// Puts the cluster's value where Git has one that SOPS has encrypted, and says so.
pub fn fill_encrypted(in_git: &mut Value, live: &Value) -> Option<String> {
    in_git.take_out(&["sops"]);
    let has_encrypted = |value: &Value| {
        let mut found = false;
        crate::json::walk(value, &mut |node| found |= is_encrypted(node));
        found
    };
    let mut paths = leaves(in_git);
    paths.retain(|path| path.find(in_git).is_some_and(has_encrypted));
    for path in &paths {
        let keys: Vec<&str> = path.keys().collect();
        in_git.put(&keys, path.find(live).cloned().unwrap_or_else(|| "(encrypted)".into()));
    }
    paths.first()?;
    Some(format!("SOPS has encrypted {}, which cannot be compared", some_of(&paths, 4)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_helm_release_is_picked_from_several_documents() {
        let two = "kind: HelmRelease\nmetadata: {name: a}\nspec: {}\n---\n# nothing\n---\n\
                   kind: HelmRelease\nmetadata: {name: &app b}\nspec: {releaseName: *app}\n";
        assert_eq!(WhatIfFile::parse(two, "b").unwrap().helm_release.text("spec.releaseName"), "b");
        assert_eq!(WhatIfFile::parse(two, "c").err().unwrap().to_string(), "it has no HelmRelease called c");
    }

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
