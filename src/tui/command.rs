//! What a key can mean. Each group is an enum of its own, so that its handler has to cover every command in it.

use std::fmt;

use strum::Display;

use super::tab::TabView;

/// It is displayed as its name in the settings file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyCommand {
    Move(MoveKey),
    Global(GlobalKey),
    List(ListKey),
    Show(ShowKey),
    Action(ActionKey),
    Tab(TabView),
    Release(ReleaseKey),
    Pane(PaneKey),
    PreviousLog,
    /// Shows long messages and hidden steps in full.
    ShowAll,
    Dialog(DialogKey),
    Editor(EditorKey),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum MoveKey {
    Down,
    Up,
    PageDown,
    PageUp,
    Top,
    Bottom,
    Left,
    Right,
    Open,
    Back,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum GlobalKey {
    Search,
    Prompt,
    Help,
    Explain,
    Quit,
    Reveal,
    Copy,
    Save,
    Reload,
    Timeline,
    ShiftReport,
    Journal,
    BlindSpots,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ListKey {
    AllNamespaces,
    Attention,
    Mark,
    Sort,
    LiveChecks,
    Unfold,
    Matrix,
}

/// Shows something about the selected release, or about the selected one of its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ShowKey {
    Diff,
    Logs,
    Yaml,
    Events,
    Values,
    Manifest,
    Notes,
    Trace,
    Watch,
    Report,
    Root,
    Compare,
}

/// Opens a plan. None of these writes anything by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ActionKey {
    Fix,
    Reconcile,
    Suspend,
    RollBack,
    CleanUp,
    Edit,
    Restart,
    Kustomization,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum ReleaseKey {
    NextTab,
    PreviousTab,
    Pin,
    Older,
    Newer,
    Zoom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum PaneKey {
    Next,
    Previous,
    Objects,
    Merged,
    Wrap,
    Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum DialogKey {
    Confirm,
    NextOption,
    Toggle,
    Reason,
    Stop,
    Undo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum EditorKey {
    /// Go on to the plan.
    Apply,
    ChartDefaults,
    SwitchSide,
    CopyPatch,
}

/// Commands that work in the same places, and share a heading in the help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumIter))]
pub enum KeyGroup {
    Move,
    Global,
    List,
    /// Works wherever one release is selected or open.
    Show,
    /// Works in the same places, unless the dashboard is read-only.
    Action,
    Release,
    Pane,
    /// Works in panes and in plans.
    Text,
    Log,
    Dialog,
    Editor,
}

impl KeyGroup {
    pub const IN_LIST: &[Self] = &[Self::Action, Self::List, Self::Show, Self::Move, Self::Global];
    pub const IN_RELEASE: &[Self] =
        &[Self::Action, Self::Release, Self::Pane, Self::Text, Self::Show, Self::Move, Self::Global];
    pub const IN_RELEASE_PAGE: &[Self] = &[Self::Action, Self::Pane, Self::Text, Self::Show, Self::Move, Self::Global];
    /// A key of the log comes before one of the release.
    pub const IN_LOG: &[Self] = &[Self::Log, Self::Action, Self::Pane, Self::Show, Self::Move, Self::Global];
    pub const IN_PAGE: &[Self] = &[Self::Pane, Self::Text, Self::Move, Self::Global];
    pub const IN_DIALOG: &[Self] = &[Self::Dialog, Self::Text, Self::Move];
    pub const IN_PICKER: &[Self] = &[Self::Move];
    pub const IN_EDITOR: &[Self] = &[Self::Editor];

    pub fn title(self) -> &'static str {
        match self {
            Self::Move => "Moving",
            Self::Global => "Anywhere",
            Self::List => "The list",
            Self::Show => "The selected release",
            Self::Action => "Actions (each shows a plan first)",
            Self::Release => "An open release",
            Self::Pane => "Diffs and pages",
            Self::Text => "Long texts",
            Self::Log => "A log",
            Self::Dialog => "A plan",
            Self::Editor => "The values editor",
        }
    }
}

impl KeyCommand {
    pub fn group(self) -> KeyGroup {
        match self {
            Self::Move(_) => KeyGroup::Move,
            Self::Global(_) => KeyGroup::Global,
            Self::List(_) => KeyGroup::List,
            Self::Show(_) => KeyGroup::Show,
            Self::Action(_) => KeyGroup::Action,
            Self::Tab(_) | Self::Release(_) => KeyGroup::Release,
            Self::Pane(_) => KeyGroup::Pane,
            Self::ShowAll => KeyGroup::Text,
            Self::PreviousLog => KeyGroup::Log,
            Self::Dialog(_) => KeyGroup::Dialog,
            Self::Editor(_) => KeyGroup::Editor,
        }
    }
}

impl fmt::Display for KeyCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move(key) => key.fmt(f),
            Self::Global(key) => key.fmt(f),
            Self::List(key) => key.fmt(f),
            Self::Show(key) => key.fmt(f),
            Self::Action(key) => key.fmt(f),
            Self::Tab(tab) => write!(f, "tab-{}", tab.to_string().to_lowercase()),
            Self::Release(key) => key.fmt(f),
            Self::Pane(key) => key.fmt(f),
            Self::ShowAll => f.write_str("show-all"),
            Self::PreviousLog => f.write_str("previous-log"),
            Self::Dialog(key) => key.fmt(f),
            Self::Editor(key) => key.fmt(f),
        }
    }
}

impl MoveKey {
    /// How many rows it moves a cursor down, on a screen that shows `page` rows.
    pub fn distance(self, page: usize) -> isize {
        let page = page.saturating_sub(1).max(1).cast_signed();
        match self {
            Self::Down => 1,
            Self::Up => -1,
            Self::PageDown => page,
            Self::PageUp => -page,
            Self::Top => isize::MIN,
            Self::Bottom => isize::MAX,
            Self::Left | Self::Right | Self::Open | Self::Back => 0,
        }
    }
}
