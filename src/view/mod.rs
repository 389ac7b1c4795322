//! Pure functions from redacted data to lines and pages. The dashboard scrolls them, and the commands print them.

pub mod diff;
mod documents;
mod events;
mod findings;
mod glyphs;
mod history;
mod incidents;
mod journal;
pub mod json;
mod logs;
mod loop_watch;
mod overview;
mod page;
mod plan;
mod report;
mod row;
mod timeline;
mod trace;
mod yaml;

pub use documents::document_page;
pub use events::events_page;
pub use findings::{blind_spot_lines, doctor_lines, finding_lines};
pub use glyphs::{revision_glyph, state_glyph, state_label, state_tone};
pub use history::history_table;
pub use incidents::{Incident, git_blockage, incidents};
pub use journal::journal_page;
pub use logs::log_page;
pub use loop_watch::loop_page;
pub use overview::overview_page;
pub use page::{Link, Page};
pub use plan::{plan_lines, step_line};
pub use report::{markdown, report_page};
pub use row::{activity, health_line, list_table, pods_cell};
pub use timeline::Timeline;
pub use trace::{trace_line, trace_page, trace_table};
pub use yaml::colour;
