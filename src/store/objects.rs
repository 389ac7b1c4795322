//! The watched objects of every kind that releases have, by namespace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use crate::k8s::{Kind, ObjectId, Observed};

/// Cloning it is cheap. The first change to a clone copies the index of one namespace.
#[derive(Clone, Default)]
pub struct ObservedObjects {
    /// Cluster-scoped objects are under the empty name.
    namespaces: Arc<BTreeMap<Arc<str>, Arc<Namespace>>>,
    changes: u64,
}

#[derive(Default)]
struct Namespace {
    objects: BTreeMap<(Kind, Arc<str>), Arc<Observed>>,
    /// The number of the last change to it.
    version: u64,
    /// It is made when it is first needed after a change.
    relations: OnceLock<Relations>,
}

#[derive(Default)]
struct Relations {
    /// By the owner's UID.
    dependents: HashMap<String, Vec<Arc<Observed>>>,
    custom_by_uid: HashMap<String, Arc<Observed>>,
    /// By the Secret's name.
    writers: HashMap<String, Vec<Arc<Observed>>>,
    custom_owner_kinds: BTreeSet<Kind>,
}

impl Clone for Namespace {
    fn clone(&self) -> Self {
        Self { objects: self.objects.clone(), ..Self::default() }
    }
}

impl Namespace {
    fn relations(&self) -> &Relations {
        self.relations.get_or_init(|| {
            let mut relations = Relations::default();
            for object in self.objects.values() {
                for (kind, uid) in &object.owners {
                    relations.dependents.entry(uid.clone()).or_default().push(object.clone());
                    // What only owns a Secret or a ConfigMap leads to nothing that has a status.
                    if kind.is_custom() && !matches!(object.kind.name(), "Secret" | "ConfigMap" | "ServiceAccount") {
                        relations.custom_owner_kinds.insert(*kind);
                    }
                }
                let Some(custom) = object.custom() else { continue };
                relations.custom_by_uid.insert(object.uid.clone(), object.clone());
                if let Some(secret) = &custom.writes_secret {
                    relations.writers.entry(secret.clone()).or_default().push(object.clone());
                }
            }
            relations
        })
    }
}

impl ObservedObjects {
    pub(super) fn insert(&mut self, object: Arc<Observed>) {
        self.change(&object.namespace).insert((object.kind, object.name.as_str().into()), object.clone());
    }

    pub(super) fn remove(&mut self, object: &Observed) {
        if self.change(&object.namespace).remove(&(object.kind, object.name.as_str().into())).is_some() {
            let is_empty = self.namespaces.get(object.namespace.as_str()).is_some_and(|it| it.objects.is_empty());
            if is_empty {
                Arc::make_mut(&mut self.namespaces).remove(object.namespace.as_str());
            }
        }
    }

    pub(super) fn clear(&mut self, kind: Kind) {
        let names = self.namespaces.keys().filter(|name| self.of_kind(kind, name, "").next().is_some());
        for name in Vec::from_iter(names.cloned()) {
            self.change(&name).retain(|(own, _), _| *own != kind);
        }
    }

    fn change(&mut self, namespace: &str) -> &mut BTreeMap<(Kind, Arc<str>), Arc<Observed>> {
        self.changes += 1;
        let namespace = Arc::make_mut(Arc::make_mut(&mut self.namespaces).entry(namespace.into()).or_default());
        namespace.version = self.changes;
        namespace.relations.take();
        &mut namespace.objects
    }

    /// Differs after any change in the namespace, or with `None` after any change at all.
    pub fn version(&self, namespace: Option<&str>) -> u64 {
        namespace.map_or(self.changes, |name| self.namespaces.get(name).map_or(0, |namespace| namespace.version))
    }

    /// A manifest gives a namespace to a cluster-scoped custom kind too, so both places are tried.
    pub fn get(&self, id: &ObjectId) -> Option<&Arc<Observed>> {
        let key = (Kind::of(id), id.name.as_str().into());
        [id.namespace.as_str(), ""].iter().find_map(|namespace| self.namespaces.get(*namespace)?.objects.get(&key))
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Arc<Observed>> {
        self.namespaces.get(namespace).into_iter().flat_map(|namespace| namespace.objects.values())
    }

    /// Those of one kind whose names begin with `prefix`.
    pub fn of_kind<'a>(
        &'a self,
        kind: Kind,
        namespace: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Observed>> {
        let from =
            self.namespaces.get(namespace).into_iter().flat_map(move |it| it.objects.range((kind, prefix.into())..));
        from.take_while(move |((own, name), _)| *own == kind && name.starts_with(prefix)).map(|(_, object)| object)
    }

    pub fn owned_by(&self, owner: &Observed) -> Vec<Arc<Observed>> {
        let places: Vec<&Arc<Namespace>> = if owner.namespace.is_empty() && owner.kind.is_custom() {
            self.namespaces.values().collect()
        } else {
            Vec::from_iter(self.namespaces.get(owner.namespace.as_str()))
        };
        places.into_iter().filter_map(|it| it.relations().dependents.get(&owner.uid)).flatten().cloned().collect()
    }

    /// The custom objects that own a Secret, or name it as their output.
    pub fn writers_of(&self, secret: &ObjectId) -> Vec<Arc<Observed>> {
        let Some(relations) = self.namespaces.get(secret.namespace.as_str()).map(|it| it.relations()) else {
            return Vec::new();
        };
        let owners = self.get(secret).into_iter().flat_map(|secret| &secret.owners);
        let owners = owners.filter_map(|(_, uid)| relations.custom_by_uid.get(uid));
        owners.chain(relations.writers.get(&secret.name).into_iter().flatten()).cloned().collect()
    }

    /// The custom kinds that own something here. One of them may stand between an operator's object and its pods.
    pub fn custom_owner_kinds(&self, namespace: &str) -> impl Iterator<Item = Kind> {
        self.namespaces.get(namespace).into_iter().flat_map(|it| it.relations().custom_owner_kinds.iter().copied())
    }
}
