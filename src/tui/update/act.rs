//! The keys that start an action. Each only opens a plan.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::action::{Cleanup, HoldChoice, Reconcile, Request, Resume, Rollback, WayBack};
use crate::app::{ShownIncident, ShownRow};
use crate::diagnose::{Finding, Remedy, Root, State};
use crate::flux::Commit;
use crate::k8s::workload;
use crate::query::{fix_request, undoing};
use crate::session::{ClusterId, Row};
use crate::store::ReleaseId;
use crate::text::{Line, Tone, some_of};
use crate::tui::command::ActionKey;
use crate::tui::state::{Choice, Dialog, Editor, Entry, FindingRef, Overlay, Screen, UiState};

const ACTION_COLUMN: usize = 16;
const GIT_ACTIONS: &[(&str, BulkAction)] = &[
    ("Reconcile from Git down to the HelmRelease", BulkAction::ReconcileFromGit),
    ("Suspend the Kustomization that applies it", BulkAction::SuspendKustomization),
    ("Resume the Kustomization that applies it", BulkAction::ResumeKustomization),
];
/// A release that has a hold and is not suspended can go either way.
const HOLD_ACTIONS: &[(&str, BulkAction)] = &[
    ("Resume: remove the hold, so that Git updates it again", BulkAction::Resume),
    ("Suspend: also stop Flux from upgrading it", BulkAction::Suspend),
];

/// The actions that can take several releases at once.
#[derive(Clone, Copy)]
pub enum BulkAction {
    Reconcile,
    ReconcileFromGit,
    Suspend,
    Resume,
    SuspendKustomization,
    ResumeKustomization,
}

impl BulkAction {
    fn request(self, rows: &[ShownRow]) -> Request {
        let releases: Vec<ReleaseId> = rows.iter().map(|row| row.id.release.clone()).collect();
        // Without a reset, Flux would answer that it has given up.
        let reset = rows.iter().any(|row| row.has_used_up_retries()) && rows.iter().all(|row| row.can_reset_retries());
        match self {
            Self::Reconcile => Request::Reconcile(Reconcile { releases, reset, ..Reconcile::default() }),
            Self::ReconcileFromGit => {
                Request::Reconcile(Reconcile { releases, reset, from_git: true, ..Reconcile::default() })
            }
            Self::Suspend => Request::Suspend { releases, reason: String::new(), hold: HoldChoice::IfNeeded },
            Self::Resume => Request::Resume(Resume::new(releases)),
            Self::SuspendKustomization => Request::SuspendKustomization { releases, reason: String::new() },
            Self::ResumeKustomization => Request::ResumeKustomization(Resume::new(releases)),
        }
    }
}

impl UiState {
    pub(super) fn action_key(&mut self, key: ActionKey) {
        let rows = self.releases_to_act_on();
        let Some(row) = rows.first().cloned() else { return };
        let incident =
            self.list.selected_incident().filter(|_| self.is_in_list() && self.list.marked.is_empty()).cloned();
        match key {
            ActionKey::Fix if let Some(incident) = &incident => self.fix_incident(incident, &row),
            ActionKey::RollBack if let Some(incident) = &incident => self.roll_back_incident(incident),
            ActionKey::Edit | ActionKey::CleanUp if incident.is_some() => {
                self.say(Tone::Warn, "this action takes no incident; open it, and select or mark its releases");
            }
            ActionKey::Fix | ActionKey::Edit if rows.len() > 1 => {
                self.say(Tone::Warn, format!("this action takes one release, and {} are marked", rows.len()));
            }
            ActionKey::RollBack if rows.len() > 1 => self.roll_back_together(&rows),
            ActionKey::Restart if rows.len() > 1 => {
                self.propose_for(
                    &rows,
                    Request::Restart(rows.iter().map(|row| row.id.release.clone()).collect(), Vec::new()),
                );
            }
            ActionKey::Fix => self.fix(&row),
            ActionKey::Reconcile => self.propose_bulk(BulkAction::Reconcile),
            ActionKey::Suspend if rows.iter().all(|row| row.is_suspended()) => self.propose_bulk(BulkAction::Resume),
            ActionKey::Suspend if rows.iter().all(|row| row.is_held_out_of_git()) => {
                if let Some(cluster) = self.one_cluster(&rows) {
                    self.open_picker("Git updates are on hold", choices(&cluster, &rows, HOLD_ACTIONS));
                }
            }
            ActionKey::Suspend => self.propose_bulk(BulkAction::Suspend),
            ActionKey::Restart => self.restart(&row),
            ActionKey::Kustomization if rows.iter().all(|row| row.has_helm_release()) => {
                if let Some(cluster) = self.one_cluster(&rows) {
                    self.open_picker("Git", choices(&cluster, &rows, GIT_ACTIONS));
                }
            }
            ActionKey::Kustomization | ActionKey::Edit if rows.iter().any(|row| row.is_manager_unknown()) => {
                self.say(
                    Tone::Warn,
                    "hrtop cannot list every HelmRelease, so it cannot tell whether Flux manages this",
                );
            }
            ActionKey::Kustomization => self.say(Tone::Warn, "a plain Helm release is not applied from Git"),
            ActionKey::RollBack => {
                let revision = self.chosen_revision().filter(|chosen| Some(*chosen) != row.revision);
                self.propose(&row.id.cluster, Request::Rollback(Rollback::new(row.id.release.clone(), revision)), None);
            }
            ActionKey::CleanUp => match cleanup(&rows) {
                Some(request) => self.propose_for(&rows, request),
                None => self.say(Tone::Warn, "there are no Helm records to clean up"),
            },
            ActionKey::Edit if row.has_helm_release() => {
                if self.may_write_to(&row.id.cluster) {
                    self.open(Screen::Editor(Box::new(Editor::new(row.id.clone()))));
                }
            }
            ActionKey::Edit => self.say(Tone::Warn, "a plain Helm release has no spec.values to edit"),
        }
    }

    fn fix_incident(&mut self, incident: &ShownIncident, nearest: &Row) {
        match incident.root {
            Root::Commit(_) if incident.state == State::Held => self.propose_bulk(BulkAction::Resume),
            Root::Commit(_) => self.roll_back_incident(incident),
            _ => match incident
                .findings()
                .next()
                .and_then(|(row, finding)| Some((fix_request(row, finding)?, finding.code)))
            {
                Some((request, code)) => {
                    self.propose(&incident.cluster, request, Some(FindingRef { release: nearest.id.clone(), code }))
                }
                None => self.say(Tone::Warn, format!("hrtop has no automatic fix for this. {}", incident.advice)),
            },
        }
    }

    /// Unless a commit is the cause, only the releases whose findings point at their last deploy are rolled back.
    fn roll_back_incident(&mut self, incident: &ShownIncident) {
        if let Some(commit) = incident.root.commit() {
            return self.roll_back_from(commit, &Vec::from_iter(incident.rows().cloned()));
        }
        let suspects = incident.findings().filter_map(|(row, finding)| match finding.remedy {
            Some(Remedy::RollBack(revision)) => Some(WayBack::new(row.id.release.clone(), Some(revision))),
            _ => None,
        });
        match Vec::from_iter(suspects) {
            ways if ways.is_empty() => {
                self.say(
                    Tone::Warn,
                    format!(
                        "a rollback does not help: the cause is {}. To roll back anyway, mark the releases.",
                        incident.root
                    ),
                );
            }
            ways => self.propose(&incident.cluster, Request::Rollback(Rollback::of(ways)), None),
        }
    }

    fn roll_back_together(&mut self, rows: &[ShownRow]) {
        let commit_of =
            |row: &ShownRow| row.problems().flat_map(|finding| &finding.roots).find_map(Root::commit).cloned();
        match rows
            .first()
            .and_then(commit_of)
            .filter(|commit| rows.iter().all(|row| commit_of(row).as_ref() == Some(commit)))
        {
            Some(commit) => self.roll_back_from(&commit, rows),
            None => {
                let ways = rows.iter().map(|row| WayBack::new(row.id.release.clone(), None));
                self.propose_for(rows, Request::Rollback(Rollback::of(ways.collect())));
            }
        }
    }

    fn roll_back_from(&mut self, commit: &Commit, rows: &[ShownRow]) {
        let Some(cluster) = self.one_cluster(rows) else { return };
        let others = self.releases.rows.iter().filter(|other| other.id.cluster == cluster).map(|other| &***other);
        let rollback = undoing(commit, &Vec::from_iter(rows.iter().map(|row| &***row)), others);
        if rollback.releases.is_empty() {
            return self.say(Tone::Warn, format!("these releases ran nothing before {commit}, so correct it in Git"));
        }
        self.propose(&cluster, Request::Rollback(rollback), None);
    }

    pub(super) fn propose_bulk(&mut self, action: BulkAction) {
        let rows = self.releases_to_act_on();
        self.propose_for(&rows, action.request(&rows));
    }

    fn propose_for(&mut self, rows: &[ShownRow], request: Request) {
        if let Some(cluster) = self.one_cluster(rows) {
            self.propose(&cluster, request, None);
        }
    }

    /// The cluster that all the rows are in. If there is none, the footer says why.
    fn one_cluster(&mut self, rows: &[ShownRow]) -> Option<ClusterId> {
        let mut clusters: BTreeSet<&ClusterId> = rows.iter().map(|row| &row.id.cluster).collect();
        if clusters.len() > 1 {
            let names = some_of(clusters.iter().map(|cluster| cluster.name()), 4);
            self.say(Tone::Warn, format!("a plan is for one cluster, and the marked releases are in {names}"));
            return None;
        }
        clusters.pop_first().cloned()
    }

    /// If not, the footer says why.
    fn may_write_to(&mut self, cluster: &ClusterId) -> bool {
        let is_readonly = self.releases.cluster(cluster).is_some_and(|status| status.is_readonly);
        if is_readonly {
            self.say(Tone::Warn, format!("hrtop is read-only in {}", cluster.name()));
        }
        !is_readonly
    }

    /// A backup goes back to the context that it was made in. A lone cluster's plan checks that for itself.
    pub(super) fn restore(&mut self, backup: PathBuf, context: &str) {
        let found = self.clusters.iter().find(|cluster| !cluster.is_among_several() || cluster.name() == context);
        match found.cloned() {
            Some(cluster) => self.propose(&cluster, Request::Restore(backup), None),
            None => self.say(Tone::Warn, format!("that was done in {context}, which is not open; open it with :ctx")),
        }
    }

    /// The marked releases while the list is in sight, or else the selected one. If there is none, the footer says why.
    fn releases_to_act_on(&mut self) -> Vec<ShownRow> {
        if self.is_readonly {
            self.say(Tone::Warn, "hrtop is read-only here");
            return Vec::new();
        }
        let has_marks = self.is_in_list() && !self.list.marked.is_empty();
        let rows: Vec<ShownRow> = if has_marks {
            self.list.marked.iter().filter_map(|id| self.releases.row(id).cloned()).collect()
        } else if self.is_in_list() {
            self.list.selected_entry().into_iter().flat_map(Entry::rows).cloned().collect()
        } else {
            self.selected_release().cloned().into_iter().collect()
        };
        if rows.is_empty() {
            let message = if has_marks {
                "the marked releases no longer exist"
            } else if self.releases.is_all_loaded() {
                "select a release first"
            } else {
                "the releases are still loading; press the key again when they appear"
            };
            self.say(Tone::Dim, message);
        }
        rows
    }

    /// Without a selected object, the plan restarts every workload of the release.
    fn restart(&mut self, row: &Row) {
        let workloads = match self.selected_object() {
            Some(object) if workload::rolls_pods(&object.kind) => vec![object.clone()],
            Some(object) => {
                let said = format!("{object} cannot be restarted; select a Deployment, StatefulSet or DaemonSet");
                self.say(Tone::Warn, said);
                return;
            }
            None => Vec::new(),
        };
        self.propose(&row.id.cluster, Request::Restart(vec![row.id.release.clone()], workloads), None);
    }

    fn fix(&mut self, row: &Row) {
        let Some(worst) = row.findings.first() else {
            let said =
                if row.is_examined() { "nothing was found that needs fixing" } else { "it has not been checked yet" };
            self.say(Tone::Dim, said);
            return;
        };
        let mut choices = Vec::new();
        for (request, finding) in distinct_fixes(row) {
            let action = Line::of(Tone::Strong, request.name().replace('-', " ")).padded(ACTION_COLUMN);
            let fixes = FindingRef { release: row.id.clone(), code: finding.code };
            let plan = Choice::Plan(row.id.cluster.clone(), Box::new(request), Some(fixes));
            choices.push((action.and(Tone::Plain, &finding.summary), plan));
        }
        match choices.as_slice() {
            [] => self.say(Tone::Warn, format!("hrtop has no automatic fix for this. {}", worst.fix)),
            [(_, only)] => self.choose(only.clone()),
            _ => self.open_picker("Fixes", choices),
        }
    }

    /// A request names releases and no cluster, so whoever makes one has to say which cluster its releases are in.
    pub(super) fn propose(&mut self, cluster: &ClusterId, request: Request, fixes: Option<FindingRef>) {
        if !self.may_write_to(cluster) {
            return;
        }
        let serial = self.next_serial();
        self.overlay = Some(Overlay::Dialog(Box::new(Dialog::new(cluster.clone(), request, serial, fixes))));
    }
}

fn choices(cluster: &ClusterId, rows: &[ShownRow], actions: &[(&str, BulkAction)]) -> Vec<(Line, Choice)> {
    let plan = |action: BulkAction| Choice::Plan(cluster.clone(), Box::new(action.request(rows)), None);
    actions.iter().map(|&(text, action)| (Line::plain(text), plan(action))).collect()
}

/// Returns `None` if one of the releases has no records.
fn cleanup(rows: &[ShownRow]) -> Option<Request> {
    let mut releases = Vec::new();
    for row in rows {
        releases.push(row.storage()?.clone());
    }
    let mut findings = rows.iter().flat_map(|row| &row.findings);
    let records_only = findings.any(|finding| finding.remedy == Some(Remedy::CleanUp { records_only: true }));
    Some(Request::Cleanup(Cleanup { releases, records_only, ..Cleanup::default() }))
}

/// Of several findings with the same fix, only the worst is listed.
fn distinct_fixes(row: &Row) -> Vec<(Request, &Finding)> {
    let mut fixes: Vec<(Request, &Finding)> = Vec::new();
    for finding in &row.findings {
        if let Some(request) = fix_request(row, finding)
            && !fixes.iter().any(|(earlier, _)| has_same_effect(earlier, &request))
        {
            fixes.push((request, finding));
        }
    }
    fixes
}

/// Two suspends differ only in the reason that they note.
fn has_same_effect(one: &Request, other: &Request) -> bool {
    one == other || matches!((one, other), (Request::Suspend { .. }, Request::Suspend { .. }))
}
