//! Removes a record that is corrupt, so that Helm can use its number again.

use anyhow::{anyhow, bail};

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::Gate;
use crate::action::neighbours::Neighbours;
use crate::action::removal::forget;
use crate::helm::DecodeError;
use crate::store::{RecordError, ReleaseId};

pub async fn plan(context: &Context, id: &ReleaseId, revision: u32, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    plan.title = format!("Remove the corrupt revision {revision} of {id}");
    let (store, release, _) = context.only_release(id, plan).await?;
    let record = release.record(revision).ok_or_else(|| anyhow!("{id} no longer has a revision {revision}"))?;
    let damage = match context.reader.facts(record).await {
        Err(RecordError::Unreadable(error @ (DecodeError::Corrupt(_) | DecodeError::NoPayload))) => error.to_string(),
        Err(error) => bail!("revision {revision} cannot be read, but that does not make it corrupt: {error}"),
        Ok(_) => bail!("revision {revision} can be read now"),
    };
    plan.warn("the objects stay as that revision left them; upgrade again so that Helm knows what is running");
    forget(&Gate::new(context, &store, &Neighbours::default(), &[]), vec![(record, damage)], plan).await
}
