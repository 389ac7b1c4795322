//! What Flux does with other releases once a plan has overwritten their HelmReleases, values or sources.

use super::precautions::Precautions;
use super::release::{Aftermath, go_aheads_by, is_input_of};
use crate::action::gate::Rehearsal;
use crate::k8s::ObjectId;
use crate::store::Release;

impl Aftermath<'_> {
    /// Keeps each object whose change would make Flux lose data. `own` is the release that they belong to.
    pub async fn of_overwrites(
        self,
        own: &Release,
        mut rehearsals: Vec<&mut Rehearsal>,
    ) -> anyhow::Result<Precautions> {
        rehearsals.retain(|rehearsal| {
            let id = ObjectId::at(&rehearsal.apply.address);
            self.fleet.helm_releases.values().any(|hr| is_input_of(hr, &id)) && rehearsal.changes_object()
        });
        let written: Vec<_> = rehearsals.iter().map(|it| (it.apply.address.clone(), it.result.clone())).collect();
        let mut all = Precautions::default();
        for go_ahead in go_aheads_by(self.fleet, &written) {
            if own.claimants.iter().any(|hr| hr.uid == go_ahead.hr.uid) {
                continue;
            }
            let precautions = self.of(&go_ahead).await?;
            let Some(objection) = precautions.objection(self.delete_data) else {
                all.append(precautions);
                continue;
            };
            for rehearsal in &mut rehearsals {
                if is_input_of(&go_ahead.hr, &ObjectId::at(&rehearsal.apply.address)) {
                    rehearsal.keep(objection.into());
                }
            }
        }
        Ok(all)
    }
}
