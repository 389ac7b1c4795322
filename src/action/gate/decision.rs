//! What becomes of an object that a plan wants to delete, and the steps that say so.

use std::fmt;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::action::builder::PlanBuilder;
use crate::action::op::{GuardedPatch, Op};
use crate::action::plan::Verb;
use crate::action::version::Version;
use crate::cluster::BlindSpot;
use crate::helm::Summary;
use crate::json::Json;
use crate::store::ClusterObject;

pub enum Decision {
    Delete(Consequences),
    Keep(KeepReason),
}

#[derive(Clone)]
pub enum KeepReason {
    /// The text says what would be lost. `--delete-data` overrides it.
    Data(String),
    /// It is not this release's, or somebody else applies it. Nothing overrides this, or the reasons below.
    Foreign(String),
    /// This revision of another release lists it too.
    Shared(Arc<Summary>),
    Policy,
    /// The text names what uses it.
    InUse(String),
    /// The text names what must stay and would go with it.
    Protected(String),
    Unread(BlindSpot),
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(reason) | Self::Foreign(reason) | Self::InUse(reason) | Self::Protected(reason) => {
                f.write_str(reason)
            }
            Self::Shared(other) => write!(f, "it is also in the manifest of release {}", other.meta.key),
            Self::Policy => f.write_str("it has Helm's keep policy"),
            Self::Unread(spot) => {
                write!(f, "it may own data or be in use, and {} cannot be read ({})", spot.what, spot.why)
            }
        }
    }
}

#[derive(Default)]
pub struct Consequences {
    /// What would go too, and is spared by removing its owner references first.
    pub detached: Vec<Detached>,
    /// What goes too, each with how that comes about. Pods and their like are left out.
    pub taken: Vec<(ClusterObject, String)>,
    /// More may go than is known.
    pub unread: Option<BlindSpot>,
}

pub struct Detached {
    pub found: ClusterObject,
    /// The UIDs of the owners to remove.
    pub owners: Vec<String>,
    pub detail: String,
}

impl Consequences {
    /// Lists and backs up what the cluster takes. These steps follow the deletion that causes them.
    pub fn add_taken(self, plan: &mut PlanBuilder) {
        for (found, cause) in self.taken {
            plan.step(Verb::Delete, &found.address, cause, Op::Collected(Version::of(&found.live)));
            plan.back_up(found.live);
        }
        if let Some(spot) = self.unread {
            plan.warn(format!("{} cannot be read, so more may be deleted than this plan lists", spot.what));
            plan.note_blind_spot(spot);
        }
    }
}

/// These steps come before every deletion, because one object can have several owners.
pub fn add_detaches<'a>(decisions: impl IntoIterator<Item = &'a Decision>, plan: &mut PlanBuilder) {
    for decision in decisions {
        let Decision::Delete(consequences) = decision else { continue };
        for detached in &consequences.detached {
            detached.add_to(plan);
        }
    }
}

impl Detached {
    fn add_to(&self, plan: &mut PlanBuilder) {
        let ClusterObject { address, live } = &self.found;
        if plan.detached.contains(live.uid()) {
            return;
        }
        plan.detached.insert(live.uid().into());
        let mut staying = live.items("metadata.ownerReferences").to_vec();
        staying.retain(|owner| !self.owners.iter().any(|uid| uid == owner.text("uid")));
        let staying = if staying.is_empty() { Value::Null } else { json!(staying) };
        let patch = GuardedPatch::merge(address, live.uid(), json!({"metadata": {"ownerReferences": staying}}));
        let patch = patch.expecting(live, &["metadata", "ownerReferences"]);
        plan.step(Verb::Detach, address, &self.detail, Op::Patch(patch));
        plan.back_up(live.clone());
    }
}
