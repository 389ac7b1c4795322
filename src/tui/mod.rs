//! The dashboard: one state, an update that takes a message and returns effects, and drawing that does no I/O.

mod command;
mod contexts;
mod draw;
mod keymap;
mod launch;
mod load;
mod login_screen;
mod message;
mod runner;
mod runtime;
mod state;
mod tab;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod update;
mod want;

pub use contexts::Contexts;
pub use launch::{Launch, Look};
pub use runtime::run;

/// The keys and the commands after a colon as Markdown, for the reference.
#[cfg(test)]
pub fn reference() -> String {
    let commands = update::colon_commands().map(|(usage, help)| format!("| `{usage}` | {help} |\n"));
    let table = String::from_iter(commands);
    format!("{}\n### After a colon\n\n| Command | What it does |\n|---|---|\n{table}", keymap::Keymap::reference())
}
