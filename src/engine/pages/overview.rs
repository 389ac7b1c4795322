//! A release at a glance: findings, conditions, objects, and the way back to Git.

use std::sync::Arc;

use super::{Link, Page, blind_spot_lines, finding_lines};
use crate::diagnose::{Live, LiveObject, Presence};
use crate::engine::{Row, Session, Snapshot};
use crate::fleet::ReleaseId;
use crate::flux::{HelmRelease, Source, SourceKey};
use crate::json::Json;
use crate::mask::Mask;
use crate::text::{Line, Tone, age, table};

/// Whether users are hurt, which is a different question from whether the deploy worked.
pub fn health_line(row: &Row) -> Line {
    let Some(live) = &row.seen.live else { return Line::of(Tone::Dim, "live objects not checked") };
    match (live.down(), live.replicas()) {
        (Some(down), _) => Line::of(Tone::Bad, format!("service down: {} has no ready pod", down.id)),
        (None, Some((ready, wanted))) if ready < wanted => {
            Line::of(Tone::Warn, format!("degraded: pods {ready}/{wanted}"))
        }
        (None, Some((ready, wanted))) if row.state.blocks_deploys() => {
            Line::of(Tone::Warn, "deploy blocked").and(Tone::Good, format!(", service up: pods {ready}/{wanted}"))
        }
        (None, Some((ready, wanted))) => Line::of(Tone::Good, format!("pods {ready}/{wanted}")),
        (None, None) => Line::of(Tone::Dim, "no workloads seen"),
    }
}

impl Session {
    pub async fn overview(&self, row: &Row, reveal: bool) -> Page {
        let (snapshot, now, release) = (self.snapshot(), self.now(), &row.release);
        let mut mask = self.mask_of(release, 1).await.revealed(reveal);
        mask.absorb(&row.seen.mask);
        let mut page = Page::default();
        let chart = format!("  {} {}", row.chart.name, row.chart.version);
        page.push(
            Line::of(row.state.tone(), row.state.to_string())
                .and(Tone::Plain, chart.trim_end())
                .and(Tone::Dim, " · ")
                .append(health_line(row)),
        );
        page.lines.extend(
            (row.findings.is_empty() && !row.why.is_empty()).then(|| Line::indent(2).and(Tone::Plain, &row.why)),
        );
        for finding in &row.findings {
            page.push(Line::default());
            page.lines.extend(finding_lines(finding));
        }
        if !row.seen.blind_spots.is_empty() {
            page.push(Line::default());
            page.lines.extend(blind_spot_lines(&row.seen.blind_spots));
        }
        if let Some(hr) = release.hr.as_ref().filter(|hr| !hr.conditions.is_empty()) {
            page.heading("Conditions");
            for condition in &hr.conditions {
                let tone = if condition.is_bad() {
                    Tone::Bad
                } else if condition.is_true() {
                    Tone::Good
                } else {
                    Tone::Warn
                };
                let head = Line::indent(2)
                    .and(tone, format!("{} {}", condition.kind, condition.status))
                    .and(Tone::Plain, format!("  {}", condition.reason));
                page.push(head.and(Tone::Dim, format!("  {}", age(condition.since, now))));
                page.lines.extend(mask.lines(Tone::Dim, 4, &condition.message));
            }
        }
        row.seen.live.as_ref().inspect(|live| objects(&mut page, live, &mask));
        page.heading("Release");
        page.lines.extend(table(self.particulars(row, &snapshot, &mask).await, 2));
        release.hr.as_ref().inspect(|hr| relations(&mut page, hr, &snapshot));
        page
    }

    async fn particulars(&self, row: &Row, snapshot: &Snapshot, mask: &Mask) -> Vec<Vec<Line>> {
        let release = &row.release;
        let entry = |name: &str, value: Line| vec![Line::of(Tone::Dim, name), value];
        let stored = release.storage().map(|key| format!(" in {}s", key.driver.resource().kind)).unwrap_or_default();
        let mut entries = vec![entry(
            "Helm",
            Line::plain(format!(
                "{}/{}{stored}, deploying to {}",
                release.storage_namespace(),
                release.helm_name(),
                row.target_namespace
            )),
        )];
        entries.extend(
            (!row.chart.app_version.is_empty()).then(|| entry("App version", Line::plain(&row.chart.app_version))),
        );
        let Some(hr) = &release.hr else { return entries };
        let every = crate::text::span(hr.interval.try_into().unwrap_or_default());
        entries.push(entry(
            "HelmRelease",
            Line::plain(format!(
                "{}, every {every}{}",
                hr.address.resource.api_version,
                if hr.is_remote { ", for a remote cluster" } else { "" }
            )),
        ));
        entries.extend(
            snapshot
                .fleet
                .sources_of(hr)
                .into_iter()
                .rev()
                .filter_map(|(key, source)| Some(entry("Source", source_line(key, source, mask)?))),
        );
        if let Some((namespace, name)) = &hr.applier.kustomization {
            let mut line = Line::plain(format!("Kustomization {namespace}/{name}"));
            let read = async {
                self.reader
                    .client()
                    .get(
                        &self
                            .reader
                            .client()
                            .newest_resource("kustomize.toolkit.fluxcd.io", "Kustomization")
                            .await?
                            .at(namespace, name),
                    )
                    .await
            };
            match read.await {
                Ok(Some(parent)) => {
                    let source = SourceKey::referenced(parent.at("spec.sourceRef"), namespace)
                        .and_then(|key| snapshot.fleet.sources.get(&key));
                    entries.push(entry(
                        "Applied by",
                        line.and(Tone::Warn, if parent.flag("spec.suspend") { " (suspended)" } else { "" }),
                    ));
                    entries.extend(source.map(|source| entry("Repository", Line::plain(mask.text(&source.url)))));
                    entries.push(entry("Path", Line::plain(parent.some_text("spec.path").unwrap_or("./"))));
                    entries.extend(
                        parent
                            .some_text("status.lastAppliedRevision")
                            .map(|commit| entry("Commit", Line::plain(commit))),
                    );
                    return entries;
                }
                Ok(None) => line = line.and(Tone::Warn, ", which no longer exists"),
                Err(error) => line = line.and(Tone::Dim, format!(" (cannot read it: {error})")),
            }
            entries.push(entry("Applied by", line));
        }
        entries
    }
}

fn source_line(key: &SourceKey, source: Option<&Source>, mask: &Mask) -> Option<Line> {
    let Some(source) = source else { return (key.kind != "HelmChart").then(|| Line::plain(key.to_string())) };
    let state = match source.failure() {
        Some(failure) => Line::of(Tone::Bad, format!("✖ {}", mask.text(&failure.message))),
        None if source.is_suspended => Line::of(Tone::Warn, "‖ suspended"),
        None => Line::of(Tone::Dim, mask.text(if source.url.is_empty() { &source.revision } else { &source.url })),
    };
    Some(Line::plain(format!("{key}  ")).append(state))
}

fn objects(page: &mut Page, live: &Live, mask: &Mask) {
    page.heading("Objects");
    let state = |object: &LiveObject| match (object.presence, &object.unready, object.replicas) {
        (Presence::Unreadable, ..) => ("?", Tone::Warn, "cannot be read".to_owned()),
        (Presence::Gone, ..) => ("✖", if object.drift.is_empty() { Tone::Dim } else { Tone::Bad }, "gone".into()),
        (_, Some(why), _) => ("◐", Tone::Warn, mask.string(why)),
        _ if !object.drift.is_empty() => ("≠", Tone::Warn, "drifted".into()),
        (.., Some((ready, wanted))) => ("✔", Tone::Good, format!("{ready} of {wanted} pods ready")),
        _ => ("✔", Tone::Good, String::new()),
    };
    let mut sorted: Vec<&LiveObject> = live.objects.iter().collect();
    sorted.sort_by_key(|object| (state(object).1 == Tone::Good, object.replicas.is_none()));
    let pod_line = |pod: &crate::helm::Pod| {
        Some(
            Line::indent(4)
                .and(Tone::Bad, "✖ ")
                .hanging()
                .and(Tone::Plain, format!("{} {}", pod.address, mask.text(pod.problem.as_ref()?))),
        )
    };
    page.lines.extend(live.hook_pods.iter().filter_map(pod_line));
    for object in sorted {
        let (glyph, tone, said) = state(object);
        page.push(
            Line::indent(2)
                .and(tone, format!("{glyph} "))
                .and(Tone::Plain, object.id.to_string())
                .and(Tone::Dim, format!("  {said}").trim_end()),
        );
        page.lines.extend(object.pods.iter().filter_map(pod_line));
    }
}

fn relations(page: &mut Page, hr: &HelmRelease, snapshot: &Snapshot) {
    let needs_it = |row: &&Arc<Row>| row.release.hr.as_ref().is_some_and(|other| other.depends_on.contains(&hr.key));
    let dependencies: Vec<ReleaseId> = hr.depends_on.iter().cloned().map(ReleaseId::Managed).collect();
    let dependants: Vec<ReleaseId> = snapshot.rows.iter().filter(needs_it).map(|row| row.release.id.clone()).collect();
    for (title, ids) in
        [("Depends on", dependencies), ("Needed by", dependants)].into_iter().filter(|(_, ids)| !ids.is_empty())
    {
        page.heading(title);
        for id in ids {
            let state = snapshot.row(&id).map(|row| Line::of(row.state.tone(), row.state.to_string()));
            let link = state.is_some().then(|| Link::Release(id.clone()));
            page.link(
                Line::indent(2)
                    .and(Tone::Plain, format!("{id}  "))
                    .append(state.unwrap_or_else(|| Line::of(Tone::Warn, "? not seen"))),
                link,
            );
        }
    }
}
