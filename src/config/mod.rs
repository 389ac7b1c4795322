//! The user's settings, and the folders that hrtop keeps its files in.

mod folders;
mod settings;

pub use folders::state_dir;
pub use settings::{Config, ThemeName};
