//! Takes a message, changes the state, and says what should be done about it. Each file handles one kind of input.

mod act;
mod command_line;
mod dialog;
mod dispatch;
mod editor;
mod global;
mod loaded;
mod mouse;
mod overlay;
mod pane;
mod show;

#[cfg(test)]
pub use command_line::colon_commands;
pub use command_line::completions;
