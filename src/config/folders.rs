//! Where hrtop keeps its files. It follows the XDG conventions, on macOS too.

use std::path::PathBuf;

use etcetera::BaseStrategy;

/// The config file in its usual place, if it exists.
pub fn default_config_file() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    let path = base.config_dir().join("hrtop/config.yaml");
    if path.exists() { Some(path) } else { None }
}

/// The folder for backups and the journal.
pub fn state_dir() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    let parent = base.state_dir().unwrap_or_else(|| base.data_dir());
    Some(parent.join("hrtop"))
}
