//! How long Helm waits.

use std::time::Duration;

/// What Helm and Flux allow each wait unless told otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
