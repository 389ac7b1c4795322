//! The user's settings, and the folders that hrtop keeps its files in.

mod settings;

pub use settings::{Config, ThemeName, state_dir};
