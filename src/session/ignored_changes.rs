//! Looks for what somebody has changed to no effect: a value that the chart has dropped, and a chart edited in Git.

use super::examine::Examiner;
use crate::diagnose::IdleSetting;
use crate::flux::HelmRelease;
use crate::helm::{Record, RecordMeta, Status, Summary, knows_value, template_hashes};
use crate::json::Json;
use crate::store::{ChartInGit, files};

impl Examiner<'_> {
    /// A value that no version has read may be for a library chart, so only one that an earlier version knew counts.
    pub async fn find_unread_values(&mut self) {
        let Some(newest) = self.newest().filter(|it| it.status == Status::Deployed && !it.unknown_values.is_empty())
        else {
            return;
        };
        let Some(earlier) = self.last_with_other_chart(&newest).await else { return };
        let Some(record) = self.body(&earlier).await else { return };
        let chart = record.body.at("chart");
        let dropped = newest.unknown_values.iter().filter(|path| knows_value(chart, path));
        self.result.seen.idle_settings.extend(dropped.map(|path| IdleSetting::UnreadValue {
            path: path.clone(),
            earlier_version: chart.text("metadata.version").into(),
        }));
    }

    async fn last_with_other_chart(&self, newest: &Summary) -> Option<RecordMeta> {
        let reported = self.release.hr.found().map_or(&[][..], |hr| &hr.history);
        for meta in self.release.records.iter().rev().skip(1).take(REVISIONS_SEARCHED) {
            let chart = match reported.iter().find(|reported| reported.revision == meta.revision) {
                Some(reported) => reported.chart.clone(),
                None => self.reader.facts(meta).await.ok()?.chart.clone(),
            };
            if chart.version != newest.chart.version {
                return Some(meta.clone());
            }
        }
        None
    }

    pub async fn find_unbumped_chart(&mut self) {
        let Some(hr) = self.release.hr.found() else { return };
        let Some(source) = self.store.repository_ahead_of_chart(hr).filter(|_| !self.store.is_dump()) else { return };
        let Some(newest) = self.newest().filter(|newest| newest.status == Status::Deployed) else { return };
        let Some(contents) = self.reader.repository(&source.key).await else {
            let what = format!("the files of {}", source.key);
            return self
                .reader
                .note_unread(what, "without them, a chart that was edited with no new version goes unnoticed");
        };
        let chart = files::join("", &hr.chart_name).and_then(|folder| contents.charts.get(&folder));
        // With `reconcileStrategy: Revision` or with values files, Flux adds to the version.
        let Some(chart) = chart.filter(|chart| chart.version == newest.chart.version) else { return };
        let Some(record) = self.body(&newest.meta).await else { return };
        let files = differing_files(chart, &record, hr);
        if !files.is_empty() {
            self.result.seen.idle_settings.push(IdleSetting::UnbumpedChart { files });
        }
    }
}

const REVISIONS_SEARCHED: usize = 5;

fn differing_files(in_git: &ChartInGit, deployed: &Record, hr: &HelmRelease) -> Vec<String> {
    let chart = deployed.body.at("chart");
    let mut unmatched = in_git.templates.clone();
    let mut files: Vec<String> = Vec::new();
    for (name, hash) in template_hashes(chart) {
        if unmatched.remove(name) != Some(hash) {
            files.push(name.into());
        }
    }
    // Helm leaves hidden files out of the templates.
    files.extend(unmatched.into_keys().filter(|name| !in_git.may_ignore_templates && !name.contains("/.")));
    // Helm merges the defaults of the charts that this one depends on into those that it stores.
    let has_own_defaults = chart.items("metadata.dependencies").is_empty()
        && hr.object().items("spec.chart.spec.valuesFiles").is_empty()
        && chart.at("values").is_object();
    if has_own_defaults && in_git.defaults.is_some_and(|hash| hash != Summary::hash_values(chart.at("values"))) {
        files.push("values.yaml".into());
    }
    files
}
