//! The dashboard.

use crate::cluster::Login;
use crate::config::Config;
use crate::engine::Session;
use crate::fleet::ReleaseId;

pub struct Look;

impl Look {
    pub fn new(_config: &Config) -> anyhow::Result<Self> {
        Ok(Self)
    }
}

pub struct Launch {
    pub session: Session,
    pub look: Look,
    pub login: Option<Login>,
    pub is_demo: bool,
    pub open: Option<ReleaseId>,
    pub reveal: bool,
}

pub async fn run(_launch: Launch) -> anyhow::Result<()> {
    anyhow::bail!("the dashboard is not built yet; use `hrtop list`")
}
