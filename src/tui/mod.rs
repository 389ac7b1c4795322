//! The dashboard: one state, an update that takes a message and returns effects, and drawing that does no I/O.

mod draw;
mod driver;
mod help;
mod keymap;
mod load;
mod runtime;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod update;

pub use runtime::run;

use crate::cluster::Login;
use crate::config::Config;
use crate::engine::Session;
use crate::fleet::ReleaseId;
use keymap::Keymap;
use theme::Theme;

/// What the user's settings decide about the dashboard.
#[derive(Clone)]
pub struct Look {
    theme: Theme,
    keymap: Keymap,
    uses_mouse: bool,
}

impl Look {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let theme = Theme::load(config.theme, theme::Colours::of_terminal(), config.ascii)?;
        Ok(Self { theme, keymap: Keymap::new(config)?, uses_mouse: config.mouse.unwrap_or(true) })
    }
}

pub struct Launch {
    pub session: Session,
    pub look: Look,
    /// How to reach other contexts. `None` for the demo and for files.
    pub login: Option<Login>,
    pub is_demo: bool,
    pub open: Option<ReleaseId>,
    pub reveal: bool,
}
