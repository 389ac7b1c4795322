//! Composes the values that a HelmRelease asks for, exactly as its controller does.

use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::helm_release::HelmRelease;
use super::input::{Input, LastWrites};
use super::key::ApplierKey;
use super::set_path::{assign, assignments, integer_paths};
use super::values_ref::{ObjectRef, ValuesRef};
use crate::cluster::{self, BlindSpot};
use crate::json::{FieldPath, Json, Segment, leaves, same};
use crate::k8s::ObjectId;
use crate::k8s::managed_fields::{FieldOwner, content_changed_at, writer_of_entry};
use crate::yaml;

/// Where the values came from, for whoever has to tell which of them are secret.
#[derive(Clone, Default, PartialEq)]
pub struct ValuesOrigins {
    pub secrets: FromSecrets,
    pub layers: Vec<OpenLayer>,
}

/// The part of the values that came out of Secrets.
#[derive(Clone, Default, PartialEq)]
pub struct FromSecrets {
    /// The HelmRelease refers to one, whether or not it is there.
    pub exist: bool,
    /// The text of each referenced key, and the values that it gave.
    pub contents: Vec<Value>,
    /// The places in the values that a Secret fills, and so filled in earlier revisions too.
    pub paths: Vec<FieldPath>,
    /// One could not be read, so it is not known which places it fills.
    pub is_unread: bool,
    /// The latest write to one of the Secrets.
    pub changed_at: Option<Timestamp>,
}

/// Values from the HelmRelease itself or from a ConfigMap.
#[derive(Clone, PartialEq)]
pub struct OpenLayer {
    pub values: Value,
    /// What applied that object, and so may have put secrets into it.
    pub applier: Option<ApplierKey>,
    /// When that last changed it. `None` if that is not known, or if it no longer keeps the object current.
    pub written_at: Option<Timestamp>,
}

pub struct Desired {
    pub values: Value,
    /// References that the controller will fail on too.
    pub problems: Vec<String>,
    /// References that only we cannot read. With any, the values are partial.
    pub blind_spots: Vec<BlindSpot>,
    /// The latest write to the spec or to a referenced object.
    pub changed_at: Option<Timestamp>,
    pub last_write: Option<ValuesWrite>,
    /// The objects in `valuesFrom` that exist.
    pub inputs: Vec<Input>,
    /// The object that the first of the problems is about.
    pub unusable: Option<ObjectId>,
    pub origins: ValuesOrigins,
    /// What each source gave, in order.
    layers: Vec<(String, Value)>,
    /// An upgrade keeps the keys that the previous revision had.
    pub preserves: bool,
    /// Its values without the preserved ones, if there are any of those.
    own: Option<Value>,
    /// The places where a `targetPath` has put a whole number, each with the name of its layer.
    integers: Vec<(String, FieldPath)>,
}

/// Who last wrote to an object that holds values.
#[derive(Clone)]
pub struct ValuesWrite {
    pub object: String,
    pub writer: FieldOwner,
    /// That was a Kustomization, which gets what it writes from Git.
    pub is_from_git: bool,
}

impl Desired {
    /// `fetched` has an answer for each of `values_from`. `inline_wins` is how controllers up to 1.0 behave.
    pub fn compose(
        hr: &HelmRelease,
        fetched: &[cluster::Result<Option<Value>>],
        deployed: Option<&Value>,
        inline_wins: bool,
    ) -> Self {
        let (object, mut inline) = (hr.object(), hr.inline_values());
        let written_inline = inline.clone();
        let mut desired = Self {
            values: json!({}),
            problems: Vec::new(),
            blind_spots: Vec::new(),
            changed_at: hr.spec_changed,
            last_write: None,
            inputs: Vec::new(),
            unusable: None,
            origins: ValuesOrigins::default(),
            layers: Vec::new(),
            own: None,
            integers: Vec::new(),
            preserves: object.flag("spec.upgrade.preserveValues") || object.at("spec.resetValues") == false,
        };
        let inline_wins = inline_wins
            || !object.text("apiVersion").ends_with("/v2")
            || !hr.controller.target_path_can_beat_inline_values;
        let (mut open_paths, mut secret_paths) = (leaves(&inline), Vec::new());
        for (reference, fetched) in hr.values_from.iter().zip(fetched) {
            match (reference, fetched) {
                (ValuesRef::Elsewhere(place), _) => desired
                    .blind_spots
                    .push(BlindSpot::new(format!("values from {place}"), "they are not in the cluster")),
                (ValuesRef::Object(reference), Err(error)) => {
                    desired.note_target(reference);
                    desired.origins.secrets.is_unread |= reference.is_secret_document();
                    desired.blind_spots.push(BlindSpot::new(format!("values from {reference}"), error))
                }
                (ValuesRef::Object(reference), Ok(found)) => {
                    let added = desired.add(reference, found.as_ref(), (!inline_wins).then_some(&mut inline));
                    let forgiven = |failure: &ReferenceFailure| match failure {
                        ReferenceFailure::NoObject => true,
                        ReferenceFailure::NoKey => hr.controller.tolerates_missing_values_key,
                        ReferenceFailure::Content(_) => hr.controller.tolerates_invalid_values,
                    };
                    match desired.layers.last().filter(|_| added.is_ok()) {
                        Some((_, layer)) if reference.is_secret_document() => secret_paths.extend(leaves(layer)),
                        Some((_, layer)) if !reference.is_secret() => open_paths.extend(leaves(layer)),
                        _ => {}
                    }
                    let failure = added.err().filter(|failure| !(reference.is_optional && forgiven(failure)));
                    desired.origins.secrets.is_unread |= failure.is_some() && reference.is_secret_document();
                    if let Some(failure) = failure {
                        desired.unusable.get_or_insert_with(|| ObjectId::at(&reference.address));
                        desired.problems.push(match failure {
                            ReferenceFailure::NoObject => format!("{} {failure}", reference.address),
                            _ => format!("{reference}: {failure}"),
                        });
                    }
                }
            }
        }
        // A map that only a Secret fills may have had other keys from it in earlier revisions.
        for path in secret_paths {
            let mut above = (1..path.0.len()).map(|length| FieldPath(path.0.iter().take(length).cloned().collect()));
            let own = above.find(|above| !open_paths.iter().any(|open| open.starts_with(above)));
            desired.origins.secrets.paths.extend(own);
        }
        // Patches and labels are no values, but they get into the manifest by the same ways.
        let additions = json!([object.at("spec.postRenderers"), object.at("spec.commonMetadata")]);
        let written_at = hr.applier.applied_at.filter(|_| hr.applier.opt_out.is_none());
        for values in [written_inline.clone(), additions] {
            let applier = hr.applier.key.clone();
            desired.origins.layers.push(OpenLayer { values, applier, written_at });
        }
        merge(&mut desired.values, &inline);
        desired.layers.push(("spec.values".into(), written_inline));
        if let Some(deployed) = deployed {
            desired.lay_over(deployed);
        }
        desired
    }

    /// Takes account of the values that are deployed now.
    pub fn lay_over(&mut self, deployed: &Value) {
        if self.preserves {
            let composed = std::mem::replace(&mut self.values, deployed.clone());
            merge(&mut self.values, &composed);
            self.own = Some(composed);
            self.layers.insert(0, ("the previous revision (values are preserved)".into(), deployed.clone()));
        }
    }

    fn note_target(&mut self, reference: &ObjectRef) {
        self.origins.secrets.exist |= reference.is_secret();
        let target = reference.target_path.as_ref().filter(|_| reference.is_secret());
        let paths = target.and_then(|target| assignments(target, "", true).ok());
        self.origins.secrets.paths.extend(paths.into_iter().flatten().map(|(path, _)| path));
    }

    fn add(
        &mut self,
        reference: &ObjectRef,
        object: Option<&Value>,
        inline: Option<&mut Value>,
    ) -> Result<(), ReferenceFailure> {
        let is_secret = reference.is_secret();
        self.note_target(reference);
        let object = object.ok_or(ReferenceFailure::NoObject)?;
        let writes = LastWrites::of_entry(object, &reference.key);
        let changed_at = content_changed_at(object);
        self.changed_at = self.changed_at.max(changed_at);
        if let Some(writer) = writer_of_entry(object, &reference.key)
            && self.last_write.as_ref().is_none_or(|last| last.writer.time < writer.time)
        {
            let is_from_git = writes.applier.is_some() && writes.applied_at == writer.time;
            self.last_write =
                Some(ValuesWrite { object: format!("{}/{}", object.kind(), object.name()), writer, is_from_git });
        }
        self.inputs.push(Input { id: ObjectId::at(&reference.address), writes });
        if is_secret {
            self.origins.secrets.changed_at = self.origins.secrets.changed_at.max(changed_at);
        }
        let stored = object.at("data").get(&reference.key).and_then(Value::as_str).ok_or(ReferenceFailure::NoKey)?;
        let content = if is_secret {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(stored).unwrap_or_default()).into()
        } else {
            stored.to_owned()
        };
        if is_secret {
            self.origins.secrets.contents.push(content.as_str().into());
        }
        let mut layer = json!({});
        if let Some(target) = &reference.target_path {
            let failed = |cause: &str| ReferenceFailure::Content(format!("it cannot be set at {target}: {cause}"));
            let assignments = assignments(target, &content, reference.is_literal).map_err(failed)?;
            self.set(&assignments, inline).map_err(failed)?;
            self.integers.extend(integer_paths(&assignments).into_iter().map(|path| (reference.to_string(), path)));
            assignments.into_iter().try_for_each(|(path, value)| assign(&mut layer, &path.0, value)).map_err(failed)?;
        } else {
            layer = yaml::parse_map(&content)
                .map_err(|error| ReferenceFailure::Content(format!("it is not valid YAML ({error})")))?;
            merge(&mut self.values, &layer);
        }
        if is_secret {
            self.origins.secrets.paths.extend(leaves(&layer));
            self.origins.secrets.contents.push(layer.clone());
        } else {
            let applier = ApplierKey::of(object);
            self.origins.layers.push(OpenLayer { values: layer.clone(), applier, written_at: changed_at });
        }
        self.layers.push((reference.to_string(), layer));
        Ok(())
    }

    /// The controller merges the inline values in before each write and again at the end. So a write outlives
    /// them only where that first merge left the result sharing memory with them, and it changed both.
    fn set(&mut self, assignments: &[(FieldPath, Value)], mut inline: Option<&mut Value>) -> Result<(), &'static str> {
        let before = self.values.clone();
        inline.as_deref().inspect(|inline| merge(&mut self.values, inline));
        for (path, value) in assignments {
            assign(&mut self.values, &path.0, value.clone())?;
            if let Some(inline) = inline.as_deref_mut().filter(|inline| is_shared(&before, inline, &path.0)) {
                assign(inline, &path.0, value.clone())?;
            }
        }
        Ok(())
    }

    /// What the controller compares with the deployed values, to decide whether to upgrade.
    pub fn compared_values(&self) -> &Value {
        self.own.as_ref().unwrap_or(&self.values)
    }

    /// The numbers that reach the templates as integers. Every other is a float there.
    pub fn integers(&self) -> Vec<FieldPath> {
        let standing = self.integers.iter().filter(|(layer, path)| self.source_of(path) == Some(layer));
        standing.map(|(_, path)| path.clone()).collect()
    }

    pub fn is_complete(&self) -> bool {
        self.problems.is_empty() && self.blind_spots.is_empty()
    }

    /// Where the value at `path` came from.
    pub fn source_of(&self, path: &FieldPath) -> Option<&str> {
        let wanted = path.find(&self.values)?;
        let giving = || self.layers.iter().rev().filter_map(|(source, layer)| Some((source, path.find(layer)?)));
        giving().find(|(_, given)| same(given, wanted)).or_else(|| giving().next()).map(|(source, _)| source.as_str())
    }
}

#[derive(Debug, thiserror::Error)]
enum ReferenceFailure {
    #[error("does not exist")]
    NoObject,
    #[error("the object has no such key")]
    NoKey,
    #[error("{0}")]
    Content(String),
}

/// Whether a write at `steps` lands inside something that merging `inline` over `before` took whole from `inline`.
fn is_shared(before: &Value, inline: &Value, steps: &[Segment]) -> bool {
    let [Segment::Key(key), rest @ ..] = steps else { return false };
    match (before.get(key), inline.get(key), rest.first()) {
        (Some(before @ Value::Object(_)), Some(inline @ Value::Object(_)), _) => is_shared(before, inline, rest),
        (_, Some(Value::Object(_)), Some(_)) => true,
        (_, Some(Value::Array(items)), Some(Segment::Index(index))) => *index < items.len(),
        _ => false,
    }
}

/// Maps are merged, and anything else in `over` replaces what was there.
pub fn merge(under: &mut Value, over: &Value) {
    match (under, over) {
        (Value::Object(under), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(under.entry(key).or_insert(Value::Null), value))
        }
        (under, over) => *under = over.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flux::testing::HrBuilder;

    /// Each reference is a target path, or empty for YAML, with its content.
    fn compose(inline: Value, references: &[(&str, &str)], inline_wins: bool) -> Desired {
        let entries: Vec<_> = references
            .iter()
            .map(|(target, _)| json!({"kind": "ConfigMap", "name": "c", "targetPath": target}))
            .collect();
        let fetched: Vec<_> =
            references.iter().map(|(_, content)| Ok(Some(json!({"data": {"values.yaml": content}})))).collect();
        Desired::compose(
            &HrBuilder::new("web").with("spec.values", inline).with("spec.valuesFrom", entries).build(),
            &fetched,
            None,
            inline_wins,
        )
    }

    #[test]
    fn a_target_path_beats_inline_values_only_where_the_controller_lets_it() {
        for (inline, references, expected) in [
            (json!({"a": {"b": "I"}}), vec![("a.b", "T")], json!({"a": {"b": "T"}})),
            (json!({"a": "I"}), vec![("a", "T")], json!({"a": "I"})),
            (json!({"a": {"b": "I"}}), vec![("", "a: {c: 1}"), ("a.b", "T")], json!({"a": {"b": "I", "c": 1}})),
            (json!({"a": {"b": "I"}}), vec![("z", "T"), ("a.b", "T")], json!({"a": {"b": "I"}, "z": "T"})),
            (json!({"a": {"l": ["I"]}}), vec![("", "a: {c: 1}"), ("a.l[0]", "T")], json!({"a": {"l": ["T"], "c": 1}})),
            (json!({}), vec![("a.b", "T"), ("", "a: {b: L}")], json!({"a": {"b": "L"}})),
        ] {
            assert_eq!(compose(inline, &references, false).values, expected);
        }
        assert_eq!(compose(json!({"a": {"b": "I"}}), &[("a.b", "T")], true).values, json!({"a": {"b": "I"}}));
    }

    #[test]
    fn each_key_names_its_source() {
        let desired = compose(json!({"a": 1}), &[("", "a: 0\nb: 2")], false);
        let source = |key: &str| desired.source_of(&FieldPath::of_keys([key]));
        assert_eq!((source("a"), source("b")), (Some("spec.values"), Some("ConfigMap/c key values.yaml")));
    }

    #[test]
    fn forbidden_is_partial_and_only_a_required_reference_is_a_problem() {
        let entries = json!([{"kind": "Secret", "name": "a", "optional": true}, {"kind": "Secret", "name": "b"}, {"kind": "Secret", "name": "c"}]);
        let fetched = [Ok(Some(json!({}))), Ok(None), Err(cluster::Error::api(403, "no"))];
        let desired =
            Desired::compose(&HrBuilder::new("web").with("spec.valuesFrom", entries).build(), &fetched, None, false);
        assert_eq!(desired.problems, ["Secret/b does not exist"]);
        assert_eq!(desired.blind_spots, [BlindSpot::new("values from Secret/c key values.yaml", "no")]);
    }
}
