//! The keys that start an action. Each only opens a plan.

use crate::action::{Cleanup, Holding, Reconcile, Request, Rollback};
use crate::diagnose::{Code, Remedy};
use crate::query::fix_request;
use crate::redact::ShownRow;
use crate::session::ReleaseRef;
use crate::session::Row;
use crate::text::{Line, Tone};
use crate::tui::keymap::Command;
use crate::tui::state::{App, Choice, Dialog, Editor, Overlay, Screen};

impl App {
    pub(super) fn act(&mut self, command: Command) {
        let Some(row) = self.subject().cloned() else { return };
        if self.is_readonly {
            return self.say(Tone::Warn, "hrtop is read-only here");
        }
        let marked: Vec<ShownRow> = self
            .list
            .marked
            .iter()
            .filter(|_| self.screens.is_empty())
            .filter_map(|id| self.releases.row(id).cloned())
            .collect();
        let rows = if marked.is_empty() { vec![row.clone()] } else { marked };
        let (id, releases) = (row.id.clone(), rows.iter().map(|row| row.id.release.clone()).collect());
        let request = match command {
            Command::Reconcile => Request::Reconcile(Reconcile { releases, ..Reconcile::default() }),
            Command::Suspend if rows.iter().all(|row| row.is_suspended()) => {
                Request::Resume { releases, skips_git: false }
            }
            Command::Suspend => Request::Suspend { releases, reason: String::new(), hold: Holding::Never },
            Command::RollBack => {
                let revision = self.chosen_revision().filter(|chosen| Some(*chosen) != row.revision);
                Request::Rollback(Rollback::new(id.release, revision))
            }
            Command::CleanUp => {
                let Some(releases) = rows.iter().map(|row| row.storage().cloned()).collect() else {
                    return self.say(Tone::Warn, "there are no Helm records to clean up");
                };
                let records_only = rows.iter().any(|row| {
                    row.findings.iter().any(|finding| finding.remedy == Some(Remedy::CleanUp { records_only: true }))
                });
                Request::Cleanup(Cleanup { releases, records_only, ..Cleanup::default() })
            }
            Command::Edit if !row.has_helm_release() => {
                return self.say(Tone::Warn, "a plain Helm release has no spec.values to edit");
            }
            Command::Edit => return self.open(Screen::Editor(Box::new(Editor::new(id)))),
            _ => return self.fix(&row),
        };
        self.propose(request, None);
    }

    fn fix(&mut self, row: &Row) {
        let mut fixes: Vec<(Line, Request, Code)> = Vec::new();
        for finding in &row.findings {
            let request = fix_request(row, finding)
                .filter(|request| !fixes.iter().any(|(_, other, _)| has_same_effect(other, request)));
            fixes.extend(request.map(|request| {
                (
                    Line::of(Tone::Strong, request.name().replace('-', " "))
                        .padded(16)
                        .and(Tone::Plain, &finding.summary),
                    request,
                    finding.code,
                )
            }));
        }
        let id = row.id.clone();
        match (fixes.as_slice(), row.findings.first()) {
            ([], None) => self.say(
                Tone::Dim,
                if row.is_examined() { "nothing was found that needs fixing" } else { "it has not been examined yet" },
            ),
            ([], Some(finding)) => self.say(Tone::Warn, format!("No fix is safe to automate. {}", finding.fix)),
            ([(_, request, code)], _) => self.propose(request.clone(), Some((id, *code))),
            _ => self.pick(
                "Fixes",
                fixes
                    .into_iter()
                    .map(|(line, request, code)| (line, Choice::Fix(Box::new(request), id.clone(), code)))
                    .collect(),
                "",
            ),
        }
    }

    pub(super) fn propose(&mut self, request: Request, fixes: Option<(ReleaseRef, Code)>) {
        let cluster = self.subject().map_or(&self.cluster, |row| &row.id.cluster).clone();
        self.overlay = Some(Overlay::Dialog(Box::new(Dialog::new(cluster, request, self.next_serial(), fixes))));
    }
}

/// Two suspends differ only in the reason that they note.
fn has_same_effect(one: &Request, other: &Request) -> bool {
    one == other || matches!((one, other), (Request::Suspend { .. }, Request::Suspend { .. }))
}
