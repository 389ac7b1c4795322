//! The tabs of an open release, and the views within them. Each view has a key and a name in the settings.

use std::fmt;

use strum::{Display, EnumIter, IntoEnumIterator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter)]
pub enum Tab {
    Overview,
    Objects,
    Values,
    Manifest,
    Pending,
    Events,
}

/// The comparisons of the Pending tab, in the order in which a change passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumIter)]
pub enum Pending {
    Git,
    Desired,
    Next,
    Live,
}

/// What a key can open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TabView {
    Tab(Tab),
    /// The Manifest tab, with the chart's files in place of the objects.
    Chart,
    Pending(Pending),
}

impl Tab {
    /// Whether its content depends on the revision that is chosen in the rail.
    pub fn follows_rail(self) -> bool {
        match self {
            Tab::Values | Tab::Manifest => true,
            Tab::Overview | Tab::Objects | Tab::Pending | Tab::Events => false,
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

impl fmt::Display for TabView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tab(tab) => tab.fmt(f),
            Self::Chart => f.write_str("Chart"),
            Self::Pending(comparison) => comparison.fmt(f),
        }
    }
}
