//! All that the dashboard knows and is in the middle of.

mod comparisons;
mod dialog;
mod editor;
mod entries;
mod line_input;
mod list;
mod news;
mod overlay;
mod pane;
mod screen;
mod ui;
mod wanted;

pub use dialog::{Dialog, DialogPhase, FindingRef};
pub use editor::{Editor, EditorSide, OpenedValues, ParsedValues};
pub use entries::{Entry, Place};
pub use line_input::LineInput;
pub use list::{List, Sort};
pub use news::News;
pub use overlay::{Choice, Overlay, Picker, Prompt, Question};
pub use pane::{Direction, Pane, PaneEntry};
pub use screen::{PageScreen, PageSource, ReleaseScreen, Screen};
pub use ui::{ClickTarget, DataSource, RunningAction, StatusLine, UiState};
