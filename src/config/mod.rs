//! The user's settings, and the folders that hrtop keeps its files in.

mod settings;

pub use settings::{Alert, Config, ThemeName, state_dir};
