//! What an object says about itself, in a form that can be kept and read again as time passes.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

/// A fault may last this long before it counts, so that one restart or one failed request raises no alarm.
pub const GRACE: Duration = Duration::from_secs(30);
/// Something new that shows no fault may take this long to become ready. It is a Deployment's default deadline.
pub const STARTUP: Duration = Duration::from_secs(600);

/// Worst first. JSON shows these names, so none can be renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ObjectStatus {
    Broken,
    Waiting,
    /// Somebody has stopped it on purpose.
    Paused,
    Ok,
    /// It says nothing that hrtop understands, or it could not be read.
    Unjudged,
}

impl ObjectStatus {
    pub fn is_unready(self) -> bool {
        matches!(self, Self::Broken | Self::Waiting)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// What it is until the deadline.
    pub status: ObjectStatus,
    /// The object's own words. Only that of an unready object quotes a message, and so can hold a secret.
    pub detail: String,
    pub since: Option<Timestamp>,
    /// When it becomes broken, unless it changes first.
    pub deadline: Option<Timestamp>,
    /// What takes the place of `detail` after the deadline. It quotes no message.
    pub late_detail: Option<Box<str>>,
}

impl Judgement {
    pub fn new(status: ObjectStatus, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), since: None, deadline: None, late_detail: None }
    }

    pub fn ok(detail: impl Into<String>) -> Self {
        Self::new(ObjectStatus::Ok, detail)
    }

    pub fn waiting(detail: impl Into<String>) -> Self {
        Self::new(ObjectStatus::Waiting, detail)
    }

    pub fn broken(detail: impl Into<String>) -> Self {
        Self::new(ObjectStatus::Broken, detail)
    }

    pub fn paused(detail: impl Into<String>) -> Self {
        Self::new(ObjectStatus::Paused, detail)
    }

    pub fn unjudged(detail: impl Into<String>) -> Self {
        Self::new(ObjectStatus::Unjudged, detail)
    }

    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }

    /// It becomes broken this long after it began. If that time is not known, it keeps waiting.
    pub fn for_at_most(self, patience: Duration) -> Self {
        Self { deadline: self.since.and_then(|since| since.checked_add(patience).ok()), ..self }
    }

    /// For something that is fine now, and will not be at `deadline`.
    pub fn until(self, deadline: Timestamp, late_detail: String) -> Self {
        Self { deadline: Some(deadline), late_detail: Some(late_detail.into()), ..self }
    }

    pub fn detail_at(&self, now: Timestamp) -> &str {
        self.late_detail.as_deref().filter(|_| self.at(now) == ObjectStatus::Broken).unwrap_or(&self.detail)
    }

    pub fn at(&self, now: Timestamp) -> ObjectStatus {
        if self.deadline.is_some_and(|deadline| deadline < now) { ObjectStatus::Broken } else { self.status }
    }
}
