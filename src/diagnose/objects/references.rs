//! Checks that what an object points at exists, and that a workload at zero is meant to be.

use super::tree::{Dangling, Member, Relation, Sight};
use super::walk::Walk;
use crate::cluster::Resource;
use crate::diagnose::cause::Cause;
use crate::k8s::{GRACE, Judgement, Kind, LiveWorkload, Need, ObjectId, ObjectStatus, Observed, Particulars, STARTUP};
use crate::text::some_of;

/// What the references of one object show.
pub(super) struct Outcome {
    pub judgement: Judgement,
    pub dangling: Option<Dangling>,
}

impl Outcome {
    /// Helm writes one object after another, so one that has only just been written gets a moment.
    pub fn dangling(object: &Observed, cause: Cause, detail: String) -> Self {
        let judgement = Judgement::waiting(detail).since(object.changed).for_at_most(GRACE).since(None);
        Self { judgement, dangling: Some(Dangling { cause, is_proved: true }) }
    }

    pub fn proved(self, is_proved: bool) -> Self {
        Self { dangling: self.dangling.map(|dangling| Dangling { is_proved, ..dangling }), ..self }
    }
}

impl From<Judgement> for Outcome {
    fn from(judgement: Judgement) -> Self {
        Self { judgement, dangling: None }
    }
}

impl Walk<'_> {
    pub(super) fn check_references(&mut self) {
        for place in 0..self.tree.members.len() {
            let Some(object) = self.object_at(place) else { continue };
            let is_listed = self.tree.members.get(place).is_some_and(|member| member.relation == Relation::Listed);
            let outcome = match &object.particulars {
                Particulars::UnboundClaim { class, has_consumer } => self.check_claim(&object, class, *has_consumer),
                // An operator knows best what its own objects should point at.
                _ if !is_listed => None,
                Particulars::Service(service) => self.check_service(place, &object, service),
                Particulars::Workload(workload) if workload.wanted == 0 => self.check_zero(&object, workload),
                // What a troubled workload lacks is told by its pods.
                Particulars::Workload(workload) if !workload.is_reported || workload.is_unsettled() => None,
                _ => self.check_needs(place, &object),
            };
            if let Some((outcome, member)) = outcome.zip(self.tree.members.get_mut(place)) {
                member.weigh(outcome, matches!(object.particulars, Particulars::UnboundClaim { .. }));
            }
        }
    }

    fn check_needs(&mut self, place: usize, object: &Observed) -> Option<Outcome> {
        if object.needs.is_empty() || object.judgement.status == ObjectStatus::Paused && object.pods.is_some() {
            return None;
        }
        let sights: Vec<(&Need, Sight)> = object.needs.iter().map(|need| (need, self.look_for(&need.target))).collect();
        for (Need { target, port }, sight) in &sights {
            let ports = sight.object().and_then(|found| found.service()?.ports.as_ref());
            if let Some(port) = port.as_ref().filter(|port| ports.is_some_and(|ports| !ports.contains(port))) {
                return Some(Outcome::dangling(
                    object,
                    Cause::NoPort,
                    format!("it points at port {port}, which {target} does not have"),
                ));
            }
            if matches!(sight, Sight::Gone | Sight::KindGone) {
                self.note_gone(target, &object.id());
                return Some(self.missing(place, object, target));
            }
        }
        // Nothing else says whether a kind without a status works.
        let has_no_status =
            !object.kind.is_custom() && object.pods.is_none() && !object.kind.is("HorizontalPodAutoscaler");
        let is_all_seen = sights.iter().all(|(_, sight)| sight.object().is_some());
        let targets = some_of(object.needs.iter().map(|need| &need.target), 2);
        let detail = format!("it points at {targets}");
        let judgement = if is_all_seen {
            Judgement::ok(detail)
        } else {
            Judgement::unjudged(detail + ", not all of which could be read")
        };
        has_no_status.then(|| judgement.into())
    }

    fn missing(&self, place: usize, object: &Observed, target: &ObjectId) -> Outcome {
        let who = if object.pods.is_some() { "its next pod needs" } else { "it points at" };
        let mut outcome = Outcome::dangling(object, Cause::Absent, format!("{who} {target}, which does not exist"));
        let writers = self.tree.members.get(place).into_iter().flat_map(|member| &member.depends_on);
        let mut writers = writers.filter_map(|writer| self.tree.members.get(*writer));
        // A certificate takes some minutes to issue.
        if let Some(writer) = writers.find(|writer| writer.judgement.status == ObjectStatus::Waiting) {
            let deadline = writer.judgement.deadline.or(object.created.and_then(|at| at.checked_add(STARTUP).ok()));
            outcome.judgement.deadline = outcome.judgement.deadline.map(|own| deadline.map_or(own, |it| it.max(own)));
        }
        outcome
    }

    fn check_claim(&mut self, claim: &Observed, class: &str, has_consumer: bool) -> Option<Outcome> {
        if class.is_empty() {
            return None;
        }
        let class = Kind::new("storage.k8s.io", "StorageClass").at("", class);
        match self.look_for(&class) {
            Sight::Gone => {
                Some(Outcome::dangling(claim, Cause::Absent, format!("it is not bound, and {class} does not exist")))
            }
            _ if has_consumer => None,
            Sight::Seen(class) => {
                let is_lazy = matches!(class.particulars, Particulars::StorageClass { waits_for_consumer: true });
                is_lazy.then(|| Judgement::paused("it is bound when a pod first needs it").into())
            }
            Sight::KindGone | Sight::NoStatus | Sight::Loading | Sight::Unread(_) => {
                Some(Judgement::unjudged("it is not bound, and its class may wait for a pod").into())
            }
        }
    }

    /// A workload at zero is fine if its chart or some scaler has put it there.
    fn check_zero(&mut self, object: &Observed, workload: &LiveWorkload) -> Option<Outcome> {
        let id = workload.key.id();
        let listed =
            self.newest()?.workloads.iter().find(|listed| listed.id.name == id.name && listed.id.kind == id.kind)?;
        // A DaemonSet wants as many pods as there are nodes for it.
        if listed.wants_no_pods || id.kind == "DaemonSet" || !workload.is_reported || workload.is_parked {
            return None;
        }
        let autoscaler = Kind::from(Resource::AUTOSCALER);
        if !matches!(self.look_for(&autoscaler.at(&id.namespace, "")), Sight::Gone) && !self.store.is_dump() {
            return None;
        }
        let mut stranded = None;
        for other in self.store.objects.in_namespace(&id.namespace) {
            match &other.particulars {
                Particulars::Autoscaler { target: Some(target), fewest } if *target == id => {
                    // KEDA keeps an autoscaler that wants one pod, and goes below that itself.
                    if *fewest == 0 || !other.owners.is_empty() {
                        return None;
                    }
                    stranded = Some(other.id());
                }
                // Flagger runs a copy, and keeps the original at zero between two deploys.
                Particulars::Workload(copy) if copy.is_controlled && copy.key.name.starts_with(&id.name) => {
                    return None;
                }
                Particulars::Custom(_) if other.kind.name() == "VerticalPodAutoscaler" => {}
                Particulars::Custom(custom) if custom.acts_on.contains(&id.name) => return None,
                _ => {}
            }
        }
        let by = workload.stopped_by.as_ref().map(|manager| format!(" by {manager}")).unwrap_or_default();
        let detail = match &stranded {
            Some(autoscaler) => {
                format!("it was scaled to zero{by}, and the autoscaler {autoscaler} never scales up from zero")
            }
            None => format!("it was scaled to zero{by}, and its chart wants pods"),
        };
        Some(Outcome::dangling(object, Cause::LeftAtZero, detail).proved(stranded.is_some()))
    }
}

impl Member {
    /// An object's own word stands, unless it has none or its references show something worse.
    fn weigh(&mut self, Outcome { judgement, dangling }: Outcome, knows_better: bool) {
        let is_silent = self.judgement.status == ObjectStatus::Unjudged && !self.has_health_check;
        if knows_better || is_silent || dangling.is_some() {
            self.judgement = judgement;
            self.dangling = dangling;
        }
    }
}
