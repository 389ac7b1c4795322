//! Carries out one operation.

use super::Run;
use crate::action::op::Op;

impl Run<'_> {
    /// Returns what came of it, when there is more to say than the plan did.
    pub(super) async fn perform(&mut self, op: &Op) -> anyhow::Result<Option<String>> {
        let client = self.context.client();
        match op {
            Op::Nothing => {}
            Op::Patch { address, uid, generation, change, manager } => {
                self.patch(address, uid, *generation, change, manager).await?
            }
            Op::Restore { address, object } => return self.restore(address, object).await,
            Op::Apply(apply) => apply.run(client).await?,
            Op::Delete { address, uid, stamp } => self.delete(address, uid, stamp.as_deref()).await?,
            Op::Hook(hook) => self.run_hook(hook).await?,
            Op::OpenRecord { key, address, labels, body, manager } => {
                self.open_record(key, address, labels, body, manager).await?
            }
            Op::CloseRecord(_) => self.close_record().await?,
            Op::SetStatus { record, status, description, manager } => {
                self.set_status(record, *status, description.as_deref(), manager).await?
            }
            Op::AwaitIdle { address, key, abandoned } => {
                return self.await_idle(address, key, abandoned.as_deref()).await.map(Some);
            }
            Op::AwaitAnswer { address, generation, handled_before, forced_after } => {
                return self.await_answer(address, *generation, handled_before, *forced_after).await.map(Some);
            }
            Op::AwaitRollout(addresses) => self.await_rollout(addresses).await?,
        }
        Ok(None)
    }
}
