//! Checks that a Service's selector and ports reach some pod.

use super::references::Outcome;
use super::tree::Relation;
use super::walk::Walk;
use crate::diagnose::cause::Cause;
use crate::k8s::{Judgement, Labels, LiveWorkload, Observed, PodShape, Port, Service};
use crate::text::{count, some_of};

impl Walk<'_> {
    pub(super) fn check_service(&mut self, place: usize, object: &Observed, service: &Service) -> Option<Outcome> {
        if service.selector.is_empty() {
            return None;
        }
        let is_selected = |other: &&Observed| other.namespace == object.namespace && selects(&service.selector, other);
        let mut selected: Vec<&Observed> = self.own_objects().filter(is_selected).collect();
        if selected.is_empty() {
            selected.extend(self.store.objects.in_namespace(&object.namespace).map(AsRef::as_ref).filter(is_selected));
        }
        if !selected.is_empty() {
            return Some(Self::reaches(object, service, &selected));
        }
        self.tree.members.get_mut(place)?.needs_pod_list = true;
        Some(match self.seen.selected_pods.get(&object.id()) {
            None => Judgement::unjudged("the pods that it selects have not been read").into(),
            Some(0) => self.reaches_nothing(object, service),
            Some(pods) => Judgement::ok(format!("it selects {}", count(*pods, "pod"))).into(),
        })
    }

    fn own_objects(&self) -> impl Iterator<Item = &Observed> {
        self.tree.members.iter().filter_map(|member| member.sight.object()).map(AsRef::as_ref)
    }

    fn reaches(object: &Observed, service: &Service, selected: &[&Observed]) -> Outcome {
        let names = some_of(selected.iter().map(|object| object.id()), 2);
        let workloads = || selected.iter().filter_map(|object| object.workload());
        let is_all = |test: fn(&LiveWorkload) -> bool| workloads().filter(|it| test(it)).count() == selected.len();
        if is_all(|workload| !workload.is_reported) {
            return Judgement::unjudged(format!("it selects {names}, which has no status yet")).into();
        }
        let shapes = || selected.iter().filter_map(|object| object.pods.as_deref());
        // A container can listen on a port that it does not declare, but a name has to be declared.
        let is_missing = |port: &&Port| {
            let may_listen = |pods: &PodShape| matches!(port, Port::Number(_)) && pods.ports.is_empty();
            !shapes().any(|pods| pods.ports.contains(port) || may_listen(pods))
        };
        let missing: Vec<&Port> = service.target_ports.iter().filter(is_missing).collect();
        let is_name = |port: &Port| matches!(port, Port::Name(_));
        // Charts often keep a port for a feature that is off, after the ones that matter.
        let is_main_missing = service.target_ports.first().is_some_and(|first| is_name(first) && is_missing(&first));
        if let Some(port) = missing.first().filter(|_| is_main_missing || missing.len() == service.target_ports.len()) {
            let detail = format!("it sends traffic to port {port}, which {names} does not have");
            return Outcome::dangling(object, Cause::NoPort, detail).proved(is_name(port));
        }
        let judgement = if is_all(|workload| workload.wanted == 0) {
            Judgement::paused(format!("it selects {names}, which is at zero"))
        } else if is_all(|workload| workload.ready == 0) {
            Judgement::waiting(format!("it selects {names}, which has no ready pod"))
        } else {
            Judgement::ok(format!("it selects {names}"))
        };
        judgement.into()
    }

    /// No pod has these labels now. That is a fault unless something shows that it may be meant.
    fn reaches_nothing(&self, object: &Observed, service: &Service) -> Outcome {
        let selector = some_of(service.selector.iter().map(|(key, value)| format!("{key}={value}")), 4);
        let detail = format!("its selector {selector} matches no pod");
        let has_key =
            |key: &String| self.own_objects().any(|it| it.pods.as_ref().is_some_and(|it| it.labels.contains_key(key)));
        let (known, foreign): (Labels, Labels) =
            service.selector.clone().into_iter().partition(|(key, _)| has_key(key));
        let near = self.own_objects().find(|other| !known.is_empty() && selects(&known, other));
        let may_be_meant = match near {
            // The chart watches something that it did not make, such as the control plane.
            _ if object.namespace != self.target_namespace() => true,
            _ if foreign.is_empty() => false,
            // It is one of several ways to these pods, for a role that a pod is labelled with as it runs.
            Some(pods) => self
                .own_objects()
                .any(|other| other.service().is_some_and(|it| !it.selector.is_empty() && selects(&it.selector, pods))),
            // An operator is to make its pods.
            None => self.tree.members.iter().any(|it| {
                it.relation == Relation::Listed && it.sight.object().is_some_and(|object| object.kind.is_custom())
            }),
        };
        if may_be_meant {
            return Judgement::unjudged(detail + " now").into();
        }
        let hint = self.nearest_miss(service).map(|hint| format!("; {hint}")).unwrap_or_default();
        Outcome::dangling(object, Cause::NoEndpoints, detail + &hint)
    }

    /// How the pods that come closest differ from the selector.
    fn nearest_miss(&self, service: &Service) -> Option<String> {
        let differences = |pods: &PodShape| -> Vec<String> {
            let differing = service.selector.iter().filter(|(key, value)| pods.labels.get(*key) != Some(value));
            differing
                .map(|(key, _)| pods.labels.get(key).map_or(format!("no {key}"), |own| format!("{key}={own}")))
                .collect()
        };
        let workloads = self.own_objects().filter(|object| object.workload().is_some());
        let misses = workloads.filter_map(|object| Some((object.id(), differences(object.pods.as_deref()?))));
        let (id, differences) = misses.min_by_key(|(_, differences)| differences.len())?;
        Some(format!("those of {id} have {}", some_of(differences, 4)))
    }
}

fn selects(selector: &Labels, object: &Observed) -> bool {
    let has_all = |pods: &PodShape| selector.iter().all(|(key, value)| pods.labels.get(key) == Some(value));
    object.pods.as_deref().is_some_and(has_all) && object.pod().is_none_or(|pod| pod.is_active())
}
