//! The variables that a Kustomization substitutes after its build.

use std::collections::BTreeMap;

use anyhow::{Context as _, bail};
use base64::prelude::*;
use serde_json::Value;

use super::substitute::substitute;
use crate::flux::{Kustomization, VariableSource};
use crate::json::{Json, plain};
use crate::store::ReleaseReader;
use crate::yaml;

#[derive(Clone, Default)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// The controller substitutes nothing unless it has a variable, or has been told to anyway.
    is_in_use: bool,
    /// Why some of them are not known. That matters only to an object that has a variable in it.
    unread: Option<String>,
}

impl Variables {
    pub async fn of(reader: &ReleaseReader, kustomization: &Value) -> Self {
        let settings = kustomization.at("spec.postBuild");
        let mut variables = Self::default();
        for source in Kustomization::new(kustomization).variable_sources {
            match read(reader, &source).await {
                Ok(values) => variables.values.extend(values),
                Err(error) => variables.unread = Some(format!("{error:#}")),
            }
        }
        for (name, value) in settings.entries("substitute") {
            variables.values.insert(name.clone(), plain(value).replace('\n', ""));
        }
        variables.is_in_use = !variables.values.is_empty()
            || variables.unread.is_some()
            || settings.text("substituteStrategy") == "Always";
        variables
    }

    pub fn unread(why: &anyhow::Error) -> Self {
        Self { values: BTreeMap::new(), is_in_use: true, unread: Some(format!("{why:#}")) }
    }

    /// `text` is the object as YAML. Substitution works on the text, so `${count}` can become a number.
    pub fn apply(&self, object: Value, text: &str) -> anyhow::Result<Value> {
        let is_exempt = object.is_marked("kustomize.toolkit.fluxcd.io/substitute", "disabled");
        if !self.is_in_use || is_exempt || !text.contains('$') {
            return Ok(object);
        }
        let name = format!("{}/{}", object.kind(), object.name());
        if let Some(why) = &self.unread
            && text.contains("${")
        {
            bail!("the variables in {name} are not known: {why}");
        }
        let substituted = substitute(text, &self.values).with_context(|| format!("in {name}"))?;
        yaml::parse_map(&substituted).with_context(|| format!("{name} is not valid YAML after substitution"))
    }
}

async fn read(reader: &ReleaseReader, source: &VariableSource) -> anyhow::Result<BTreeMap<String, String>> {
    let address = &source.address;
    let object = match reader.variables(source).await.with_context(|| format!("cannot read {address}"))? {
        Some(object) => object,
        None if source.is_optional => Value::Null,
        None => bail!("{address} does not exist in {}", address.namespace),
    };
    let mut values = BTreeMap::new();
    for (name, value) in object.entries("data") {
        let mut value = plain(value);
        if source.is_secret() {
            value = String::from_utf8_lossy(&BASE64_STANDARD.decode(value)?).into_owned();
        }
        values.insert(name.clone(), value.replace('\n', ""));
    }
    Ok(values)
}
