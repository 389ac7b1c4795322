//! An action from its plan to its report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::line_input::LineInput;
use super::pane::Pane;
use crate::action::{Plan, Report, Request, Switch};
use crate::app::PlanRefusal;
use crate::diagnose::Code;
use crate::redact::Redacted;
use crate::session::{ClusterId, ReleaseRef};
use crate::text::{Line, Tone};
use crate::tui::load::Offer;
use crate::view::diff::DiffLayout;
use crate::view::{Page, plan_page, run_page};

/// How long a plan is on screen, with no key pressed, before one key can confirm it. A word such as "sync",
/// typed in the list by mistake, would otherwise open a plan with its first letter and confirm it with its second.
const READING_TIME: Duration = Duration::from_secs(1);

/// One finding of one release.
#[derive(Clone)]
pub struct FindingRef {
    pub release: ReleaseRef,
    pub code: Code,
}

/// Whether the key that confirms counts yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ConfirmGuard {
    NotDrawn,
    QuietSince(Instant),
    Lifted,
}

pub enum DialogPhase {
    Planning,
    /// The request was refused, or its plan has nothing to do.
    NothingToConfirm,
    Confirming(Box<Redacted<Plan>>),
    Running,
    Ended(Box<Redacted<Report>>),
}

pub struct Dialog {
    pub cluster: ClusterId,
    pub request: Request,
    /// Tells this plan, and then its run, from every other.
    pub serial: u64,
    pub title: String,
    pub phase: DialogPhase,
    /// What has been typed of the name that a dangerous plan asks for.
    pub typed: String,
    /// The reason for a suspend, while it is being typed.
    pub reason: Option<LineInput>,
    guard: ConfirmGuard,
    /// The index of the switch under the cursor.
    pub option: usize,
    pub fixes: Option<FindingRef>,
    pub pane: Pane,
}

impl Dialog {
    pub fn new(cluster: ClusterId, request: Request, serial: u64, fixes: Option<FindingRef>) -> Self {
        let mut dialog = Self {
            title: request.name().replace('-', " "),
            cluster,
            request,
            serial,
            phase: DialogPhase::Planning,
            typed: String::new(),
            reason: None,
            guard: ConfirmGuard::NotDrawn,
            option: 0,
            fixes,
            pane: Pane::default(),
        };
        dialog.plan_again(serial);
        dialog
    }

    pub fn plan_again(&mut self, serial: u64) {
        self.serial = serial;
        self.phase = DialogPhase::Planning;
        self.typed.clear();
        self.pane.rewind();
        self.pane.fill(Page::from_iter([Line::of(Tone::Dim, "Reading the cluster and making a plan…")]), None);
    }

    /// If an option lifts the refusal, the cursor goes to it, so that `toggle_key` is all that it takes.
    pub fn refuse(&mut self, refusal: &PlanRefusal, toggle_key: &str) {
        self.phase = DialogPhase::NothingToConfirm;
        let mut message = refusal.message.to_string();
        if let Some((lead, wanted)) = &refusal.way_out
            && let Some(index) = self.options().iter().position(|(switch, _)| switch == wanted)
        {
            self.option = index;
            message = format!("{lead} the option {wanted}. Press {toggle_key} to switch it.");
        }
        self.pane.rewind();
        self.pane.fill(Pane::failure(&message), None);
    }

    /// `lead` says why there is a new plan.
    pub fn offer(&mut self, offer: Offer, lead: Option<Line>) {
        let Offer { plan, diff } = offer;
        self.request = plan.request.clone();
        self.typed.clear();
        self.guard = ConfirmGuard::NotDrawn;
        self.pane.rewind();
        self.show(&plan.title, lead, plan_page(&plan), diff);
        self.phase =
            if plan.is_empty() { DialogPhase::NothingToConfirm } else { DialogPhase::Confirming(Box::new(plan)) };
    }

    pub fn start(&mut self, run: u64, plan: &Redacted<Plan>) {
        self.serial = run;
        self.phase = DialogPhase::Running;
        self.pane.rewind();
        self.show_run(&plan.part(Report::of), Some(Line::of(Tone::Dim, "Checking that the plan is still up to date…")));
    }

    pub fn end(&mut self, report: Box<Redacted<Report>>, verdict: Line) {
        self.pane.rewind();
        self.show_run(&report, Some(verdict));
        self.phase = DialogPhase::Ended(report);
    }

    /// Keeps the reader's place.
    pub fn show_run(&mut self, report: &Redacted<Report>, lead: Option<Line>) {
        self.show(&report.plan.title, lead, run_page(report), None);
    }

    fn show(&mut self, title: &str, lead: Option<Line>, body: Page, diff: Option<Arc<DiffLayout>>) {
        let mut page = Page::default();
        if let Some(lead) = lead {
            page.push(lead);
            page.push_blank();
        }
        page.append(body);
        if let Some(layout) = &diff {
            page.heading(&format!("{} → {}", layout.diff.before, layout.diff.after));
        }
        title.clone_into(&mut self.title);
        self.pane.fill(page, diff);
    }

    /// The request that undoes a deletion that has run.
    pub fn undo(&self) -> Option<Request> {
        let DialogPhase::Ended(report) = &self.phase else { return None };
        if !self.request.kind().is_undone_by_restore() {
            return None;
        }
        report.backup.clone().map(Request::Restore)
    }

    pub fn plan_to_confirm(&self) -> Option<&Redacted<Plan>> {
        if let DialogPhase::Confirming(plan) = &self.phase { Some(plan) } else { None }
    }

    pub fn name_to_type(&self) -> Option<&str> {
        self.plan_to_confirm()?.name_to_type.as_deref()
    }

    /// Whether it has been on screen for long enough to have been read.
    pub fn has_been_read(&self) -> bool {
        self.guard == ConfirmGuard::Lifted
    }

    /// Whether one key press would now apply the plan.
    pub fn takes_confirm_key(&self) -> bool {
        self.has_been_read()
            && self.reason.is_none()
            && self.plan_to_confirm().is_some_and(|plan| plan.name_to_type.is_none())
    }

    pub fn note_drawn(&mut self) {
        if self.guard == ConfirmGuard::NotDrawn && self.plan_to_confirm().is_some() {
            self.guard = ConfirmGuard::QuietSince(Instant::now());
        }
    }

    /// Someone is typing and not reading, so the reading time starts again.
    pub fn note_typing(&mut self) {
        self.guard = ConfirmGuard::NotDrawn;
    }

    /// For when no key is waiting to be handled: one that is may have been pressed long before.
    pub fn note_quiet(&mut self, now: Instant) {
        if let ConfirmGuard::QuietSince(since) = self.guard
            && now.duration_since(since) >= READING_TIME
        {
            self.guard = ConfirmGuard::Lifted;
        }
    }

    pub fn has_started(&self) -> bool {
        match self.phase {
            DialogPhase::Running | DialogPhase::Ended(_) => true,
            DialogPhase::Planning | DialogPhase::NothingToConfirm | DialogPhase::Confirming(_) => false,
        }
    }

    /// Whether nothing is left to do but to close it.
    pub fn is_over(&self) -> bool {
        match self.phase {
            DialogPhase::NothingToConfirm | DialogPhase::Ended(_) => true,
            DialogPhase::Planning | DialogPhase::Confirming(_) | DialogPhase::Running => false,
        }
    }

    pub fn takes_reason(&self) -> bool {
        !self.has_started() && self.request.reason().is_some()
    }

    /// The switches that can still be turned, each with whether it is on.
    pub fn options(&self) -> Vec<(Switch, bool)> {
        if self.has_started() { Vec::new() } else { self.request.switches() }
    }
}
