//! Reads what the checks need to know about one release.

use std::collections::BTreeSet;

use super::Depth;
use super::session::Reader;
use crate::cluster::{BlindSpot, Error, Resource};
use crate::diagnose::{Code, DesiredFacts, Examination, Facts, Rerender, Sharing, diagnose, needs_older};
use crate::diff::{as_stored, changes, manifest_changes};
use crate::fleet::{Feed, Fleet, Origin, Reach, RecordError, Release, read_desired};
use crate::flux::{Family, ValuesRef};
use crate::helm::{Summary, merge};
use crate::mask::Mask;

/// The open release has this many of its records read, for their secrets and for any that is corrupt.
pub const DEEP_REVISIONS: usize = 20;
/// Findings that live objects confirm, clear or explain.
const POINTING: [Code; 5] =
    [Code::UpgradeLoop, Code::ConfigNotRolled, Code::RetriesExhausted, Code::ReleaseFailed, Code::StuckPending];

pub struct Examined {
    pub seen: Examination,
    pub depth: Depth,
    /// Something could not be read just now, and may be next time.
    pub should_retry: bool,
}

/// Whether examining it at this depth would read anything.
pub fn needs_reading(release: &Release, depth: Depth) -> bool {
    let is_described =
        || release.newest().is_none_or(|newest| release.hr.as_ref().is_some_and(|hr| hr.snapshot_of(newest).is_some()));
    depth > Depth::Listing || (depth == Depth::Listing && (!is_described() || may_quote_references(release)))
}

/// Whether its status holds an error that could repeat a value from a Secret reference.
fn may_quote_references(release: &Release) -> bool {
    release.hr.as_ref().is_some_and(|hr| {
        hr.conditions.iter().any(|condition| condition.is_bad())
            && hr.values_from.iter().filter_map(ValuesRef::address).any(|address| address.resource == Resource::SECRET)
    })
}

pub(super) async fn examine(
    reader: &Reader,
    fleet: &Fleet,
    release: &Release,
    depth: Depth,
    is_focus: bool,
) -> Examined {
    let mask = release.hr.as_ref().map_or_else(|| Mask::new(reader.access.rules.clone()), |hr| hr.mask.clone());
    let mut examiner = Examiner {
        reader,
        fleet,
        release,
        depth,
        is_focus,
        seen: Examination { mask, ..Examination::default() },
        should_retry: false,
    };
    examiner.revisions().await;
    examiner.origin().await;
    if depth >= Depth::Checks {
        examiner.desired().await;
        examiner.rerender().await;
        examiner.unserved().await;
        if depth == Depth::Live || examiner.is_pointed_at() {
            examiner.live().await;
        }
    } else if let Some(hr) = release.hr.as_ref().filter(|_| may_quote_references(release)) {
        examiner.seen.mask.absorb(&read_desired(reader.client(), hr, None, false).await.mask);
    }
    for revision in &examiner.seen.revisions {
        reader.learn_rotated(revision, &mut examiner.seen.mask).await;
    }
    Examined { seen: examiner.seen, depth: examiner.depth, should_retry: examiner.should_retry }
}

struct Examiner<'a> {
    reader: &'a Reader,
    fleet: &'a Fleet,
    release: &'a Release,
    depth: Depth,
    is_focus: bool,
    seen: Examination,
    should_retry: bool,
}

impl Examiner<'_> {
    fn blind(&mut self, what: &str, error: impl Into<RecordError>) {
        let error = error.into();
        // A record that was pruned a moment ago is no gap: the watch is about to say so.
        if !matches!(&error, RecordError::Unavailable(error) if error.is_not_found()) {
            self.should_retry |= matches!(&error, RecordError::Unavailable(error) if error.is_passing());
            self.seen.blind_spots.push(BlindSpot::new(format!("{what} of {}", self.release.id), error));
        }
    }

    fn newest(&self) -> Option<std::sync::Arc<Summary>> {
        self.seen.revisions.first().cloned()
    }

    async fn revisions(&mut self) {
        for (position, meta) in self.release.records.iter().rev().take(DEEP_REVISIONS).enumerate() {
            let is_wanted = position == 0
                || self.is_focus
                || (self.depth >= Depth::Checks && needs_older(&self.seen.revisions, self.reader.now()));
            // Helm lists a release by its newest readable record, and so do we.
            if !is_wanted && !self.seen.revisions.is_empty() {
                break;
            }
            let records = &self.reader.records;
            let is_unread = records.known_summary(meta).is_none();
            let read = if is_unread && position == 0 && (self.is_focus || self.depth == Depth::Live) {
                records.body(meta).await.map(|(_, summary)| summary)
            } else if is_unread && self.is_focus {
                records.values(meta).await.map(|(_, summary)| summary)
            } else {
                records.summary(meta).await
            };
            match read {
                Ok(summary) => {
                    self.seen.mask.absorb(&summary.mask);
                    self.seen.revisions.push(summary);
                }
                Err(RecordError::Unreadable(error)) => {
                    self.blind(&format!("revision {}", meta.revision), error.clone());
                    self.seen.unreadable.push((meta.revision, error));
                }
                Err(error) => return self.blind("the records", error),
            }
        }
    }

    async fn origin(&mut self) {
        let Some(newest) = self.newest().filter(|_| self.release.claimants.is_empty() && self.depth != Depth::Objects)
        else {
            return;
        };
        let read_live = match self.depth {
            Depth::Listing => self.fleet.helm_releases.keys().any(|key| key.family == Family::Legacy),
            _ => matches!(self.fleet.reach(Feed::HelmReleases(Family::Legacy)), Reach::Everywhere),
        };
        match Origin::trace(self.reader.client(), &newest, read_live).await {
            Ok(origin) => self.seen.origin = origin,
            Err(error) => self.blind("the live objects", error),
        }
    }

    async fn desired(&mut self) {
        let Some(hr) = &self.release.hr else { return };
        if self.reader.client().is_dump() && !hr.applier.has_managed_fields {
            self.seen.blind_spots.push(BlindSpot::new(
                "managedFields",
                "not in the file; kubectl leaves them out without --show-managed-fields",
            ));
        }
        let (client, inline_wins) = (self.reader.client(), self.fleet.inline_values_win());
        let mut desired = read_desired(client, hr, None, inline_wins).await;
        let mut differing = Vec::new();
        if let Some(newest) = self
            .newest()
            .filter(|newest| desired.is_complete() && newest.values_hash != Summary::hash_values(&desired.values))
        {
            match self.reader.records.body(&newest.meta).await {
                Ok((record, _)) => {
                    desired.lay_over(record.values());
                    differing = changes(&as_stored(record.values()), &as_stored(&desired.values))
                        .into_iter()
                        .map(|change| change.path)
                        .collect();
                }
                Err(error) => self.blind("the records", error),
            }
        }
        self.seen.mask.absorb(&desired.mask);
        self.seen.blind_spots.extend(
            desired
                .blind_spots
                .iter()
                .map(|spot| BlindSpot::new(format!("{} of {}", spot.what, self.release.id), &spot.why)),
        );
        self.seen.desired =
            Some(DesiredFacts { differing, problems: desired.problems, changed_at: desired.changed_at });
    }

    async fn rerender(&mut self) {
        let [newest, previous, ..] = self.seen.revisions.as_slice() else { return };
        let has_same_inputs =
            newest.chart == previous.chart && newest.untyped_values_hash == previous.untyped_values_hash;
        if !has_same_inputs
            || (newest.manifest_hash, newest.values_hash) == (previous.manifest_hash, previous.values_hash)
        {
            return;
        }
        match tokio::try_join!(self.reader.records.body(&previous.meta), self.reader.records.body(&newest.meta)) {
            Ok(((before, _), (after, _))) => {
                let mask = &mut self.seen.mask;
                mask.learn_values(after.values());
                mask.exempt(after.public_names());
                let values = changes(&mask.value(before.values()), &mask.value(after.values()));
                let mut manifest = manifest_changes(&before, &after, mask);
                manifest.sort_by_key(|(_, change)| change.restarts_pods);
                self.seen.rerender = Some(Rerender { values, manifest });
            }
            Err(error) => self.blind("the records", error),
        }
    }

    async fn unserved(&mut self) {
        let Some(newest) = self.newest().filter(|_| !self.reader.client().is_dump()) else { return };
        let kinds: BTreeSet<_> =
            newest.objects.iter().map(|listed| (&listed.api_version, &listed.id.kind, &listed.id.group)).collect();
        let mut unserved = Vec::new();
        for (api_version, kind, group) in kinds.into_iter().collect::<Vec<_>>() {
            match self.reader.client().resource(api_version, kind).await {
                // A custom kind that is served at no version is a CRD that is not installed, which is another matter.
                Err(Error::NotServed(_))
                    if merge::is_built_in(group) || self.reader.client().newest_resource(group, kind).await.is_ok() =>
                {
                    unserved.push((api_version, kind))
                }
                Ok(_) | Err(Error::NotServed(_)) => {}
                Err(error) => {
                    self.seen.blind_spots.push(BlindSpot::new(format!("the kinds that {api_version} serves"), error))
                }
            }
        }
        let affected =
            newest.objects.iter().filter(|listed| unserved.contains(&(&listed.api_version, &listed.id.kind)));
        self.seen.unserved = affected.map(|listed| format!("{} at {}", listed.id, listed.api_version)).collect();
    }

    fn is_pointed_at(&self) -> bool {
        let facts = Facts {
            now: self.reader.now(),
            release: self.release,
            seen: &self.seen,
            fleet: self.fleet,
            sharing: &Sharing::default(),
        };
        diagnose(&facts).iter().any(|finding| POINTING.contains(&finding.code))
    }

    async fn live(&mut self) {
        self.depth = Depth::Live;
        let Some(newest) = self.newest() else { return };
        match self.reader.records.body(&newest.meta).await {
            Ok((record, _)) => {
                self.seen.mask.learn_values(record.values());
                let (live, blind_spots) =
                    self.reader.inspect(self.release, &record, &mut self.seen.mask, self.is_focus).await;
                self.seen.live = Some(live);
                self.seen.blind_spots.extend(blind_spots);
            }
            Err(error) => self.blind("the records", error),
        }
    }
}
