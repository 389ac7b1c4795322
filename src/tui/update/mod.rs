//! Takes a message, changes the state, and says what should be done about it. Each file handles one kind of input.

mod act;
mod command_line;
mod compare;
mod dialog;
mod dispatch;
mod editor;
mod global;
mod list;
mod loaded;
mod mouse;
mod overlay;
mod pane;
mod release;
mod show;

pub use command_line::completions;
