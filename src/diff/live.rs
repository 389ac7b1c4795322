//! Compares a manifest's object with the live one using read access alone.
//!
//! The live object is cut down to the shape of the manifest, so that whatever the server or other
//! controllers added is not drift. What is left differs only where a field of ours was changed or removed.

use k8s_openapi::api::{apps, autoscaling, batch, core, networking, policy, rbac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::change::Change;
use super::changes::changes;
use super::quantity;
use crate::helm::{MANAGED_BY, Object, RELEASE_NAME, RELEASE_NAMESPACE, merge};
use crate::json::{FieldPath, Json, Segment, is_empty, remove_pointer, same};
use crate::k8s::managed_fields::owner_of;

/// Lists in which an admission plugin adds items of its own.
const OPEN_LISTS: [&str; 3] = ["tolerations", "clusterIPs", "ipFamilies"];
/// Lists in which order is meaning.
const ORDERED_LISTS: [&str; 2] = ["args", "command"];

/// A manifest's object, and the live object cut down to the same shape.
pub struct Compared {
    pub deployed: Value,
    /// `None` if the object is gone.
    pub live: Option<Value>,
}

impl Compared {
    /// `ignored` holds JSON Pointers. `None` if the object is not to be compared at all.
    pub fn new(object: &Object, live: Option<&Value>, ignored: &[String]) -> Option<Self> {
        // Jobs and bare pods are expected to end and be cleared away.
        if ignored.iter().any(String::is_empty) || (live.is_none() && matches!(object.id.kind.as_str(), "Job" | "Pod"))
        {
            return None;
        }
        let mut deployed = merge::prepared(&object.body);
        deployed.take_out(&["status"]);
        for stamped in [
            ["metadata", "labels", MANAGED_BY],
            ["metadata", "annotations", RELEASE_NAME],
            ["metadata", "annotations", RELEASE_NAMESPACE],
        ] {
            deployed.take_out(&stamped);
        }
        let Some(live) = live else { return Some(Self { deployed, live: None }) };
        let project = |known: Option<&Value>| {
            Projection { live, known }.of(
                &mut vec![object.id.kind.as_str()],
                &FieldPath::default(),
                &deployed,
                Some(live),
            )
        };
        let mut shaped = project(None).unwrap_or_default();
        if !same(&shaped, &deployed) {
            shaped = known_fields(&deployed).and_then(|known| project(Some(&known))).unwrap_or(shaped);
        }
        // Last first, so that removing one list item does not shift the next.
        for pointer in ignored.iter().rev() {
            remove_pointer(&mut deployed, pointer);
            remove_pointer(&mut shaped, pointer);
        }
        Some(Self { deployed, live: Some(shaped) })
    }

    pub fn has_drifted(&self) -> bool {
        self.live.as_ref().is_none_or(|live| !changes(&self.deployed, live).is_empty())
    }
}

/// Names who is behind each change.
pub fn attribute(changes: &mut [Change], live: &Value) {
    for change in changes {
        change.owner = owner_of(live, &change.path);
    }
}

struct Projection<'a> {
    live: &'a Value,
    /// The manifest without the fields that the server does not know, and so silently dropped.
    known: Option<&'a Value>,
}

impl Projection<'_> {
    /// `keys` is the kind and the keys that lead here; `path` also has the list positions.
    fn of<'a>(
        &self,
        keys: &mut Vec<&'a str>,
        path: &FieldPath,
        wanted: &'a Value,
        live: Option<&Value>,
    ) -> Option<Value> {
        let is_identity = matches!(
            keys.as_slice(),
            [_, "apiVersion"] | [_, "metadata", "namespace"] | [.., "volumeClaimTemplates", "apiVersion" | "kind"]
        );
        match (wanted, live.filter(|live| !live.is_null())) {
            _ if is_identity || is_empty(wanted) => Some(wanted.clone()),
            (_, None) if is_zero(wanted) || self.was_dropped(keys, path) => Some(wanted.clone()),
            (Value::Object(map), live) if live.is_none_or(Value::is_object) => {
                let field = |(key, wanted): (&'a String, &'a Value)| {
                    keys.push(key);
                    let found = self.of(
                        keys,
                        &path.join(Segment::Key(key.clone())),
                        wanted,
                        live.and_then(|live| live.get(key)),
                    );
                    keys.pop();
                    Some((key.clone(), found?))
                };
                Some(map.iter().filter_map(field).collect()).filter(|shaped| live.is_some() || !is_empty(shaped))
            }
            (Value::Array(wanted), Some(Value::Array(live))) => Some(self.list(keys, path, wanted, live)),
            (_, Some(live)) if quantity::are_equal(keys, wanted, live) || self.was_filled_in(keys, path, wanted) => {
                Some(wanted.clone())
            }
            (_, live) => live.cloned(),
        }
    }

    /// Whether the server threw a missing field away on arrival, rather than someone removing it later.
    fn was_dropped(&self, keys: &[&str], path: &FieldPath) -> bool {
        // This covers custom resources, whose schemas are not at hand, until their spec first changes.
        let is_as_helm_made_it = || {
            self.live.int("metadata.generation") == Some(1)
                && keys.get(1) == Some(&"spec")
                && owner_of(self.live, &FieldPath::of_keys(["spec"])).is_some_and(|owner| owner.is_helm())
        };
        self.known.is_some_and(|known| path.find(known).is_none()) || is_as_helm_made_it()
    }

    /// An empty string or a zero asks for the default, unless someone else has since set the field.
    fn was_filled_in(&self, keys: &[&str], path: &FieldPath, wanted: &Value) -> bool {
        match keys {
            _ if !is_zero(wanted) || wanted.is_boolean() => false,
            [.., "caBundle"] => true,
            [.., "replicas" | "value"] | [_, "data" | "metadata", ..] => false,
            _ => owner_of(self.live, path).is_none_or(|owner| owner.is_helm()),
        }
    }

    fn list<'a>(&self, keys: &mut Vec<&'a str>, path: &FieldPath, wanted: &'a [Value], live: &[Value]) -> Value {
        let (name, item_keys) = (path.last_key(), merge::item_keys(keys, wanted).zip(merge::item_keys(keys, live)));
        let mut shape = |index: usize, wanted: &'a Value, live: Option<&Value>| {
            self.of(keys, &path.join(Segment::Index(index)), wanted, Some(live?))
        };
        if let Some((wanted_keys, live_keys)) = item_keys {
            let facing = |key: &String| live.get(live_keys.iter().position(|other| other == key)?);
            return wanted
                .iter()
                .zip(&wanted_keys)
                .enumerate()
                .filter_map(|(index, (item, key))| shape(index, item, facing(key)))
                .collect();
        }
        let mut unmatched: Vec<&Value> = live.iter().collect();
        let mut is_there = |(index, item): (usize, &'a Value)| {
            let position = unmatched
                .iter()
                .position(|live| shape(index, item, Some(live)).is_some_and(|shaped| same(&shaped, item)));
            position.map(|position| unmatched.remove(position)).is_some()
        };
        // A list with a repeated key is still open to injected items.
        let is_open = OPEN_LISTS.contains(&name) || name == "env";
        if !ORDERED_LISTS.contains(&name)
            && wanted.iter().enumerate().all(&mut is_there)
            && (unmatched.is_empty() || is_open)
        {
            return wanted.into();
        }
        let by_position = |(index, live): (usize, &Value)| {
            wanted.get(index).and_then(|item| shape(index, item, Some(live))).unwrap_or_else(|| live.clone())
        };
        live.iter().enumerate().map(by_position).collect()
    }
}

fn is_zero(value: &Value) -> bool {
    value == "" || value == 0 || value == false
}

fn known_fields(object: &Value) -> Option<Value> {
    fn through<T: Serialize + DeserializeOwned>(object: &Value) -> Option<Value> {
        serde_json::to_value(T::deserialize(object).ok()?).ok()
    }
    let read = match (object.text("apiVersion"), object.kind()) {
        ("apps/v1", "Deployment") => through::<apps::v1::Deployment>,
        ("apps/v1", "StatefulSet") => through::<apps::v1::StatefulSet>,
        ("apps/v1", "DaemonSet") => through::<apps::v1::DaemonSet>,
        ("batch/v1", "Job") => through::<batch::v1::Job>,
        ("batch/v1", "CronJob") => through::<batch::v1::CronJob>,
        ("v1", "Service") => through::<core::v1::Service>,
        ("v1", "ServiceAccount") => through::<core::v1::ServiceAccount>,
        ("v1", "ConfigMap") => through::<core::v1::ConfigMap>,
        ("v1", "Secret") => through::<core::v1::Secret>,
        ("v1", "PersistentVolumeClaim") => through::<core::v1::PersistentVolumeClaim>,
        ("autoscaling/v2", "HorizontalPodAutoscaler") => through::<autoscaling::v2::HorizontalPodAutoscaler>,
        ("networking.k8s.io/v1", "Ingress") => through::<networking::v1::Ingress>,
        ("networking.k8s.io/v1", "NetworkPolicy") => through::<networking::v1::NetworkPolicy>,
        ("policy/v1", "PodDisruptionBudget") => through::<policy::v1::PodDisruptionBudget>,
        ("rbac.authorization.k8s.io/v1", "RoleBinding") => through::<rbac::v1::RoleBinding>,
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding") => through::<rbac::v1::ClusterRoleBinding>,
        _ => return None,
    };
    read(object)
}
