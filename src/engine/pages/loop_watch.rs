//! Follows an upgrade loop for as long as it lasts, in bounded memory.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, PoisonError};

use jiff::Timestamp;

use super::{Link, Page, finding_lines};
use crate::diagnose::{Code, Rhythm};
use crate::diff::{Change, changes, manifest_changes};
use crate::engine::{Revision, Row, Session};
use crate::fleet::ReleaseId;
use crate::helm::{Record, Summary};
use crate::mask::Mask;
use crate::text::{Line, Tone, age, ago, count, span, table};

const KEPT_GROUPS: usize = 200;
const KEPT_FIELDS: usize = 200;
const KEPT_VALUES: usize = 6;
const KEPT_TIMES: usize = 12;
/// How far back the watch starts.
const BACKLOG: usize = 10;
const ABOUT_LOOPS: [Code; 3] = [Code::UpgradeLoop, Code::ContestedRelease, Code::UnstableRender];

#[derive(Clone, Default)]
pub struct LoopLog {
    release: Option<ReleaseId>,
    last: Option<(Arc<Record>, Arc<Summary>)>,
    /// Newest first, as are the times and each field's values.
    groups: VecDeque<Group>,
    times: VecDeque<Timestamp>,
    fields: HashMap<String, (usize, VecDeque<String>)>,
    total: usize,
    last_good: Option<Arc<Summary>>,
}

/// Consecutive revisions that did the same.
#[derive(Clone)]
struct Group {
    newest: Revision,
    oldest: u32,
    size: usize,
}

impl Session {
    /// Takes in the revisions that have come since the last call.
    pub async fn watch_loop(&self, row: &Row) -> Page {
        let (release, stored) = (&row.release, || self.loop_log.lock().unwrap_or_else(PoisonError::into_inner));
        let newest = release.newest().map_or(0, |newest| newest.revision);
        let is_current = |log: &LoopLog| {
            log.release.as_ref() == Some(&release.id)
                && log.last.as_ref().is_none_or(|(record, _)| record.revision() <= newest)
        };
        let mut log = Some(stored().clone())
            .filter(is_current)
            .unwrap_or_else(|| LoopLog { release: Some(release.id.clone()), ..LoopLog::default() });
        let mut mask = self.mask_of(release, usize::MAX).await;
        let done = log.last.as_ref().map_or(0, |(record, _)| record.revision());
        // A revision is taken in once its outcome is known.
        let fresh = release
            .records
            .iter()
            .filter(|meta| meta.revision > done && !(meta.revision == newest && meta.status.is_in_flight()))
            .collect::<Vec<_>>();
        for meta in fresh.iter().skip(fresh.len().saturating_sub(BACKLOG)) {
            let Ok((record, summary)) = self.reader.records.body(meta).await else { continue };
            let (revision, _) =
                self.revision(meta, log.last.as_ref().map(|(record, _)| &record.meta), Some(&mask)).await;
            mask.absorb(&summary.mask);
            mask.learn_values(record.values());
            log.last.as_ref().inspect(|(_, earlier)| mask.absorb(&earlier.mask));
            log.note_last_good(&record, &summary).into_iter().for_each(|good| self.reader.records.pin(good));
            log.add(record, summary, revision, &mask);
        }
        let page = log.page(row, self.now());
        *stored() = log;
        page
    }
}

impl LoopLog {
    /// The last good revision is the newest that worked and is not the loop's own repeat. Returns its body when it changes.
    fn note_last_good(&mut self, record: &Arc<Record>, summary: &Arc<Summary>) -> Option<Arc<Record>> {
        let repeats = |earlier: &Summary| {
            earlier.chart.plain_version() == summary.chart.plain_version()
                && earlier.untyped_values_hash == summary.untyped_values_hash
        };
        let (good, good_summary) = match &self.last {
            None if summary.has_worked() => (record, summary),
            Some((before, earlier)) if earlier.has_worked() && !repeats(earlier) => (before, earlier),
            _ => return None,
        };
        self.last_good = Some(good_summary.clone());
        Some(good.clone())
    }

    fn add(&mut self, record: Arc<Record>, summary: Arc<Summary>, revision: Revision, mask: &Mask) {
        if let Some((before, _)) = self.last.take() {
            let values = changes(&mask.value(before.values()), &mask.value(record.values()))
                .into_iter()
                .map(|change| (format!("values {}", change.path), change));
            let objects = manifest_changes(&before, &record, mask)
                .into_iter()
                .map(|(id, change)| (format!("{id} {}", change.path.tail(2)), change));
            values.chain(objects).for_each(|(field, change)| self.count(field, &change));
        }
        summary.deployed_at.into_iter().for_each(|time| self.times.push_front(time));
        self.times.truncate(KEPT_TIMES);
        self.total += 1;
        match self.groups.front_mut().filter(|group| group.newest.change == revision.change && !summary.has_failed()) {
            Some(group) => (group.newest, group.size) = (revision, group.size + 1),
            None => self.groups.push_front(Group { oldest: revision.number, newest: revision, size: 1 }),
        }
        self.groups.truncate(KEPT_GROUPS);
        self.last = Some((record, summary));
    }

    fn count(&mut self, field: String, change: &Change) {
        if self.fields.len() >= KEPT_FIELDS && !self.fields.contains_key(&field) {
            return;
        }
        let shown = |value| Change::brief(value).unwrap_or_else(|| "…".into());
        let (times, values) = self.fields.entry(field).or_insert_with(|| (0, [shown(&change.before)].into()));
        *times += 1;
        values.push_front(shown(&change.after));
        values.truncate(KEPT_VALUES);
    }

    fn page(&self, row: &Row, now: Timestamp) -> Page {
        let mut page = Page::default();
        let rhythm = Rhythm::of(&Vec::from(self.times.clone()));
        let is_suspended = row.release.hr.as_ref().is_some_and(|hr| hr.is_suspended());
        let running = rhythm.filter(|rhythm| self.total >= 3 && !is_suspended && !rhythm.has_stopped(now));
        let last = ago(self.times.front().copied(), now);
        page.push(match running {
            Some(rhythm) if rhythm.is_late(now) => Line::of(Tone::Warn, "◐ Quiet").and(
                Tone::Plain,
                format!(
                    "  the last revision came {last}, and they came every {}; it may have stopped",
                    span(rhythm.cadence)
                ),
            ),
            Some(rhythm) if rhythm.per_hour() > 0 => Line::of(Tone::Bad, "↻ Running").and(
                Tone::Plain,
                format!("  a revision every {} ({} an hour), the last {last}", span(rhythm.cadence), rhythm.per_hour()),
            ),
            _ => Line::of(Tone::Good, "✔ Stopped").and(
                Tone::Plain,
                format!("  {}the last revision came {last}", if is_suspended { "it is suspended, and " } else { "" }),
            ),
        });
        page.lines.extend(self.pruning(row, running).map(|sentence| Line::indent(2).and(Tone::Dim, sentence)));
        for finding in row.findings.iter().filter(|finding| ABOUT_LOOPS.contains(&finding.code)) {
            page.push(Line::default());
            page.lines.extend(finding_lines(finding));
        }

        page.heading("Fields that keep changing");
        let mut fields: Vec<_> = self.fields.iter().collect();
        fields.sort_by_key(|(field, (times, _))| (std::cmp::Reverse(*times), !field.starts_with("values"), *field));
        let cells = |(field, (times, values)): (&String, &(usize, VecDeque<String>))| {
            vec![
                Line::of(Tone::Warn, format!("{times}×")),
                Line::of(Tone::Strong, field),
                Line::plain(values.iter().rev().cloned().collect::<Vec<_>>().join(" → ")),
            ]
        };
        page.lines.extend(table(fields.into_iter().take(10).map(cells).collect(), 2));
        page.lines.extend(
            self.fields.is_empty().then(|| Line::indent(2).and(Tone::Dim, "None: these revisions are identical.")),
        );

        page.heading(&format!("Revisions ({} seen)", self.total));
        let cells = |Group { newest, oldest, size }: &Group| {
            let numbers = if *size > 1 { format!("{}…{oldest}", newest.number) } else { newest.number.to_string() };
            let (glyph, tone) = newest.glyph();
            let times = if *size > 1 { format!("  ×{size}") } else { String::new() };
            vec![
                Line::of(tone, glyph),
                Line::of(Tone::Strong, numbers),
                Line::of(Tone::Dim, age(newest.updated, now)),
                Line::plain(&newest.change).and(Tone::Warn, times),
            ]
        };
        for (line, group) in table(self.groups.iter().map(cells).collect(), 2).into_iter().zip(&self.groups) {
            page.link(line, Some(Link::Revision(row.release.id.clone(), group.newest.number)));
        }
        page
    }

    fn pruning(&self, row: &Row, running: Option<Rhythm>) -> Option<String> {
        let (good, records) = (self.last_good.as_ref()?.revision(), &row.release.records);
        let Some(meta) = row.release.record(good) else {
            return Some(format!(
                "Helm has pruned the last good revision, {good}; it stays here to compare and roll back to"
            ));
        };
        // The limit is not stored, but a history that has lost its start is at it.
        let limit = row
            .release
            .hr
            .as_ref()
            .map(|hr| hr.max_history as usize)
            .or(records.first().filter(|oldest| oldest.revision > 1).map(|_| records.len()));
        let limit = limit.filter(|limit| *limit > 0 && meta.status != crate::helm::Status::Deployed)?;
        let left = (limit + 1).saturating_sub(records.iter().filter(|record| record.revision >= good).count()).max(1);
        let wait = span(running?.cadence * i32::try_from(left).unwrap_or(1));
        Some(format!(
            "Helm prunes the last good revision, {good}, in {} (about {wait}); it will stay here",
            count(left, "more upgrade")
        ))
    }
}
