//! The keys that start an action. Each only opens a plan.

use crate::action::{Cleanup, Holding, Reconcile, Request, Rollback};
use crate::diagnose::{Finding, Remedy};
use crate::k8s::workload;
use crate::query::fix_request;
use crate::redact::ShownRow;
use crate::session::Row;
use crate::store::ReleaseId;
use crate::text::{Line, Tone};
use crate::tui::command::ActionKey;
use crate::tui::state::{Choice, Dialog, Editor, FindingRef, Overlay, Screen, UiState};

const ACTION_COLUMN: usize = 16;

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
        match self {
            Self::Reconcile => Request::Reconcile(Reconcile { releases, ..Reconcile::default() }),
            Self::ReconcileFromGit => {
                Request::Reconcile(Reconcile { releases, from_git: true, ..Reconcile::default() })
            }
            Self::Suspend => Request::Suspend { releases, reason: String::new(), hold: Holding::Never },
            Self::Resume => Request::Resume { releases, skips_git: false },
            Self::SuspendKustomization => Request::SuspendKustomization { releases, reason: String::new() },
            Self::ResumeKustomization => Request::ResumeKustomization(releases),
        }
    }
}

impl UiState {
    pub(super) fn action_key(&mut self, key: ActionKey) {
        let Some(row) = self.release_to_act_on() else { return };
        let rows = self.marked_or(&row);
        match key {
            ActionKey::Fix => self.fix(&row),
            ActionKey::Reconcile => self.propose_bulk(BulkAction::Reconcile),
            ActionKey::Suspend if rows.iter().all(|row| row.is_suspended()) => self.propose_bulk(BulkAction::Resume),
            ActionKey::Suspend => self.propose_bulk(BulkAction::Suspend),
            ActionKey::Restart => self.restart(&row),
            ActionKey::Kustomization if row.has_helm_release() => self.open_picker("Git", git_choices(&rows)),
            ActionKey::Kustomization => self.say(Tone::Warn, "a plain Helm release is not applied from Git"),
            ActionKey::RollBack => {
                let revision = self.chosen_revision().filter(|chosen| Some(*chosen) != row.revision);
                self.propose(Request::Rollback(Rollback::new(row.id.release.clone(), revision)), None);
            }
            ActionKey::CleanUp => match cleanup(&rows) {
                Some(request) => self.propose(request, None),
                None => self.say(Tone::Warn, "there are no Helm records to clean up"),
            },
            ActionKey::Edit if row.has_helm_release() => {
                self.open(Screen::Editor(Box::new(Editor::new(row.id.clone()))));
            }
            ActionKey::Edit => self.say(Tone::Warn, "a plain Helm release has no spec.values to edit"),
        }
    }

    pub(super) fn propose_bulk(&mut self, action: BulkAction) {
        if let Some(row) = self.release_to_act_on() {
            self.propose(action.request(&self.marked_or(&row)), None);
        }
    }

    /// If there is none, the footer says why.
    fn release_to_act_on(&mut self) -> Option<ShownRow> {
        if self.is_readonly {
            self.say(Tone::Warn, "hrtop is read-only here");
            return None;
        }
        let row = self.selected_release().cloned();
        if row.is_none() {
            self.say(Tone::Dim, "select a release first");
        }
        row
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
        self.propose(Request::Restart(row.id.release.clone(), workloads), None);
    }

    /// The releases for an action that can take several. Marks count only while the list is in sight.
    fn marked_or(&self, selected: &ShownRow) -> Vec<ShownRow> {
        let marked: Vec<ShownRow> = self.list.marked.iter().filter_map(|id| self.releases.row(id).cloned()).collect();
        if self.is_in_list() && !marked.is_empty() { marked } else { vec![selected.clone()] }
    }

    fn fix(&mut self, row: &Row) {
        let Some(worst) = row.findings.first() else {
            let said =
                if row.is_examined() { "nothing was found that needs fixing" } else { "it has not been examined yet" };
            self.say(Tone::Dim, said);
            return;
        };
        let mut choices = Vec::new();
        for (request, finding) in distinct_fixes(row) {
            let action = Line::of(Tone::Strong, request.name().replace('-', " ")).padded(ACTION_COLUMN);
            let fixes = FindingRef { release: row.id.clone(), code: finding.code };
            choices.push((action.and(Tone::Plain, &finding.summary), Choice::Plan(Box::new(request), Some(fixes))));
        }
        match choices.as_slice() {
            [] => self.say(Tone::Warn, format!("No fix is safe to automate. {}", worst.fix)),
            [(_, only)] => self.choose(only.clone()),
            _ => self.open_picker("Fixes", choices),
        }
    }

    pub(super) fn propose(&mut self, request: Request, fixes: Option<FindingRef>) {
        let cluster = self.selected_release().map_or(&self.cluster, |row| &row.id.cluster).clone();
        let serial = self.next_serial();
        self.overlay = Some(Overlay::Dialog(Box::new(Dialog::new(cluster, request, serial, fixes))));
    }
}

fn git_choices(rows: &[ShownRow]) -> Vec<(Line, Choice)> {
    let actions = [
        ("Reconcile from Git down to the HelmRelease", BulkAction::ReconcileFromGit),
        ("Suspend the Kustomization that applies it", BulkAction::SuspendKustomization),
        ("Resume the Kustomization that applies it", BulkAction::ResumeKustomization),
    ];
    actions.map(|(text, action)| (Line::plain(text), Choice::Plan(Box::new(action.request(rows)), None))).into()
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
