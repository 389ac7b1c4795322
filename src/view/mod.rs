//! Pure functions from redacted data to lines and pages. The dashboard scrolls them, and the commands print them.

mod checkout;
mod cluster_label;
pub mod diff;
mod documents;
mod explain;
mod filter;
mod findings;
mod glyphs;
mod hand_over;
mod history;
mod incidents;
pub mod json;
mod loop_watch;
mod markdown;
mod markdown_page;
mod matrix;
mod messages;
mod objects;
mod overview;
mod page;
mod plan;
mod preview;
mod revision_strip;
mod row;
mod shift_summary;
mod timeline;
mod timeline_entry;
mod trace;
mod verdict;

pub use checkout::{
    checkout_json, checkout_layout, checkout_markdown, checkout_page, release_markdown, release_previews,
};
pub use cluster_label::cluster_label;
pub use documents::{colour, document_page, yaml_text_page};
pub use explain::Subject;
pub use filter::Filter;
pub use findings::{blind_spot_lines, doctor_lines, finding_lines};
pub use glyphs::{revision_glyph, row_label, state_glyph, state_label, state_tone};
pub use hand_over::{Shift, markdown};
pub use history::history_table;
pub use incidents::{git_blockage, has_own_errors, incident_lines, incident_size};
pub use loop_watch::{LoopComparison, loop_page};
pub use markdown_page::{manual_page, markdown_page};
pub use matrix::{matrix_page, namesakes};
pub use messages::{events_page, log_page};
pub use objects::objects_page;
pub use overview::overview_page;
pub use page::{Link, Page};
pub use plan::{journal_page, outcome_lines, plan_page, run_page, step_line};
pub use preview::{git_json, git_page, has_manifest, preview_json, preview_page};
pub use row::{conditions_line, health_line, list_table, pods_cell, running_version, short_reason, suspension_mark};
pub use timeline::Timeline;
pub use trace::{trace_and_objects, trace_line, trace_page};
pub use verdict::{Difference, Verdict};
