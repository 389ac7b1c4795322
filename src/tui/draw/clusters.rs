//! Naming several clusters in little room, and saying how far each can be trusted.

use jiff::Timestamp;

use crate::session::ClusterId;
use crate::text::{Line, Tone, age};
use crate::tui::state::UiState;
use crate::workspace::ClusterStatus;

/// The end of a cloud provider's long context name, as long as that still tells the clusters apart.
pub fn cluster_label<'a>(cluster: &'a ClusterId, all: &[ClusterId]) -> &'a str {
    let short = ending(cluster.name());
    let is_shared = all.iter().any(|other| other != cluster && ending(other.name()) == short);
    if is_shared { cluster.name() } else { short }
}

fn ending(context: &str) -> &str {
    context.rsplit(['/', ':']).next().unwrap_or(context)
}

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
