//! What the dashboard is started with.

use std::path::PathBuf;

use super::contexts::Contexts;
use super::keymap::Keymap;
use super::theme::{Colours, Theme};
use crate::app::App;
use crate::config::{Alert, Config};
use crate::render::Pull;
use crate::session::ReleaseRef;

/// What the user's settings decide about the dashboard.
#[derive(Clone)]
pub struct Look {
    pub(super) theme: Theme,
    pub(super) keymap: Keymap,
    pub(super) uses_mouse: bool,
    pub(super) alert: Alert,
}

impl Look {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let theme = Theme::load(config.theme, Colours::of_terminal(), config.ascii)?;
        Ok(Self { theme, keymap: Keymap::new(config)?, uses_mouse: config.mouse.unwrap_or(true), alert: config.alert })
    }
}

pub struct Launch {
    pub app: App,
    pub look: Look,
    /// `None` for a saved file.
    pub contexts: Option<Contexts>,
    pub filter: String,
    pub open: Option<ReleaseRef>,
    /// The name of a release to open once its cluster has been logged in to.
    pub sought: Option<String>,
    pub reveal: bool,
    /// The folder of a checkout to preview, and where its charts may be pulled from.
    pub checkout: Option<(PathBuf, Pull)>,
}
