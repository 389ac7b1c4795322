//! Keeps the last lines of a pod that has crashed, because a rollback or the next deploy removes it with its log.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::diagnose::CrashLog;
use crate::k8s::Pod;
use crate::store::{ReleaseId, ReleaseReader};

const MOST_LINES: usize = 50;
const MOST_BYTES: usize = 8 << 10;
/// A kubelet that is out of reach is likely to stay so.
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// One for each release, for as long as that is in trouble.
#[derive(Default)]
pub struct CrashLogs(Mutex<HashMap<ReleaseId, Kept>>);

#[derive(Clone, Default)]
struct Kept {
    log: Option<CrashLog>,
    /// When a log could last not be read.
    failed_at: Option<Instant>,
}

impl CrashLogs {
    pub fn forget_all_but(&self, existing: &HashSet<ReleaseId>) {
        self.0.lock().retain(|release, _| existing.contains(release));
    }

    /// It costs one request for each release that crashes, and another only when that pod has been replaced.
    pub async fn update(
        &self,
        reader: &ReleaseReader,
        id: &ReleaseId,
        crashed: &[&Pod],
        has_failed: bool,
    ) -> Option<CrashLog> {
        if crashed.is_empty() && !has_failed {
            self.0.lock().remove(id);
        }
        let mut kept = self.0.lock().get(id).cloned().unwrap_or_default();
        if let Some(pod) = crashed.first()
            && !kept.log.as_ref().is_some_and(|log| crashed.iter().any(|pod| pod.address == log.pod.address))
            && kept.failed_at.is_none_or(|then| then.elapsed() >= RETRY_AFTER)
        {
            let log = last_lines(reader, pod).await;
            kept = Kept { failed_at: log.is_none().then(Instant::now), log: log.or(kept.log) };
            self.0.lock().insert(id.clone(), kept.clone());
        }
        kept.log.inspect(|log| reader.note_pod(&log.pod, &log.text))
    }
}

/// The log is a help and no more, so a user who may not read it gets no complaint.
async fn last_lines(reader: &ReleaseReader, pod: &Pod) -> Option<CrashLog> {
    let log = reader.client().log_tail(&pod.address, &pod.container, pod.is_restarting, MOST_LINES).await.ok()?;
    // Only whole lines are dropped, since masking would not recognise a part of a secret.
    let mut bytes = 0;
    let mut lines = Vec::from_iter(log.lines().rev().take_while(|line| {
        bytes += line.len();
        bytes <= MOST_BYTES
    }));
    lines.reverse();
    Some(CrashLog { pod: pod.clone(), text: lines.join("\n") })
}
