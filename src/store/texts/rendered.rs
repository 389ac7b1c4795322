//! The secrets that get into a manifest or into notes without being among the values: by `lookup`, or by a patch.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::{SuspectSearch, files_of};
use crate::cluster::Resource;
use crate::helm::{Object, Record, Summary};
use crate::json::Json;
use crate::secrets::{ClearPaths, Doubt, Suspects};
use crate::store::secret_sources::Knowledge;

impl SuspectSearch {
    pub(super) fn in_rendered_text(&self) -> Suspects {
        let mut suspects = Suspects::default();
        for (uid, record) in &self.texts.records {
            let Some((summary, _)) = self.texts.values.get(uid) else { continue };
            let known = self.known_later_revision(record);
            let doubt = self.doubt_about_render(record, summary, known.is_some());
            if doubt != Doubt::None {
                suspects.append(self.in_render(record, doubt, known));
            }
        }
        suspects
    }

    /// The newest revision of the same release, if that is another.
    fn newest_beside(&self, record: &Record) -> Option<&Record> {
        let records = self.texts.records.values().map(Arc::as_ref);
        let later = records.filter(|other| other.meta.key == record.meta.key && other.revision() > record.revision());
        later.max_by_key(|other| other.revision())
    }

    /// The same, if all its sources are known.
    fn known_later_revision(&self, record: &Record) -> Option<&Record> {
        let newest = self.newest_beside(record)?;
        let (summary, _) = self.texts.values.get(&newest.meta.uid)?;
        (!self.has_lost_source(newest, summary)).then_some(newest)
    }

    fn has_lost_source(&self, record: &Record, summary: &Summary) -> bool {
        let addresses = summary.secrets_used.iter().map(|(namespace, name)| Resource::SECRET.at(namespace, name));
        // The record has what its own Secrets held.
        let others = addresses.filter(|address| !summary.objects.iter().any(|listed| listed.id.is_at(address)));
        let used = Knowledge::of_all(others.filter_map(|address| self.sources.used.get(&address)));
        let is_patched = self.texts.helm_releases.iter().any(|hr| hr.post_renders) && self.sources.is_supplied();
        is_patched && self.doubt_about_values(summary.deployed_at) == Doubt::AnyWord
            || used.is_lost_since(summary.deployed_at) && (has_subcharts(record) || looks_up_secrets(record))
    }

    fn doubt_about_render(&self, record: &Record, summary: &Summary, has_known_revision: bool) -> Doubt {
        let is_earlier = self.newest_beside(record).is_some();
        let is_lost = self.has_lost_source(record, summary);
        // Nothing records which patches a HelmRelease had in the past.
        let may_have_been_patched = if self.texts.is_claimed(&summary.meta.key) {
            is_earlier || self.texts.partly_unread.contains(&summary.meta.key)
        } else {
            self.texts.is_from_helm_release(summary)
        };
        // Helm does not store the templates of subcharts, so only another revision can clear their words.
        let can_clear_words = !has_subcharts(record) || is_lost && has_known_revision;
        if (is_lost || may_have_been_patched) && can_clear_words {
            Doubt::AnyWord
        } else if is_lost || may_have_been_patched || looks_up_secrets(record) {
            Doubt::OddWords
        } else {
            Doubt::None
        }
    }

    fn in_render(&self, record: &Record, doubt: Doubt, known: Option<&Record>) -> Suspects {
        let mut suspects = Suspects::default();
        for object in objects_of(record) {
            let later = known.and_then(|known| objects_of(known).find(|later| later.id == object.id));
            let later = later.map_or(&Value::Null, |later| &later.body);
            let mut clear_paths = ClearPaths::default();
            clear_paths.add(&without_shared(later, &object.body), &Suspects::default(), &self.secrets);
            suspects.add_object(&without_shared(&object.body, later), doubt, &clear_paths);
        }
        suspects.add_rendered(record.body.text("info.notes"), doubt);
        suspects.clear_named_after(&record.meta.key.name);
        // What comes from the values is judged with them.
        suspects.clear_by_document(record.values());
        suspects.clear_by(known.iter().flat_map(|known| [known.body.text("manifest"), known.body.text("info.notes")]));
        suspects
    }
}

/// A Secret is masked whole, and a CRD is the same in every cluster.
fn objects_of(record: &Record) -> impl Iterator<Item = &Object> {
    let objects = record.all_manifests().flat_map(|manifest| &manifest.objects);
    objects.filter(|object| !matches!(object.id.kind.as_str(), "Secret" | "CustomResourceDefinition"))
}

/// The parts of `own` that `other` lacks. Two revisions share nearly everything, and searching text is slow.
fn without_shared(own: &Value, other: &Value) -> Value {
    match own {
        _ if own == other => Value::Null,
        Value::Object(map) => {
            // The name says what the rest is.
            let part = |(key, child): (&String, &Value)| {
                (
                    key.clone(),
                    if key == "name" {
                        child.clone()
                    } else {
                        without_shared(child, other.get(key).unwrap_or(&Value::Null))
                    },
                )
            };
            map.iter().map(part).collect()
        }
        Value::Array(items) => {
            let others = other.items("");
            let namesake = |item: &Value| others.iter().find(|other| other.get("name") == item.get("name"));
            items.iter().map(|item| without_shared(item, namesake(item).unwrap_or(&Value::Null))).collect()
        }
        Value::String(text) if text.contains('\n') => {
            let shared: HashSet<&str> = other.as_str().unwrap_or_default().lines().collect();
            text.lines()
                .filter(|line| !shared.contains(line))
                .map(|line| format!("{line}\n"))
                .collect::<String>()
                .into()
        }
        _ => own.clone(),
    }
}

fn has_subcharts(record: &Record) -> bool {
    !record.body.items("chart.metadata.dependencies").is_empty()
}

/// A chart can also run a template that is among its values.
fn looks_up_secrets(record: &Record) -> bool {
    let mut templates = files_of(record.body.at("chart"), "templates").chain([record.values().to_string()]);
    templates.any(|template| template.contains("lookup ") && template.contains("Secret"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_two_objects_share_is_left_out_and_names_stay() {
        let with =
            |text: &str| json!({"same": 1, "env": [{"name": "A", "value": text}], "file": format!("a\n{text}\n")});
        let expected = json!({"same": null, "env": [{"name": "A", "value": "old"}], "file": "old\n"});
        assert_eq!(without_shared(&with("old"), &with("new")), expected);
        assert_eq!(without_shared(&with("old"), &Value::Null), with("old"));
    }
}
