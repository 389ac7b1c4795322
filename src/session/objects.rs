//! Reads the little that the watches do not tell about a release's objects.

use serde_json::json;

use super::examine::Examiner;
use crate::cluster::{Resource, Result, Selector, limits};
use crate::diagnose::{Member, OwnedPod, Relation};
use crate::flux::HealthChecks;
use crate::k8s::{Judgement, Kind};
use crate::store::{ReleaseReader, cpu_pool};

impl Examiner<'_> {
    pub async fn read_objects(&mut self) {
        let reader = self.reader;
        let tree = self.tree();
        for member in &tree.members {
            if let Some(quote) = member.quote() {
                reader.note_judgement(&member.id, quote, member.relation == Relation::Listed);
            }
            if let Some(pod) = member.sight.object().and_then(|object| object.pod()) {
                pod.problem.iter().for_each(|problem| reader.note_pod(pod, problem));
            }
        }
        self.result.seen.quoted = tree.inputs().quotes;

        let checks = self.release.hr.found().map(|hr| hr.health_checks.clone()).unwrap_or_default();
        let checked: Vec<&Member> =
            tree.members.iter().filter(|it| it.has_health_check && it.sight.object().is_some()).collect();
        let services: Vec<&Member> = tree.members.iter().filter(|member| member.needs_pod_list).collect();
        let (judgements, counts) = tokio::join!(
            limits::BATCH.run(checked.iter().map(|member| evaluate(reader, &checks, member))),
            limits::BATCH.run(services.iter().map(|member| count_selected_pods(reader, member))),
        );
        for (member, judgement) in checked.into_iter().zip(judgements) {
            let judgement = self.unless_unread(&member.id.to_string(), judgement).flatten();
            self.seen_for_new_tree().checked.extend(judgement.map(|judgement| (member.id.clone(), judgement)));
        }
        for (member, count) in services.into_iter().zip(counts) {
            let count = self.unless_unread("the pods", count);
            self.seen_for_new_tree().selected_pods.extend(count.map(|count| (member.id.clone(), count)));
        }
    }

    pub fn owned_pods(&self) -> Vec<OwnedPod> {
        let tree = self.tree();
        let mut pods = Vec::new();
        for (place, member) in tree.members.iter().enumerate() {
            let own = member.sight.object().and_then(|object| object.pod());
            let owned_workload = member.workload().filter(|_| member.relation == Relation::Owned);
            let of_workload = owned_workload.map_or(&[][..], |workload| self.result.seen.pods_of(&workload.key));
            let owners =
                || tree.ancestry(place).filter_map(|place| Some(tree.members.get(place)?.id.clone())).collect();
            pods.extend(own.into_iter().chain(of_workload).map(|pod| OwnedPod { pod: pod.clone(), owners: owners() }));
        }
        pods
    }
}

/// The expressions can use any field, and the watch keeps few. `None` if the object has gone meanwhile.
async fn evaluate(reader: &ReleaseReader, checks: &HealthChecks, member: &Member) -> Result<Option<Judgement>> {
    let id = &member.id;
    let Some(api_version) = checks.api_version_for(Kind::of(id)) else { return Ok(None) };
    let address = reader.client().nearest_resource(api_version, &id.kind).await?.at(&id.namespace, &id.name);
    let Some(live) = reader.client().get(&address).await? else { return Ok(None) };
    let checks = checks.clone();
    let judgement = cpu_pool::run(move || checks.judge(&live)).await.ok();
    Ok(judgement.inspect(|judgement| reader.note_judgement(id, judgement, member.relation == Relation::Listed)))
}

async fn count_selected_pods(reader: &ReleaseReader, service: &Member) -> Result<usize> {
    let labels = service.sight.object().and_then(|object| object.service()).map(|service| &service.selector);
    let selector = Selector::text_of(&json!({"matchLabels": labels}));
    let query = Resource::POD.all().within(&service.id.namespace).labelled(selector).metadata().cached();
    Ok(reader.client().list_text(&query).await?.items.len())
}
