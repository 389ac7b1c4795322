//! The HelmRelease in the cluster against the one that Git builds.

use serde_json::{Value, json};

use super::target::Target;
use crate::diff::live::attribute;
use crate::diff::{Diff, Section};
use crate::flux::short_revision;
use crate::json::{FieldPath, Json, is_empty, leaves};
use crate::k8s::managed_fields::owner_of;
use crate::render::{FileLine, RenderError, applier_of, fill_encrypted};
use crate::secrets::{Loaded, Secrets};
use crate::session::ReleaseRef;
use crate::text::{parse_duration, some_of};
use crate::workspace::Workspace;

/// What the CRD fills in where Git says nothing.
const DEFAULTS: [(&str, &str); 4] = [
    ("spec.chart.spec.version", "*"),
    ("spec.chart.spec.reconcileStrategy", "ChartVersion"),
    ("spec.chart.spec.verify.provider", "cosign"),
    ("spec.uninstall.deletionPropagation", "background"),
];

#[derive(Clone)]
pub struct GitComparison {
    /// The cluster is `before`, and the paths begin at the HelmRelease's root.
    pub diff: Diff,
    pub commit: String,
    /// Where the HelmRelease is defined, and then each patch that is aimed at it.
    pub files: Vec<FileLine>,
}

impl GitComparison {
    pub fn ignoring(mut self, patterns: &[String]) -> Self {
        self.diff.ignore(patterns);
        self
    }
}

/// An error comes with secrets too, because kustomize quotes what it fails on.
pub async fn compare_with_git(workspace: &Workspace, id: &ReleaseRef) -> Loaded<anyhow::Result<GitComparison>> {
    match Target::of(workspace, id) {
        Ok(target) => target.reader.finish(compare(workspace, &target).await).await,
        Err(error) => Loaded::new(Err(error), Secrets::default()),
    }
}

async fn compare(workspace: &Workspace, target: &Target) -> anyhow::Result<GitComparison> {
    let hr = target.release().required_hr("there is nothing to compare with Git")?;
    let readers = target.for_render();
    let build = readers.build(&applier_of(readers, hr).await?).await.map_err(RenderError::into_error)?;
    let live = hr.object();
    let name = format!("HelmRelease/{}", hr.key.name);
    let mut diff =
        Diff { before: "cluster".into(), after: format!("Git {}", short_revision(&build.commit)), ..Diff::default() };
    let mut section = match build.find("HelmRelease", &hr.key.namespace, &hr.key.name)? {
        Some(mut in_git) => {
            target.reader.note_values(in_git.at("spec.values"));
            let encrypted = some_of(fill_encrypted(&mut in_git, &live), 4);
            diff.notes.extend(
                (!encrypted.is_empty()).then(|| format!("SOPS has encrypted {encrypted}, which cannot be compared")),
            );
            diff.notes.extend(
                build
                    .object("HelmRelease", &hr.key.namespace, &hr.key.name)
                    .into_iter()
                    .flat_map(|it| it.doubts.clone()),
            );
            if !diff.notes.is_empty() {
                diff.if_empty = Some("The rest is the same.");
            }
            let (before, after) = comparable(&live, &in_git);
            Section::new(name, Some(&before), Some(&after))
        }
        None => {
            diff.notes.push("Git no longer has this HelmRelease; a Kustomization that prunes will delete it".into());
            Section::new(name, Some(&json!({"spec": live.at("spec")})), None)
        }
    };
    diff.notes.extend(build.source_doubt.clone());
    if let listers @ [_, _, ..] = target.snapshot.store.listers_of(hr) {
        let (all, one) = (some_of(listers, 3), hr.applier.name());
        diff.notes.push(format!("{all} each apply this HelmRelease, and only {one} is compared"));
    }
    attribute(&mut section.changes, &live);
    let stale = hr.applier.unowned.iter().map(|key| &key.path).filter(|path| is_removed_value(&section, path));
    let stale = some_of(stale, 4);
    if !stale.is_empty() {
        diff.notes.push(format!(
            "Git does not set {stale}, and Flux will not remove it from the HelmRelease; see the finding stale-values"
        ));
    }
    if !section.is_unchanged() {
        diff.sections.push(section);
    }
    diff.ignore(&workspace.options().config.ignore_paths);
    Ok(GitComparison { diff, files: build.places_of(&hr.key), commit: build.commit })
}

fn is_removed_value(section: &Section, value: &FieldPath) -> bool {
    let path = FieldPath::of_keys(["spec", "values"].into_iter().chain(value.keys()));
    section
        .changes
        .iter()
        .any(|change| change.kind == crate::diff::ChangeKind::Removed && path.starts_with(&change.path))
}

/// Both sides, without what differs only because the object has been through the API server.
fn comparable(live: &Value, in_git: &Value) -> (Value, Value) {
    let mut before = json!({"kind": "HelmRelease", "spec": live.at("spec")});
    let mut after = json!({"kind": "HelmRelease", "spec": in_git.at("spec")});
    // Others add labels and annotations of their own, so only those that Git sets are compared.
    for part in ["labels", "annotations"] {
        for (key, value) in in_git.at("metadata").entries(part) {
            after.put(&["metadata", part, key], value.clone());
            if let Some(own) = live.at("metadata").at(part).get(key) {
                before.put(&["metadata", part, key], own.clone());
            }
        }
    }
    for path in leaves(&after) {
        let keys: Vec<&str> = path.keys().collect();
        match (path.find(&before), path.find(&after)) {
            (None, Some(Value::Null)) => {
                after.take_out(&keys);
            }
            (Some(own), Some(written)) if !is_value(&path) && is_same_duration(&path, own, written) => {
                after.put(&keys, own.clone());
            }
            _ => {}
        }
    }
    for path in leaves(&before) {
        if path.find(&after).is_none() && !is_value(&path) && is_defaulted(live, &path) {
            before.take_out(&Vec::from_iter(path.keys()));
        }
    }
    for side in [&mut before, &mut after] {
        if is_empty(side.at("spec.values")) {
            side.take_out(&["spec", "values"]);
        }
    }
    (before, after)
}

fn is_value(path: &FieldPath) -> bool {
    path.starts_with(&FieldPath::of_keys(["spec", "values"]))
}

fn is_same_duration(path: &FieldPath, one: &Value, other: &Value) -> bool {
    let is_duration = matches!(path.last_key(), "interval" | "timeout" | "retryInterval");
    let parse = |value: &Value| parse_duration(value.as_str()?).ok();
    is_duration && parse(one).is_some() && parse(one) == parse(other)
}

/// No field manager owns a field that the server filled in.
fn is_defaulted(live: &Value, path: &FieldPath) -> bool {
    let is_listed = DEFAULTS.iter().any(|(field, value)| path.to_string() == *field && live.text(field) == *value);
    is_listed || (live.at("metadata.managedFields").is_array() && owner_of(live, path).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::changes;

    fn differing(live: Value, mut in_git: Value) -> Vec<String> {
        fill_encrypted(&mut in_git, &live);
        let (before, after) = comparable(&live, &in_git);
        changes(&before, &after).iter().map(|change| change.path.to_string()).collect()
    }

    #[test]
    fn defaults_spellings_and_encrypted_values_are_no_difference() {
        let live = json!({
            "metadata": {"labels": {"team": "a", "added": "later"}},
            "spec": {
                "interval": "10m0s",
                "chart": {"spec": {"chart": "app", "reconcileStrategy": "ChartVersion"}},
                "values": {"password": "plain", "old": 1, "timeout": "60s"},
            },
        });
        let in_git = json!({
            "sops": {},
            "metadata": {"labels": {"team": "a"}},
            "spec": {
                "interval": "10m",
                "chart": {"spec": {"chart": "app"}},
                "values": {"password": "ENC[AES256_GCM,data:x]", "timeout": "1m"},
            },
        });
        assert_eq!(differing(live, in_git), ["spec.values.old", "spec.values.timeout"]);
    }
}
