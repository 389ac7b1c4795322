//! Carries out one operation.

use super::state::Run;
use crate::action::apply::Apply;
use crate::action::op::Op;
use crate::action::version::Outdated;

impl Run<'_> {
    /// Returns what came of it, when there is more to say than the plan did.
    pub async fn perform(&mut self, op: &Op) -> anyhow::Result<Option<String>> {
        match op {
            Op::Nothing | Op::Collected(_) => {}
            Op::Patch(patch) => self.patch(patch).await?,
            Op::Disown { address, manager } => self.disown(address, manager).await?,
            Op::Unprotect { address, protection } => return self.unprotect(address, protection).await,
            Op::Reattach { address, saved } => self.reattach(address, saved).await?,
            Op::Rebind { volume, claim } => self.rebind(volume, claim).await?,
            Op::Restore { address, object } => return self.restore(address, object).await,
            Op::Apply(apply) => return self.apply(apply).await,
            Op::Delete { address, version } => self.delete(address, version).await?,
            Op::Hook(hook) => self.run_hook(hook).await?,
            Op::OpenRecord(record) => self.open_record(record).await?,
            Op::CloseRecord(_) => self.close_record().await?,
            Op::SetStatus { record, status, description, manager } => {
                self.set_status(record, *status, description.as_deref(), manager).await?
            }
            Op::Wait(wait) => return self.wait(wait).await,
        }
        Ok(None)
    }

    pub async fn apply(&self, apply: &Apply) -> anyhow::Result<Option<String>> {
        match apply.run(self.context.client()).await {
            Ok(()) => Ok(None),
            // Nothing was going to change, so there is nothing to lose by leaving it.
            Err(error) if apply.is_unchanged() && error.is::<Outdated>() => Ok(Some(format!("left alone: {error}"))),
            Err(error) => Err(error),
        }
    }
}
