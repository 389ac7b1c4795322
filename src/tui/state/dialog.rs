//! An action from its plan to its report.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pane;
use crate::action::{Plan, Report, Request, Switch};
use crate::diagnose::Code;
use crate::redact::Redacted;
use crate::session::ClusterId;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone};
use crate::tui::load::Offer;
use crate::view::Page;
use crate::view::diff::DiffLayout;
use crate::view::plan_lines;

/// How long a plan is on screen, with no key pressed, before one key can confirm it. A word such as "sync",
/// typed in the list by mistake, would otherwise open a plan with its first letter and confirm it with its second.
const READING_TIME: Duration = Duration::from_secs(1);

/// Whether the key that confirms counts yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    NotDrawn,
    QuietSince(Instant),
    Lifted,
}

pub enum Phase {
    Planning,
    Refused,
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
    pub phase: Phase,
    pub typed: String,
    pub guard: Guard,
    pub option: usize,
    pub fixes: Option<(ReleaseRef, Code)>,
    pub pane: Pane,
}

impl Dialog {
    pub fn new(cluster: ClusterId, request: Request, serial: u64, fixes: Option<(ReleaseRef, Code)>) -> Self {
        let mut dialog = Self {
            title: request.name().replace('-', " "),
            cluster,
            request,
            serial,
            phase: Phase::Planning,
            typed: String::new(),
            guard: Guard::NotDrawn,
            option: 0,
            fixes,
            pane: Pane::default(),
        };
        dialog.plan_again(serial);
        dialog
    }

    pub fn plan_again(&mut self, serial: u64) {
        (self.serial, self.phase) = (serial, Phase::Planning);
        self.typed.clear();
        self.pane.fill(
            [Line::of(Tone::Dim, "Reading the cluster and making a plan…")].into_iter().collect(),
            None,
            true,
        );
    }

    /// `lead` says why there is a new plan, or how this one ended.
    pub fn show(&mut self, plan: &Redacted<Plan>, lead: Option<Line>, diff: Option<Arc<DiffLayout>>) {
        let mut page: Page =
            lead.into_iter().flat_map(|lead| [lead, Line::default()]).chain(plan_lines(plan)).collect();
        if let Some(layout) = &diff {
            page.heading(&format!("{} → {}", layout.diff.before, layout.diff.after));
        }
        self.title.clone_from(&plan.title);
        self.pane.fill(page, diff, !matches!(self.phase, Phase::Running));
    }

    pub fn offer(&mut self, offer: Offer, lead: Option<Line>) {
        let Offer { plan, diff } = offer;
        self.request = plan.request.clone();
        self.typed.clear();
        self.guard = Guard::NotDrawn;
        self.phase = Phase::Refused;
        self.show(&plan, lead, diff);
        if !plan.is_empty() {
            self.phase = Phase::Confirming(Box::new(plan));
        }
    }

    /// The request that undoes a cleanup that has run.
    pub fn undo(&self) -> Option<Request> {
        let (Phase::Ended(report), Request::Cleanup(_)) = (&self.phase, &self.request) else { return None };
        report.backup.clone().map(Request::Restore)
    }

    pub fn name_to_type(&self) -> Option<&str> {
        if let Phase::Confirming(plan) = &self.phase { plan.name_to_type.as_deref() } else { None }
    }

    pub fn note_drawn(&mut self) {
        if self.guard == Guard::NotDrawn && matches!(self.phase, Phase::Confirming(_)) {
            self.guard = Guard::QuietSince(Instant::now());
        }
    }

    /// For when no key is waiting to be handled: one that is may have been pressed long before.
    pub fn note_quiet(&mut self, now: Instant) {
        if matches!(self.guard, Guard::QuietSince(since) if now.duration_since(since) >= READING_TIME) {
            self.guard = Guard::Lifted;
        }
    }

    /// The switches that can still be turned, each with whether it is on.
    pub fn options(&self) -> Vec<(Switch, bool)> {
        if matches!(self.phase, Phase::Running | Phase::Ended(_)) { Vec::new() } else { self.request.switches() }
    }
}
