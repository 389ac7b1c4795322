//! Saying in little room how far each of several clusters can be trusted.

use jiff::Timestamp;

use crate::text::{Line, Tone, age};
use crate::tui::state::UiState;
use crate::view::cluster_label;
use crate::workspace::ClusterStatus;

/// Names every cluster if there is room, or else those that are not live, or else only counts them.
pub fn freshness_of_each(ui: &UiState, room: usize) -> Line {
    let mut every = Line::default();
    let mut troubled = Line::default();
    let mut live = 0;
    for cluster in &ui.releases.clusters {
        let mut name = Line::plain(format!("  {} ", cluster_label(&cluster.id, &ui.clusters)));
        if cluster.is_readonly && !ui.is_readonly {
            name = name.and(Tone::Warn, "[read-only] ");
        }
        match trouble(cluster, ui.now) {
            Some(trouble) => {
                every = every.append(name.clone()).append(trouble.clone());
                troubled = troubled.append(name).append(trouble);
            }
            None => {
                every = every.append(name).and(Tone::Good, "●");
                live += 1;
            }
        }
    }
    let total = ui.releases.clusters.len();
    let counted = if live == total {
        Line::of(Tone::Good, "  ● all live")
    } else {
        Line::of(Tone::Bad, format!("  ○ {live} of {total} live"))
    };
    let candidates = if live == total { vec![every] } else { vec![every, troubled] };
    candidates.into_iter().find(|line| line.width() <= room).unwrap_or(counted)
}

/// Returns `None` for a cluster that is live.
fn trouble(cluster: &ClusterStatus, now: Timestamp) -> Option<Line> {
    if cluster.failure.is_some() {
        Some(Line::of(Tone::Bad, "✖ not connected"))
    } else if let Some(lost) = &cluster.stale {
        Some(Line::of(Tone::Bad, format!("○ disconnected {}", age(Some(lost.since), now))))
    } else if cluster.is_logging_in {
        Some(Line::of(Tone::Accent, "◐ logging in"))
    } else if !cluster.is_loaded {
        Some(Line::of(Tone::Accent, "◐ loading"))
    } else {
        None
    }
}
