//! The rules for custom kinds that the generic rule would get wrong.

use std::time::Duration;

use serde_json::Value;

use super::built_in::having;
use super::generic::{by_condition, generic};
use crate::json::Json;
use crate::k8s::judgement::{GRACE, Judgement, ObjectStatus, STARTUP};
use crate::text::stamp;

/// A backup or an archive that fails is tried again within this time.
const RETRY: Duration = Duration::from_secs(300);

fn first_fault(object: &Value, faults: &[(&str, &str, Duration)]) -> Option<Judgement> {
    faults.iter().find_map(|(kind, status, patience)| Some(by_condition(having(object, kind, status)?, *patience)))
}

/// For a kind whose controller has nothing to wait for, so that not being ready is a failure.
pub fn ready_at_once(object: &Value) -> Judgement {
    first_fault(object, &[("Ready", "False", GRACE), ("Synced", "False", GRACE)]).unwrap_or_else(|| generic(object))
}

/// It is not ready while it is issued, and may still say that it is after it has expired.
pub fn certificate(object: &Value) -> Judgement {
    let expiry = object.time("status.notAfter");
    let is_expired = object.condition("Ready").text("reason") == "Expired";
    let judgement = match having(object, "Ready", "False") {
        Some(unready) if having(object, "Issuing", "True").is_some() && !is_expired => by_condition(unready, STARTUP),
        _ => generic(object),
    };
    match expiry {
        Some(expiry) if judgement.status == ObjectStatus::Ok => {
            let time = stamp(expiry);
            Judgement::ok(format!("it is valid until {time}")).until(expiry, format!("it expired at {time}"))
        }
        _ => judgement,
    }
}

pub fn scaled_object(object: &Value) -> Judgement {
    if having(object, "Paused", "True").is_some() {
        return Judgement::paused("Paused=True");
    }
    first_fault(object, &[("Fallback", "True", GRACE)]).unwrap_or_else(|| generic(object))
}

pub fn postgres_cluster(object: &Value) -> Judgement {
    if object.annotation("cnpg.io/hibernation") == Some("on") {
        return Judgement::paused("it is hibernated");
    }
    let judgement = generic(object);
    let backups = [("ContinuousArchiving", "False", RETRY), ("LastBackupSucceeded", "False", RETRY)];
    // The condition is false while a backup runs, too.
    let is_backing_up = object.condition("LastBackupSucceeded").text("reason") == "BackupStarted";
    let fault = first_fault(object, &backups).filter(|_| !judgement.status.is_unready() && !is_backing_up);
    fault.unwrap_or(judgement)
}

pub fn rabbitmq_cluster(object: &Value) -> Judgement {
    let faults = [
        ("ReconcileSuccess", "False", GRACE),
        ("ClusterAvailable", "False", RETRY),
        ("AllReplicasReady", "False", STARTUP),
    ];
    first_fault(object, &faults).unwrap_or_else(|| generic(object))
}

/// An analysis takes as long as it is set to, and the primary serves meanwhile.
pub fn canary(object: &Value) -> Judgement {
    match object.text("status.phase") {
        phase @ ("Waiting" | "WaitingPromotion") => Judgement::paused(format!("status.phase is {phase}")),
        phase @ ("Progressing" | "Promoting" | "Finalising") => Judgement::waiting(format!("status.phase is {phase}")),
        _ => generic(object),
    }
}

/// Its message can quote its own values, so only its own row shows that.
pub fn helm_release(object: &Value) -> Judgement {
    let judgement = generic(object);
    match judgement.detail.split_once(": ") {
        Some((headline, _)) => Judgement { detail: headline.into(), ..judgement },
        None => judgement,
    }
}
