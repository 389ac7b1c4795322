//! Keeps the last lines of a pod that has crashed, because a rollback or the next deploy removes it with its log.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use super::examine::Examiner;
use crate::diagnose::{CrashLog, Tree};
use crate::k8s::{Pod, PodFault};
use crate::store::ReleaseId;

const MOST_LINES: usize = 50;
const MOST_BYTES: usize = 8 << 10;

/// One for each release, for as long as that is in trouble.
#[derive(Default)]
pub struct CrashLogs(Mutex<HashMap<ReleaseId, CrashLog>>);

impl CrashLogs {
    pub fn forget_all_but(&self, existing: &HashSet<ReleaseId>) {
        self.0.lock().retain(|release, _| existing.contains(release));
    }
}

impl Examiner<'_> {
    /// It costs one request for each release that crashes, and another only when that pod has been replaced.
    pub async fn read_crash_log(&mut self, tree: &Tree) {
        let Some(logs) = &self.cluster.crash_logs else { return };
        let id = &self.release.id;
        let pods = self.result.seen.pods.values().flatten().chain(tree.pods());
        let crashed =
            Vec::from_iter(pods.filter(|pod| pod.is_active() && pod.fault.as_ref().is_some_and(PodFault::is_crash)));
        let mut kept = logs.0.lock().get(id).cloned();
        if let Some(pod) = crashed.first()
            && !kept.as_ref().is_some_and(|kept| crashed.iter().any(|pod| pod.address == kept.pod.address))
        {
            kept = self.last_lines(pod).await.or(kept);
        }
        let is_in_trouble =
            !crashed.is_empty() || self.attempt().is_some() || self.release.hr.found().is_some_and(|hr| !hr.is_ready());
        match kept.filter(|_| is_in_trouble) {
            Some(log) => {
                self.reader.note_pod(&log.pod, &log.text);
                logs.0.lock().insert(id.clone(), log.clone());
                self.result.seen.crash_log = Some(log);
            }
            None => drop(logs.0.lock().remove(id)),
        }
    }

    /// The log is a help and no more, so a user who may not read it gets no complaint.
    async fn last_lines(&self, pod: &Pod) -> Option<CrashLog> {
        let log =
            self.reader.client().log_tail(&pod.address, &pod.container, pod.is_restarting, MOST_LINES).await.ok()?;
        // Only whole lines are dropped, since masking would not recognise a part of a secret.
        let mut bytes = 0;
        let mut lines = Vec::from_iter(log.lines().rev().take_while(|line| {
            bytes += line.len();
            bytes <= MOST_BYTES
        }));
        lines.reverse();
        Some(CrashLog { pod: pod.clone(), text: lines.join("\n") })
    }
}
