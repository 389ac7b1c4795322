//! The ways in which the inputs of a revision are read.

use serde_json::Value;

use crate::cluster::Client;
use crate::render::git::{GitBuild, Variables};
use crate::render::renderer::Renderer;
use crate::secrets::Secrets;
use crate::store::{Records, References};

#[derive(Clone, Copy)]
pub struct Readers<'a> {
    pub client: &'a Client,
    pub records: &'a Records,
    pub references: &'a References,
    pub renderer: &'a Renderer,
}

impl Readers<'_> {
    /// What a live Kustomization would apply, with the variables that it has now.
    pub async fn build(self, kustomization: &Value, secrets: &mut Secrets) -> anyhow::Result<GitBuild> {
        let variables = secrets.open(Variables::of(self.client, kustomization).await);
        self.renderer.build(kustomization, &variables).await
    }
}
