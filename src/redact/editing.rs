//! Lets values be edited as masked text, and puts the real values back afterwards.

use anyhow::bail;
use serde_json::{Value, json};

use super::mask::Mask;
use super::redactor::{Redact, Redacted, Redactor};
use super::restore::restore;
use crate::action::{HoldChoice, Request};
use crate::cluster::Address;
use crate::diff::{Diff, Section};
use crate::json::{is_empty, merge_patch};
use crate::render::WhatIf;
use crate::secrets::Loaded;
use crate::store::ReleaseId;
use crate::yaml;

/// `spec.values` as the editor found it, and the mask that its text was written under.
pub struct Editing {
    original: Value,
    mask: Mask,
}

/// The values that some text stands for.
#[derive(Clone)]
pub struct Edited(Value);

impl Redactor {
    pub fn start_editing(&self, values: Loaded<Value>) -> Editing {
        let (original, secrets) = values.into_unredacted();
        Editing { original, mask: self.mask(&secrets) }
    }
}

impl Edited {
    pub fn what_if(self) -> WhatIf {
        WhatIf { inline_values: Some(self.0), ..WhatIf::default() }
    }
}

impl Editing {
    pub fn text(&self) -> Redacted<String> {
        if is_empty(&self.original) {
            return Redacted::default();
        }
        Redacted::vouch(yaml::to_string(&self.mask.value(&self.original)))
    }

    /// An error quotes nothing but the text, which is on screen already.
    pub fn parse(&self, text: &str) -> anyhow::Result<Edited> {
        // Only the first document would be read, and the rest silently lost.
        if let Some(second) = yaml::split(text).get(1) {
            bail!("line {}: values are one document, so remove the ---", second.lines_before);
        }
        Ok(Edited(restore(&self.mask, &self.original, &yaml::parse_map(text)?)?))
    }

    pub fn diff(&self, edited: &Edited) -> Redacted<Diff> {
        let sections = vec![Section::of_values(&self.original, &edited.0)];
        let mut diff = Diff { before: "spec.values".into(), after: "edited".into(), sections, ..Diff::default() };
        diff.hide(&self.mask);
        Redacted::vouch(diff)
    }

    /// The edit as a fragment of a HelmRelease, which is also a Kustomize patch. `None` if nothing was changed.
    pub fn patch(&self, helm_release: &Address, edited: &Edited) -> Option<Redacted<String>> {
        let values = merge_patch(&self.original, &edited.0);
        if is_empty(&values) {
            return None;
        }
        let patch = json!({
            "apiVersion": helm_release.resource.api_version,
            "kind": helm_release.resource.kind,
            "metadata": {"name": helm_release.name, "namespace": helm_release.namespace},
            "spec": {"values": self.mask.value(&values)},
        });
        Some(Redacted::vouch(yaml::to_string(&patch)))
    }

    pub fn request(&self, release: ReleaseId, edited: Edited) -> Request {
        Request::EditValues {
            release,
            base: self.original.clone(),
            edited: edited.0,
            hold: HoldChoice::Never,
            delete_data: false,
        }
    }
}

#[cfg(test)]
mod tests;
