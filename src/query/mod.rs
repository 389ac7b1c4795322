//! Reads that return data. Each result is `Loaded`: it comes with the secrets that it may hold.

mod commits;
mod compare;
mod documents;
mod events;
mod fix;
mod flux_events;
mod git;
mod happening;
mod history;
mod logs;
mod loop_watch;
mod overview;
mod past_outages;
mod preview;
mod report;
mod resolve;
mod target;
mod timeline;
mod trigger;
mod uncommitted;

pub use commits::{resume_of_commit, rollback_of_commit, undoing};
pub use compare::{Aspect, Comparison, compare, compare_releases};
pub use documents::{Document, ManifestPart, Part, document, inline_values, live_object};
pub use events::{EventGroup, Events, events, object_events};
pub use fix::{commit_command, fix_command, fix_request};
pub use git::{GitComparison, compare_with_git};
pub use happening::{Episode, Happening, HappeningKind};
pub use history::{History, Revision, history};
pub use logs::{ContainerRun, Log, LogFollower, LogSource, LogState};
pub use loop_watch::{ChangingField, LoopReport, LoopWatcher, Pruning, RevisionGroup, RevisionMark};
pub use overview::{AppliedBy, AppliedFrom, ChartSource, Overview, Related, overview};
pub use preview::{
    CheckoutPreview, CheckoutRequest, CheckoutScope, CheckoutSummary, Consequence, Effort, KustomizationFailure, Named,
    Preview, PreviewFailure, ReleasePreview, Severity, Weight, chart_defaults, preview, preview_checkout,
    preview_in_checkout, preview_of_new,
};
pub use report::{HandOver, hand_over};
pub use resolve::{Naming, resolve};
pub use target::row;
pub use timeline::{TimelinePart, journal, timeline};
pub use uncommitted::{UncommittedChange, uncommitted_changes};
