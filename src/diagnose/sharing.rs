//! The objects that two releases both list.

use std::collections::HashMap;

use crate::helm::{Status, StorageKey, Summary};
use crate::k8s::ObjectId;
use crate::store::Release;

/// For each release, the objects that another release lists too, each with that other release.
#[derive(Default)]
pub struct Sharing(HashMap<StorageKey, Vec<(ObjectId, StorageKey)>>);

impl Sharing {
    pub fn among<'a>(newest: impl Iterator<Item = &'a Summary>) -> Self {
        let mut first_lister: HashMap<&ObjectId, &StorageKey> = HashMap::new();
        let mut sharing = Self::default();
        for summary in newest.filter(|summary| summary.status != Status::Uninstalled) {
            let own = &summary.meta.key;
            for listed in &summary.objects {
                let other = *first_lister.entry(&listed.id).or_insert(own);
                if other != own {
                    sharing.add(own, &listed.id, other);
                    sharing.add(other, &listed.id, own);
                }
            }
        }
        sharing
    }

    fn add(&mut self, release: &StorageKey, object: &ObjectId, other: &StorageKey) {
        self.0.entry(release.clone()).or_default().push((object.clone(), other.clone()));
    }

    pub fn of(&self, release: &Release) -> &[(ObjectId, StorageKey)] {
        release.storage().and_then(|key| self.0.get(key)).map_or(&[], Vec::as_slice)
    }

    pub fn concerns(&self, release: &Release) -> bool {
        !self.of(release).is_empty()
    }
}
