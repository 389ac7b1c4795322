//! Remembers the pods that explained a failure, because remediation and delete policies soon remove them.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::diagnose::RememberedPod;
use crate::store::ReleaseId;

const MOST_PER_RELEASE: usize = 6;

#[derive(Default)]
pub struct RememberedPods(Mutex<HashMap<ReleaseId, Remembered>>);

/// Tells whether two attempts are attempts at the same thing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AttemptKey {
    /// A hash of the chart and the values. An install that was remediated has left no record to take it from.
    pub inputs: Option<u64>,
    pub generation: Option<i64>,
}

struct Remembered {
    key: AttemptKey,
    /// The oldest comes first.
    remembered_pods: Vec<RememberedPod>,
}

impl AttemptKey {
    fn continues(self, earlier: Self) -> bool {
        match (self.inputs, earlier.inputs) {
            (Some(inputs), Some(earlier)) => inputs == earlier,
            _ => self.generation == earlier.generation,
        }
    }
}

impl RememberedPods {
    /// Adds what has just been seen, and returns all that is known of attempts at the same thing.
    pub fn note(&self, release: &ReleaseId, key: AttemptKey, seen: Vec<RememberedPod>) -> Vec<RememberedPod> {
        let mut all = self.0.lock();
        let earlier = all.remove(release).filter(|earlier| key.continues(earlier.key));
        let inputs = key.inputs.or(earlier.as_ref().and_then(|earlier| earlier.key.inputs));
        let mut remembered_pods = earlier.map(|earlier| earlier.remembered_pods).unwrap_or_default();
        remembered_pods.retain(|old| seen.iter().all(|new| new.pod.address != old.pod.address));
        remembered_pods.extend(seen);
        let remembered_pods = remembered_pods.split_off(remembered_pods.len().saturating_sub(MOST_PER_RELEASE));
        all.insert(
            release.clone(),
            Remembered { key: AttemptKey { inputs, ..key }, remembered_pods: remembered_pods.clone() },
        );
        remembered_pods
    }

    pub fn forget(&self, release: &ReleaseId) {
        self.0.lock().remove(release);
    }

    pub fn forget_all_but(&self, existing: &HashSet<ReleaseId>) {
        self.0.lock().retain(|release, _| existing.contains(release));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::flux::{Family, HrKey};
    use crate::k8s::Pod;

    #[test]
    fn a_pod_is_remembered_until_something_else_is_attempted() {
        let id = ReleaseId::Managed(HrKey { namespace: "shop".into(), name: "web".into(), family: Family::Flux });
        let pod = Pod::new(&json!({"metadata": {"name": "web-1"}}));
        let remembered = RememberedPod { pod, at: jiff::Timestamp::UNIX_EPOCH, hook: None };
        let key = |inputs| AttemptKey { inputs, generation: Some(1) };
        let remembered_pods = RememberedPods::default();
        remembered_pods.note(&id, key(Some(1)), vec![remembered.clone()]);
        assert_eq!(remembered_pods.note(&id, key(Some(1)), vec![remembered]).len(), 1, "the same pod counts once");
        assert_eq!(remembered_pods.note(&id, key(None), Vec::new()).len(), 1, "it outlasts an uninstall");
        assert_eq!(remembered_pods.note(&id, key(Some(2)), Vec::new()).len(), 0);
    }
}
