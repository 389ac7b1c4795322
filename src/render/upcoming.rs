//! The objects and the files that Flux is about to have in place of those that it has now.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::flux::SourceKey;
use crate::helm::Object;
use crate::helm::merge::prepared;
use crate::k8s::ObjectId;
use crate::store::files::Files;

/// What is not in here stays as it is in the cluster.
#[derive(Clone, Default, PartialEq)]
pub struct Upcoming {
    pub fates: BTreeMap<ObjectId, Fate>,
    /// The sources that a checkout stands in for.
    pub trees: BTreeMap<SourceKey, Tree>,
}

#[derive(Clone, PartialEq)]
pub enum Fate {
    Written(Written),
    Deleted,
    /// With the reason.
    Unknown(String),
}

#[derive(Clone, Default, PartialEq)]
pub struct Written {
    pub object: Value,
    /// What about it is not known. The cluster's value stands in for each such part.
    pub doubts: Vec<String>,
    /// The entries of a Secret that those doubts are about. With none, they may be about any.
    pub doubtful_keys: Vec<String>,
}

/// The files that a source's next artifact will have.
#[derive(Clone, PartialEq)]
pub struct Tree {
    pub files: Arc<Files>,
    /// Those of its present artifact, if that can be fetched.
    pub fetched: Option<Arc<Files>>,
    /// The hash of the commit, unless there are edits that have not been committed.
    pub commit: Option<String>,
}

impl Tree {
    /// Whether this file or folder may differ from the present artifact's.
    pub fn changes(&self, path: &str) -> bool {
        self.fetched.as_ref().is_none_or(|fetched| !fetched.below(path).eq(self.files.below(path)))
    }
}

impl Fate {
    pub fn of(object: &Value) -> Self {
        Self::Written(Written { object: prepared(object), ..Written::default() })
    }

    pub fn object(&self) -> Option<&Value> {
        if let Self::Written(written) = self { Some(&written.object) } else { None }
    }
}

impl Upcoming {
    pub fn write(&mut self, object: &Value) {
        self.fates.insert(Object::new(object.clone(), "").id, Fate::of(object));
    }

    /// The objects of this kind that will be written.
    pub fn written<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.fates.iter().filter(move |(id, _)| id.kind == kind).filter_map(|(_, fate)| fate.object())
    }
}
