//! What becomes of an object that a plan wants to delete, and the steps that say so.

use std::fmt;

use serde_json::{Value, json};

use crate::action::op::{Op, Patch};
use crate::action::plan::{Plan, Verb};
use crate::action::version::Version;
use crate::cluster::{Address, BlindSpot};
use crate::json::Json;

/// A live object.
#[derive(Clone)]
pub struct Found {
    pub address: Address,
    pub live: Value,
}

pub enum Fate {
    Delete(Consequences),
    Keep(Obstacle),
}

#[derive(Clone)]
pub enum Obstacle {
    /// Says what would be lost. Deleting data too overrides it.
    Data(String),
    /// Says what must stay and would go. Nothing overrides it.
    Protected(String),
    Unread(BlindSpot),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Data(reason) | Self::Protected(reason) => f.write_str(reason),
            Self::Unread(spot) => write!(f, "it may own data, and {} cannot be read ({})", spot.what, spot.why),
        }
    }
}

#[derive(Default)]
pub struct Consequences {
    /// What would go too, and is spared by removing its owner references first.
    pub detached: Vec<Detached>,
    /// What goes too, each with how that comes about. Pods and their like are left out.
    pub taken: Vec<(Found, String)>,
    /// More may go than is known.
    pub unread: Option<BlindSpot>,
}

pub struct Detached {
    pub found: Found,
    /// The UIDs of the owners to remove.
    pub owners: Vec<String>,
    pub detail: String,
}

impl Consequences {
    /// Lists and backs up what the cluster takes. These steps follow the deletion that causes them.
    pub fn add_taken(self, plan: &mut Plan) {
        for (found, cause) in self.taken {
            plan.step(Verb::Delete, &found.address, cause, Op::Collected(Version::of(&found.live)));
            plan.back_up(found.live);
        }
        if let Some(spot) = self.unread {
            plan.warn(format!("{} cannot be read, so more may be deleted than this plan lists", spot.what));
            if !plan.blind_spots.contains(&spot) {
                plan.blind_spots.push(spot);
            }
        }
    }
}

/// These steps come before every deletion, because one object can have several owners.
pub fn add_detaches<'a>(fates: impl IntoIterator<Item = &'a Fate>, plan: &mut Plan) {
    for fate in fates {
        let Fate::Delete(consequences) = fate else { continue };
        for Detached { found: Found { address, live }, owners, detail } in &consequences.detached {
            if !plan.detached.insert(live.uid().into()) {
                continue;
            }
            let references = live.items("metadata.ownerReferences").iter();
            let staying: Vec<&Value> =
                references.filter(|owner| !owners.iter().any(|uid| uid == owner.text("uid"))).collect();
            let staying = if staying.is_empty() { Value::Null } else { json!(staying) };
            let patch = Patch::merge(address, live.uid(), json!({"metadata": {"ownerReferences": staying}}));
            plan.step(
                Verb::Detach,
                address,
                detail,
                Op::Patch(patch.expecting(live, &["metadata", "ownerReferences"])),
            );
            plan.back_up(live.clone());
        }
    }
}
