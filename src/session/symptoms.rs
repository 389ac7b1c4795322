//! Reads the pods and events that say why a release is in trouble. A healthy release costs no request here.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::examiner::Examiner;
use super::pods::pods_of_workload;
use crate::cluster::{Query, Resource, Result};
use crate::diagnose::{UnnamedInstall, attempted_objects, needs_helm_release_events, unnamed_install, workloads_of};
use crate::flux::HelmRelease;
use crate::k8s::{Event, FaultKind, LiveWorkload, Pod, WorkloadKind};
use crate::store::ReleaseReader;

/// Each object is given as its kind, namespace and name.
type TroubledObjects = BTreeSet<(String, String, String)>;

impl Examiner<'_> {
    pub async fn read_symptoms(&mut self) {
        let reader = self.reader;
        let mut subjects = TroubledObjects::new();
        for workload in workloads_of(self.release, &self.result.seen.revisions, self.fleet) {
            if !workload.is_unsettled() {
                continue;
            }
            let pods = pods_of_workload(reader, &workload).await;
            let pods = self.unless_unread("the pods", pods).unwrap_or_default();
            subjects.extend(explained_by_events(&workload, &pods));
            self.result.seen.pods.insert(workload.key.clone(), pods);
        }
        self.read_attempt().await;
        // These come first, because they can name the objects of an attempt.
        if let Some(hr) = &self.release.hr
            && needs_helm_release_events(&self.facts())
        {
            let events = events_of(reader, hr).await;
            self.result.seen.events = self.unless_unread("the events", events).unwrap_or_default();
        }
        let facts = self.facts();
        let mut install = None;
        if self.has_failure() {
            subjects.extend(attempted_objects(&facts));
            install = unnamed_install(&facts);
        }
        let warnings = warnings_about(reader, &subjects, install.as_ref()).await;
        let warnings = self.unless_unread("the events", warnings).unwrap_or_default();
        self.result.seen.events.extend(warnings);
    }

    fn has_failure(&self) -> bool {
        let is_reported = self.release.hr.as_ref().is_some_and(|hr| hr.error().is_some());
        let is_recorded = self.attempt().is_some_and(|attempt| !attempt.status.is_in_flight());
        is_reported || is_recorded || self.facts().is_retrying()
    }
}

/// The objects whose events say more than the status of these pods does.
fn explained_by_events(workload: &LiveWorkload, pods: &[Pod]) -> TroubledObjects {
    let key = &workload.key;
    let own = (key.kind.to_string(), key.namespace.clone(), key.name.clone());
    let mut subjects = TroubledObjects::new();
    // A Deployment has a condition that says why its pods are refused.
    let lacks_pods = i64::try_from(pods.len()).is_ok_and(|existing| existing < workload.wanted);
    if lacks_pods && key.kind != WorkloadKind::Deployment {
        subjects.insert(own.clone());
    }
    for pod in pods {
        let Some(fault) = &pod.fault else { continue };
        if fault.is_crash() || !fault.is_definite() {
            subjects.insert(own.clone());
        } else if fault.kind() == FaultKind::UnboundClaim {
            let claims = pod.claims.iter();
            subjects.extend(claims.map(|claim| (Resource::CLAIM.kind.into(), key.namespace.clone(), claim.clone())));
        }
    }
    subjects
}

/// The warnings about these objects and their pods.
async fn warnings_about(
    reader: &ReleaseReader,
    objects: &TroubledObjects,
    install: Option<&UnnamedInstall<'_>>,
) -> Result<Vec<Event>> {
    let mut namespaces: BTreeSet<&str> = objects.iter().map(|(_, namespace, _)| namespace.as_str()).collect();
    namespaces.extend(install.map(UnnamedInstall::namespace));
    let queries: Vec<Query> =
        namespaces.into_iter().map(|name| Resource::EVENT.all().within(name).having("type=Warning").cached()).collect();
    let is_wanted = |event: &Event| {
        objects.iter().any(|(kind, namespace, name)| event.concerns(kind, namespace, name))
            || install.is_some_and(|install| install.may_have_made(event))
    };
    let mut warnings = Vec::new();
    for listed in join_all(queries.iter().map(|query| reader.events(query, is_wanted))).await {
        warnings.extend(listed?);
    }
    Ok(warnings)
}

async fn events_of(reader: &ReleaseReader, hr: &HelmRelease) -> Result<Vec<Event>> {
    let fields = format!("involvedObject.kind=HelmRelease,involvedObject.name={}", hr.key.name);
    reader.events(&Resource::EVENT.all().within(&hr.key.namespace).having(fields).cached(), |_| true).await
}
