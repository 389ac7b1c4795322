//! An event of a Kustomization or a GitRepository, cut down to what it tells of the way of a commit.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Commit, Condition, ConditionType, SourceKey};
use crate::k8s::{Event, ObjectId};
use crate::text::parse_duration;

/// Kubernetes puts this before the tenth and later of an object's similar events within ten minutes.
const COMBINED: &str = "(combined from similar events): ";

/// The kind, namespace and name of an object, as kustomize-controller lists it.
pub type ListedName = (String, String, String);

pub struct GitEvent {
    pub name: String,
    /// The object that it is about.
    pub subject: ListedName,
    pub news: GitNews,
    /// An event that is repeated keeps its first annotations, so this is the commit of its first time only.
    pub commit: Option<Commit>,
    pub first: Timestamp,
    pub last: Timestamp,
    /// How often this message has been sent.
    pub count: i64,
    /// How many events it stands for, which may have had other messages.
    pub sent: i64,
}

pub enum GitNews {
    Fetched,
    /// The objects that were written, of the kinds that lead to a release.
    Wrote(BTreeMap<ListedName, Written>),
    /// A pass has succeeded, and took this long.
    Finished(Duration),
    /// The Ready condition that the pass ended with.
    Failed(Condition),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Written {
    Created,
    #[strum(serialize = "configured", to_string = "changed")]
    Changed,
    Deleted,
}

impl GitEvent {
    pub fn new(event: &Event) -> Option<Self> {
        let last = event.last_seen?;
        let combined = event.message.strip_prefix(COMBINED);
        let message = combined.unwrap_or(&event.message);
        let noted = |key: &str| {
            let mut annotations = event.annotations.iter();
            let found =
                annotations.find(|(name, _)| name.split_once(".toolkit.fluxcd.io/").is_some_and(|it| it.1 == key));
            found.map_or("", |(_, value)| value.as_str())
        };
        let sent = event.count.max(1);
        Some(Self {
            name: event.name.clone(),
            subject: (event.object.kind.clone(), event.namespace.clone(), event.object.name.clone()),
            news: GitNews::of(event, message),
            commit: Commit::behind(noted("revision"), noted("originRevision")).filter(|_| combined.is_none()),
            first: event.first_seen.filter(|_| combined.is_none()).unwrap_or(last).min(last),
            last,
            count: if combined.is_some() { 1 } else { sent },
            sent,
        })
    }

    /// What it says was done to this object.
    pub fn wrote(&self, id: &ObjectId) -> Option<Written> {
        let GitNews::Wrote(objects) = &self.news else { return None };
        objects.get(&(id.kind.clone(), id.namespace.clone(), id.name.clone())).copied()
    }
}

impl GitNews {
    fn of(event: &Event, message: &str) -> Self {
        if event.is_warning {
            return Self::Failed(Condition {
                kind: ConditionType::Ready.as_ref().into(),
                status: "False".into(),
                reason: event.reason.clone(),
                message: message.into(),
                since: event.last_seen,
            });
        }
        if event.reason == "NewArtifact" {
            return Self::Fetched;
        }
        let took = message.strip_prefix("Reconciliation finished in ").and_then(|rest| rest.split(',').next());
        match took.and_then(|took| parse_duration(took).ok()) {
            Some(took) => Self::Finished(took),
            None => Self::Wrote(message.lines().filter_map(written_object).collect()),
        }
    }
}

/// kustomize-controller writes a line such as `HelmRelease/shop/web configured` for each object that it changed.
fn written_object(line: &str) -> Option<(ListedName, Written)> {
    let (object, verb) = line.trim().split_once(' ')?;
    let (kind, rest) = object.split_once('/')?;
    let (namespace, name) = rest.split_once('/')?;
    let is_input =
        matches!(kind, "HelmRelease" | "Kustomization" | "ConfigMap" | "Secret") || SourceKey::KINDS.contains(&kind);
    is_input.then_some(((kind.into(), namespace.into(), name.into()), verb.parse().ok()?))
}
