//! Cuts a live object down to the shape of its manifest, so that what the server or a controller added is left out.

use serde_json::{Map, Value};

use super::{quantity, schema};
use crate::cluster::group_of;
use crate::helm::merge;
use crate::json::{FieldPath, Json, Segment, is_empty, same};
use crate::k8s::is_built_in;
use crate::k8s::managed_fields::{self, owner_of};

/// The result equals `manifest` wherever nobody has changed or removed one of its fields.
pub fn project(manifest: &Value, live: &Value) -> Value {
    let shaped = Projection::new(manifest, live, None).run(manifest);
    if same(&shaped, manifest) {
        return shaped;
    }
    // Going through the schema takes time, so it is done only for an object that seems to differ.
    match schema::known_fields(manifest) {
        Some(known) => Projection::new(manifest, live, Some(&known)).run(manifest),
        None => shaped,
    }
}

struct Projection<'a> {
    live: &'a Value,
    /// The manifest without the fields that the server does not know, and so silently dropped.
    known: Option<&'a Value>,
    is_built_in: bool,
    /// The kind, and then the keys that lead to the field in hand.
    field: Vec<&'a str>,
    /// The way to that field. The two differ where an item has another position in the live list.
    manifest_path: FieldPath,
    live_path: FieldPath,
    /// Whether the field is within an atomic map that someone else has written, where an added key is drift.
    counts_additions: bool,
}

impl<'a> Projection<'a> {
    fn new(manifest: &'a Value, live: &'a Value, known: Option<&'a Value>) -> Self {
        Self {
            live,
            known,
            is_built_in: is_built_in(group_of(manifest.text("apiVersion"))),
            field: vec![manifest.kind()],
            manifest_path: FieldPath::default(),
            live_path: FieldPath::default(),
            counts_additions: false,
        }
    }

    fn run(mut self, manifest: &'a Value) -> Value {
        self.shape(manifest, Some(self.live)).unwrap_or_default()
    }

    /// Returns `None` if the field was removed.
    fn shape(&mut self, wanted: &'a Value, live: Option<&Value>) -> Option<Value> {
        if schema::is_identity(&self.field) {
            return Some(wanted.clone());
        }
        match live {
            None | Some(Value::Null) => self.shape_missing(wanted),
            Some(live) => Some(self.shape_present(wanted, live)),
        }
    }

    fn shape_missing(&mut self, wanted: &'a Value) -> Option<Value> {
        if self.is_never_stored(wanted) || self.was_dropped() {
            return Some(wanted.clone());
        }
        // A map may be missing only because each of its fields is one that the server leaves out.
        let shaped = self.shape_fields(wanted.as_object()?, None);
        if shaped.is_empty() { None } else { Some(shaped.into()) }
    }

    fn shape_present(&mut self, wanted: &'a Value, live: &Value) -> Value {
        match (wanted, live) {
            (Value::Object(wanted), Value::Object(live)) => self.shape_map(wanted, live),
            _ if is_empty(wanted) && self.counts_additions && !is_empty(live) => live.clone(),
            _ if is_empty(wanted) => wanted.clone(),
            (Value::Array(wanted), Value::Array(live)) => self.shape_list(wanted, live),
            _ if quantity::are_equal(&self.field, wanted, live) || self.was_filled_in(wanted) => wanted.clone(),
            _ => live.clone(),
        }
    }

    fn shape_map(&mut self, wanted: &'a Map<String, Value>, live: &Map<String, Value>) -> Value {
        let outer = self.counts_additions;
        self.counts_additions = outer || (wanted != live && self.was_replaced_whole(wanted));
        let mut shaped = self.shape_fields(wanted, Some(live));
        if self.counts_additions {
            for (key, value) in live {
                if !wanted.contains_key(key) && !is_empty(value) {
                    shaped.insert(key.clone(), value.clone());
                }
            }
        }
        self.counts_additions = outer;
        shaped.into()
    }

    fn shape_fields(
        &mut self,
        wanted: &'a Map<String, Value>,
        live: Option<&Map<String, Value>>,
    ) -> Map<String, Value> {
        let mut shaped = Map::new();
        for (key, value) in wanted {
            self.field.push(key);
            self.enter(Segment::Key(key.clone()), Segment::Key(key.clone()));
            if let Some(value) = self.shape(value, live.and_then(|live| live.get(key))) {
                shaped.insert(key.clone(), value);
            }
            self.leave();
            self.field.pop();
        }
        shaped
    }

    fn shape_list(&mut self, wanted: &'a [Value], live: &[Value]) -> Value {
        if let Some(wanted_keys) = merge::item_keys(&self.field, wanted)
            && let Some(live_keys) = merge::item_keys(&self.field, live)
        {
            let mut shaped = Vec::new();
            for (index, key) in wanted_keys.iter().enumerate() {
                if let Some(live_index) = live_keys.iter().position(|live_key| live_key == key) {
                    shaped.extend(self.shape_item(wanted, index, live, live_index));
                }
            }
            return shaped.into();
        }
        if !schema::is_ordered_list(&self.field) && self.has_same_items(wanted, live) {
            return wanted.into();
        }
        let mut shaped = Vec::new();
        for (index, item) in live.iter().enumerate() {
            shaped.push(self.shape_item(wanted, index, live, index).unwrap_or_else(|| item.clone()));
        }
        shaped.into()
    }

    /// Whether each wanted item has a live one of its own, in any order.
    fn has_same_items(&mut self, wanted: &'a [Value], live: &[Value]) -> bool {
        let mut unmatched: Vec<usize> = (0..live.len()).collect();
        for (index, item) in wanted.iter().enumerate() {
            let is_match = |live_index: &usize| {
                self.shape_item(wanted, index, live, *live_index).is_some_and(|shaped| same(&shaped, item))
            };
            let Some(position) = unmatched.iter().position(is_match) else { return false };
            unmatched.remove(position);
        }
        unmatched.is_empty() || schema::is_open_list(&self.field)
    }

    fn shape_item(&mut self, wanted: &'a [Value], index: usize, live: &[Value], live_index: usize) -> Option<Value> {
        let item = wanted.get(index)?;
        self.enter(Segment::Index(index), Segment::Index(live_index));
        let shaped = self.shape(item, live.get(live_index));
        self.leave();
        shaped
    }

    fn enter(&mut self, in_manifest: Segment, in_live: Segment) {
        self.manifest_path.0.push(in_manifest);
        self.live_path.0.push(in_live);
    }

    fn leave(&mut self) {
        self.manifest_path.0.pop();
        self.live_path.0.pop();
    }

    /// Whether the server leaves this value out when it stores an object.
    fn is_never_stored(&self, wanted: &Value) -> bool {
        if is_zero(wanted) {
            return !schema::keeps_zero(&self.field) && !self.counts_additions;
        }
        let is_selector = wanted.is_object() && self.is_built_in && schema::is_atomic_selector(&self.field);
        is_empty(wanted) && !is_selector
    }

    /// Whether the server threw a missing field away on arrival, as opposed to someone removing it later.
    fn was_dropped(&self) -> bool {
        if self.known.is_some_and(|known| self.manifest_path.find(known).is_none()) {
            return true;
        }
        // This covers custom resources, whose schemas are not at hand, until their spec first changes.
        self.live.int("metadata.generation") == Some(1)
            && self.field.get(1) == Some(&"spec")
            && owner_of(self.live, &FieldPath::of_keys(["spec"])).is_some_and(|owner| owner.is_helm())
    }

    /// An empty string or a zero asks for the default, unless someone else has since set the field.
    fn was_filled_in(&self, wanted: &Value) -> bool {
        if !is_zero(wanted) || wanted.is_boolean() || schema::keeps_zero(&self.field) {
            return false;
        }
        match self.field.as_slice() {
            [.., "caBundle"] => true,
            [.., "replicas" | "value"] | [_, "data" | "metadata", ..] => false,
            _ => owner_of(self.live, &self.live_path).is_none_or(|owner| owner.is_helm()),
        }
    }

    /// Whether the map in hand is atomic and was last written by someone other than Helm.
    fn was_replaced_whole(&self, wanted: &Map<String, Value>) -> bool {
        let is_atomic = if self.is_built_in {
            schema::is_atomic_selector(&self.field) || (schema::is_atomic_map(&self.field) && !wanted.is_empty())
        } else {
            !wanted.is_empty() && self.is_owned_whole()
        };
        // What a webhook adds during Helm's own write belongs to Helm, and comes back with every apply.
        is_atomic && !owner_of(self.live, &self.live_path).is_some_and(|owner| owner.is_helm())
    }

    /// A custom resource's schema is not at hand, but its managers list an atomic map without any of its keys.
    fn is_owned_whole(&self) -> bool {
        let listings = managed_fields::entries(self.live).filter_map(|entry| entry.fields_below(self.live_path.keys()));
        let listings: Vec<&Value> = listings.collect();
        !listings.is_empty() && listings.into_iter().all(is_empty)
    }
}

fn is_zero(value: &Value) -> bool {
    value == "" || value == 0 || value == false
}
