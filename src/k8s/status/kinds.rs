//! The kinds that have a rule of their own. To add one, add a row here and a case to the tests.

use serde_json::Value;

use super::cron_job::cron_job;
use super::generic::generic;
use super::{built_in, operators};
use crate::json::Json;
use crate::k8s::judgement::{Judgement, STARTUP};
use crate::k8s::kind::Kind;

type Rule = fn(&Value) -> Judgement;

/// The API group, the kinds and their rule.
const RULES: &[(&str, &[&str], Rule)] = &[
    ("", &["Pod"], built_in::pod),
    ("", &["Service"], built_in::service),
    ("", &["PersistentVolumeClaim"], built_in::claim),
    ("", &["PersistentVolume"], generic),
    ("apps", &["Deployment", "StatefulSet", "DaemonSet"], built_in::workload),
    ("apps", &["ReplicaSet"], built_in::replica_set),
    ("batch", &["Job"], built_in::job),
    ("batch", &["CronJob"], cron_job),
    ("autoscaling", &["HorizontalPodAutoscaler"], built_in::autoscaler),
    ("policy", &["PodDisruptionBudget"], built_in::disruption_budget),
    ("networking.k8s.io", &["Ingress"], built_in::by_references),
    ("admissionregistration.k8s.io", &["ValidatingWebhookConfiguration"], built_in::by_references),
    ("admissionregistration.k8s.io", &["MutatingWebhookConfiguration"], built_in::by_references),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"], built_in::definition),
    ("cert-manager.io", &["Certificate"], operators::certificate),
    ("cert-manager.io", &["Issuer", "ClusterIssuer"], operators::ready_at_once),
    ("bitnami.com", &["SealedSecret"], operators::ready_at_once),
    ("external-secrets.io", &["ExternalSecret", "SecretStore", "ClusterSecretStore"], operators::ready_at_once),
    ("keda.sh", &["ScaledObject", "ScaledJob"], operators::scaled_object),
    ("postgresql.cnpg.io", &["Cluster"], operators::postgres_cluster),
    ("rabbitmq.com", &["RabbitmqCluster"], operators::rabbitmq_cluster),
    ("flagger.app", &["Canary"], operators::canary),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"], operators::helm_release),
    ("helm.fluxcd.io", &["HelmRelease"], operators::helm_release),
];

/// These have a status, and Helm does not wait for it.
const NOT_AWAITED: [&str; 6] = [
    "CronJob",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "Ingress",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
];

fn rule_for(kind: Kind) -> Option<Rule> {
    let row = RULES.iter().find(|(group, kinds, _)| kinds.contains(&kind.name()) && *group == kind.group());
    row.map(|(.., rule)| *rule).or(kind.is_custom().then_some(generic))
}

/// A kind such as ConfigMap has no status, and so is not worth watching.
pub fn can_be_judged(kind: Kind) -> bool {
    rule_for(kind).is_some()
}

/// Whether a wait for a rollout includes objects of this kind.
pub fn is_awaited(kind: Kind) -> bool {
    can_be_judged(kind) && (kind.is_custom() || !NOT_AWAITED.contains(&kind.name()))
}

pub fn judge(object: &Value) -> Judgement {
    let Some(rule) = rule_for(Kind::of_object(object)) else { return Judgement::unjudged("") };
    match object.time("metadata.deletionTimestamp") {
        // A pod says more about why it does not go.
        Some(since) if object.kind() != "Pod" => {
            let finalizers = object.texts("metadata.finalizers").join(", ");
            let detail = format!("it is being deleted, and waits for the finalizers [{finalizers}]");
            Judgement::waiting(detail).since(Some(since)).for_at_most(STARTUP)
        }
        _ => rule(object),
    }
}
