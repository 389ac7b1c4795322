//! The user's settings, and the folders that hrtop keeps its files in.

mod settings;

pub use settings::state_dir;
pub use settings::{Config, ThemeName};
