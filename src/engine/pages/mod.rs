//! Pages of masked, styled text. The dashboard scrolls them and the commands print them.

mod documents;
mod events;
mod finding;
mod journal;
mod logs;
mod loop_watch;
mod overview;
mod plan;
mod report;
mod timeline;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use documents::Part;
pub use finding::{blind_spot_lines, finding_lines};
pub use logs::LogSource;
pub use loop_watch::LoopLog;
pub use overview::health_line;
pub use plan::{plan_lines, step_line};

use crate::fleet::ReleaseId;
use crate::text::{Line, Tone};

/// Where Enter leads from a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    Release(ReleaseId),
    Revision(ReleaseId, u32),
    Backup(PathBuf),
}

#[derive(Default)]
pub struct Page {
    pub lines: Vec<Line>,
    /// By line.
    pub links: BTreeMap<usize, Link>,
}

impl Page {
    pub fn push(&mut self, line: Line) {
        self.lines.push(line);
    }

    fn link(&mut self, line: Line, link: Option<Link>) {
        self.links.extend(link.map(|link| (self.lines.len(), link)));
        self.push(line);
    }

    pub fn heading(&mut self, title: &str) {
        if !self.lines.is_empty() {
            self.push(Line::default());
        }
        self.push(Line::of(Tone::Accent, title));
    }
}

impl FromIterator<Line> for Page {
    fn from_iter<T: IntoIterator<Item = Line>>(lines: T) -> Self {
        Self { lines: lines.into_iter().collect(), links: BTreeMap::new() }
    }
}
