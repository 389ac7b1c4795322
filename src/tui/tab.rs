//! The tabs of an open release. A tab's place in the enum gives it its key, its name in the settings and its help.

use strum::{Display, EnumIter, IntoEnumIterator};

use super::want::Topic;
use crate::query::{Aspect, Comparison};
use crate::session::ReleaseRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter)]
pub enum Tab {
    Overview,
    Values,
    Manifest,
    Desired,
    Live,
    Chart,
    Events,
    Next,
    Git,
    Objects,
}

/// What sort of content a tab has. It decides which keys the footer suggests, and whether the rail matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TabKind {
    Page,
    /// Compares the values of two revisions.
    RevisionValues,
    /// Compares the objects or files of two revisions.
    RevisionObjects,
    /// Compares what is deployed with something else.
    AgainstDeployed,
}

/// What the user has chosen to compare.
pub struct RailChoice {
    pub from: Option<u32>,
    pub to: Option<u32>,
    /// Whether values are merged over the chart's defaults.
    pub is_merged: bool,
}

impl Tab {
    pub fn help(self) -> &'static str {
        match self {
            Tab::Overview => "Overview",
            Tab::Values => "Values diff",
            Tab::Manifest => "Manifest diff",
            Tab::Desired => "Desired against deployed",
            Tab::Live => "Live against deployed",
            Tab::Chart => "Chart diff",
            Tab::Events => "Events",
            Tab::Next => "What Flux would deploy next",
            Tab::Git => "The HelmRelease against Git",
            Tab::Objects => "Its objects as a tree, each with its status",
        }
    }

    pub fn kind(self) -> TabKind {
        match self {
            Tab::Overview | Tab::Events | Tab::Objects => TabKind::Page,
            Tab::Values => TabKind::RevisionValues,
            Tab::Manifest | Tab::Chart => TabKind::RevisionObjects,
            Tab::Desired | Tab::Live | Tab::Next | Tab::Git => TabKind::AgainstDeployed,
        }
    }

    /// What has to be loaded to show it.
    pub fn topic(self, id: &ReleaseRef, choice: &RailChoice) -> Topic {
        let diff = |comparison| Topic::Diff(Box::new(comparison));
        let between_revisions = |aspect| diff(Comparison::revisions(id, aspect, choice.from, choice.to));
        match self {
            Tab::Overview => Topic::Overview,
            Tab::Values if choice.is_merged => between_revisions(Aspect::AllValues),
            Tab::Values => between_revisions(Aspect::Values),
            Tab::Manifest => between_revisions(Aspect::Manifest),
            Tab::Desired => diff(Comparison::desired(id)),
            Tab::Live => diff(Comparison::live(id)),
            Tab::Chart => between_revisions(Aspect::Chart),
            Tab::Events => Topic::Events,
            Tab::Next => Topic::Preview,
            Tab::Git => Topic::Git,
            Tab::Objects => Topic::Objects,
        }
    }

    /// Whether its content depends on the revision that is chosen in the rail.
    pub fn follows_rail(self) -> bool {
        match self.kind() {
            TabKind::RevisionValues | TabKind::RevisionObjects => true,
            TabKind::Page | TabKind::AgainstDeployed => false,
        }
    }

    /// After the last tab comes the first.
    pub fn next(self) -> Self {
        Tab::iter().cycle().skip_while(|tab| *tab != self).nth(1).unwrap_or(self)
    }

    pub fn previous(self) -> Self {
        Tab::iter().find(|tab| tab.next() == self).unwrap_or(self)
    }
}
