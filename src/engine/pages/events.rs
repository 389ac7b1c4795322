//! The events of a HelmRelease, its sources and its objects, with repeats folded.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::{Page, blind_spot_lines};
use crate::cluster::{BlindSpot, Resource, group_of};
use crate::engine::{Row, Session};
use crate::json::Json;
use crate::text::{Line, Tone, age};

impl Session {
    pub async fn events(&self, row: &Row, reveal: bool) -> Page {
        let mut mask = self.mask_of(&row.release, usize::MAX).await.revealed(reveal);
        mask.absorb(&row.seen.mask);
        let subjects = self.subjects(row);
        let (mut folded, mut blind_spots) = (BTreeMap::<_, (Option<Timestamp>, i64)>::new(), Vec::new());
        for namespace in subjects.iter().map(|(namespace, ..)| namespace.clone()).collect::<BTreeSet<_>>() {
            let listed = self.reader.client().list(&Resource::EVENT.all().within(&namespace).cached()).await;
            let events = listed
                .map_err(|error| blind_spots.push(BlindSpot::new(format!("events in {namespace}"), error)))
                .unwrap_or_default();
            for event in events.iter().filter(|event| concerns(event, &subjects, row)) {
                let object = format!("{}/{}", event.text("involvedObject.kind"), event.text("involvedObject.name"));
                let (latest, count) = folded
                    .entry((
                        object,
                        event.text("reason").to_owned(),
                        event.text("message").to_owned(),
                        event.text("type") == "Warning",
                    ))
                    .or_default();
                let time = ["series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp"]
                    .into_iter()
                    .find_map(|path| event.time(path));
                *latest = time.max(*latest);
                *count = count.saturating_add(event.int("series.count").or(event.int("count")).unwrap_or(1));
            }
        }
        let mut folded: Vec<_> = folded.into_iter().collect();
        folded.sort_by_key(|(_, (latest, _))| std::cmp::Reverse(*latest));
        let mut page: Page = blind_spot_lines(&blind_spots).collect();
        if folded.is_empty() && blind_spots.is_empty() {
            page.push(Line::of(Tone::Dim, "No events. Kubernetes keeps them for about an hour."));
        }
        for ((object, reason, message, is_warning), (latest, count)) in folded {
            let (glyph, tone) = if is_warning { ("▲", Tone::Warn) } else { ("·", Tone::Plain) };
            let head = Line::of(Tone::Dim, format!("{:>4} ", age(latest, self.now())))
                .and(tone, format!("{glyph} {reason}"))
                .and(Tone::Strong, format!("  {object}"));
            page.push(head.and(Tone::Dim, if count > 1 { format!("  ×{count}") } else { String::new() }));
            page.lines.extend(mask.lines(Tone::Plain, 7, &message));
        }
        page
    }

    /// Namespace, kind and name.
    fn subjects(&self, row: &Row) -> BTreeSet<(String, String, String)> {
        let mut subjects = BTreeSet::new();
        if let Some(hr) = &row.release.hr {
            subjects.insert((hr.key.namespace.clone(), "HelmRelease".into(), hr.key.name.clone()));
            subjects.extend(
                self.snapshot()
                    .fleet
                    .sources_of(hr)
                    .into_iter()
                    .map(|(key, _)| (key.namespace.clone(), key.kind.clone(), key.name.clone())),
            );
        }
        let objects = row.seen.revisions.iter().take(1).flat_map(|newest| &newest.objects).map(|listed| &listed.id);
        subjects.extend(
            objects
                .filter(|id| !id.namespace.is_empty())
                .map(|id| (id.namespace.clone(), id.kind.clone(), id.name.clone())),
        );
        subjects.extend(
            row.seen
                .live
                .iter()
                .flat_map(|live| live.pods())
                .map(|pod| (pod.address.namespace.clone(), "Pod".into(), pod.address.name.clone())),
        );
        subjects
    }
}

fn concerns(event: &Value, subjects: &BTreeSet<(String, String, String)>, row: &Row) -> bool {
    let (object, namespace) = (event.at("involvedObject"), event.namespace());
    let has = |kind: &str, name: &str| subjects.contains(&(namespace.into(), kind.into(), name.into()));
    // A controller names what it makes after its owner: one more part for a ReplicaSet or a Job, and one more for a Pod.
    let parents = std::iter::successors(Some(object.text("name")), |name| Some(name.rsplit_once('-')?.0)).skip(1);
    match object.kind() {
        "HelmRelease" => {
            has("HelmRelease", object.text("name"))
                && row.release.hr.as_ref().is_some_and(|hr| {
                    object.some_text("apiVersion").is_none_or(|version| group_of(version) == hr.key.family.group())
                })
        }
        kind if has(kind, object.text("name")) => true,
        "ReplicaSet" | "Job" => parents.take(1).any(|name| has("Deployment", name) || has("CronJob", name)),
        "Pod" => parents.take(2).enumerate().any(|(up, name)| {
            if up == 0 { &["StatefulSet", "DaemonSet", "Job"][..] } else { &["Deployment", "CronJob"] }
                .iter()
                .any(|kind| has(kind, name))
        }),
        _ => false,
    }
}
