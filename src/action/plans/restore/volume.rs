//! Gives a claim that is restored the volume that it had.

use anyhow::bail;
use serde_json::Value;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::op::Op;
use crate::action::plan::Verb;
use crate::action::version::is_terminating;
use crate::cluster::{Address, Resource};
use crate::json::Json;

/// With these, the volume controller takes a new claim to have lost its volume, and binds none to it.
const BINDING_NOTES: [&str; 3] =
    ["pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node"];

/// What became of a claim's volume.
pub enum Volume {
    /// The claim never had one, or it has been deleted.
    None,
    /// It still names the claim that was deleted, and so binds to no other.
    Released(Address),
    /// It binds by itself, as far as can be seen.
    Free,
}

impl Volume {
    pub async fn of(context: &Context, claim: &Value, is_in_backup: bool) -> anyhow::Result<Self> {
        let Some(name) = claim.some_text("spec.volumeName") else { return Ok(Self::None) };
        let address = Resource::VOLUME.at("", name);
        let live = match context.client().get(&address).await {
            Err(error) if error.is_forbidden() => return Ok(Self::Free),
            live => live?.filter(|live| !is_terminating(live)),
        };
        let Some(live) = live else {
            return Ok(if is_in_backup { Self::Free } else { Self::None });
        };
        let holder = live.at("spec.claimRef");
        if holder.is_null() {
            return Ok(Self::Free);
        }
        let (namespace, name) = (holder.text("namespace"), holder.text("name"));
        if (namespace, name) != (claim.namespace(), claim.name()) {
            bail!("{address}, which held the data of claim {}, now belongs to claim {namespace}/{name}", claim.name());
        }
        let is_doomed = live.text("spec.persistentVolumeReclaimPolicy") != "Retain";
        Ok(if is_doomed { Self::None } else { Self::Released(address) })
    }

    /// Makes a saved claim one that can be bound.
    pub fn prepare(&self, address: &Address, claim: &mut Value, plan: &mut PlanBuilder) {
        for note in BINDING_NOTES {
            claim.take_out(&["metadata", "annotations", note]);
        }
        if matches!(self, Self::None) {
            claim.take_out(&["spec", "volumeName"]);
            plan.warn_first(format!("{address} is created again without its old data, because no volume was retained"));
        }
    }

    /// For a claim that exists again, with another volume.
    pub fn refuse_unless_gone(&self, claim: &Address, name: &str) -> anyhow::Result<()> {
        if !matches!(self, Self::None) {
            bail!("{claim} has been made again, and its old data is in volume {name}; delete the new claim first");
        }
        Ok(())
    }

    /// Adds the step that follows the claim's creation. Returns the claim, if it is to become bound.
    pub fn add_to(self, claim: &Address, plan: &mut PlanBuilder) -> Option<Address> {
        if let Self::Released(volume) = &self {
            let op = Op::Rebind { volume: volume.clone(), claim: claim.clone() };
            plan.step(Verb::Update, volume, format!("bind it to {claim} again"), op);
        }
        (!matches!(self, Self::None)).then(|| claim.clone())
    }
}
