//! The variables that a Kustomization substitutes after its build.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde_json::{Value, json};

use super::substitute::{Substituted, substitute};
use crate::flux::{Kustomization, VariableSource};
use crate::json::{Json, plain};
use crate::k8s::ObjectId;
use crate::render::error::RenderError;
use crate::render::upcoming::{Fate, Upcoming, Written};
use crate::store::ReleaseReader;
use crate::yaml;

const SUBSTITUTE: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[derive(Clone, Default, Hash)]
pub struct Variables {
    values: BTreeMap<String, String>,
    /// Those that may come to have another value, each with the reason.
    doubts: BTreeMap<String, String>,
    /// The names of those that come from a Secret.
    secret: BTreeSet<String>,
    /// The controller substitutes nothing unless it has a variable, or has been told to anyway.
    is_in_use: bool,
    /// Whether a variable that is not set fails the build, if that is known.
    is_strict: Option<bool>,
    /// Why the controller cannot load them.
    failure: Option<String>,
    /// Why some of them are not known. That matters only to an object that has a variable in it.
    unread: Option<String>,
}

impl Variables {
    pub async fn of(
        reader: &ReleaseReader,
        kustomization: &Value,
        upcoming: &Upcoming,
        is_strict: Option<bool>,
    ) -> Self {
        let settings = kustomization.at("spec.postBuild");
        let mut variables = Self { is_strict, ..Self::default() };
        for source in Kustomization::new(kustomization).variable_sources {
            let address = &source.address;
            let found = match upcoming.fates.get(&ObjectId::at(address)) {
                Some(Fate::Written(written)) => Ok(Some(written.clone())),
                Some(Fate::Deleted) => Ok(None),
                Some(Fate::Unknown(why)) => Err(why.clone()),
                None => match reader.reference(address).await {
                    Ok(live) => Ok(live.map(|object| Written { object, ..Written::default() })),
                    Err(error) => Err(format!("cannot read {address}: {error}")),
                },
            };
            match found {
                Ok(Some(written)) => variables.add(reader, &source, &written),
                Ok(None) if source.is_optional => {}
                Ok(None) => {
                    variables.failure =
                        Some(format!("{address}, which has its variables, does not exist in {}", address.namespace))
                }
                Err(why) => variables.unread = Some(why),
            }
        }
        for (name, value) in settings.entries("substitute") {
            variables.set(name, &plain(value), None);
        }
        variables.is_in_use = !variables.values.is_empty()
            || variables.unread.is_some()
            || settings.text("substituteStrategy") == "Always";
        variables
    }

    pub fn unread(why: &anyhow::Error) -> Self {
        Self { is_in_use: true, unread: Some(format!("{why:#}")), ..Self::default() }
    }

    fn add(&mut self, reader: &ReleaseReader, source: &VariableSource, written: &Written) {
        if source.is_secret() {
            reader.note_variables(&written.object);
        }
        for (name, value) in written.object.entries("data") {
            let mut value = plain(value);
            if source.is_secret() {
                self.secret.insert(name.clone());
                value = String::from_utf8_lossy(&BASE64_STANDARD.decode(value).unwrap_or_default()).into_owned();
            }
            let is_doubtful = written.doubtful_keys.is_empty() || written.doubtful_keys.contains(name);
            self.set(name, &value, written.doubts.first().filter(|_| is_doubtful));
        }
    }

    fn set(&mut self, name: &str, value: &str, doubt: Option<&String>) {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.starts_with(|c: char| c.is_ascii_digit()) {
            self.failure = Some(format!("the variable {name} has a name that Flux refuses"));
        }
        self.values.insert(name.into(), value.replace('\n', ""));
        match doubt {
            Some(doubt) => self.doubts.insert(name.into(), doubt.clone()),
            None => self.doubts.remove(name),
        };
    }

    /// Tells the reader what the expressions in this text make of secret variables, which is as secret as they are.
    pub fn note_altered(&self, reader: &ReleaseReader, text: &str) {
        if self.secret.is_empty() || !text.contains("${") {
            return;
        }
        for (name, value) in substitute(text, &self.values).unwrap_or_default().altered {
            if self.secret.contains(&name) {
                reader.note_variables(&json!({"data": {name: BASE64_STANDARD.encode(value)}}));
            }
        }
    }

    /// `text` is the object as YAML. Substitution works on the text, so `${count}` can become a number.
    /// What is not certain about the result is added to `doubts`.
    pub fn apply(&self, object: &Value, text: &str, doubts: &mut Vec<String>) -> Result<Value, RenderError> {
        if [object.label(SUBSTITUTE), object.annotation(SUBSTITUTE)].contains(&Some("disabled")) {
            return Ok(object.clone());
        }
        if let Some(failure) = &self.failure {
            return Err(RenderError::WouldFail(failure.clone()));
        }
        if !self.is_in_use || !text.contains('$') {
            return Ok(object.clone());
        }
        let name = format!("{}/{}", object.kind(), object.name());
        let failed = |why: String| RenderError::WouldFail(format!("in {name}, {why}"));
        let Substituted { text, used, unset, .. } = substitute(text, &self.values).map_err(failed)?;
        if let Some(why) = self.unread.as_ref().filter(|_| !used.is_empty()) {
            return Err(anyhow::anyhow!("the variables in {name} are not known: {why}").into());
        }
        match (unset.first(), self.is_strict) {
            (Some(variable), Some(true)) => return Err(failed(format!("the variable {variable} is not set"))),
            (Some(variable), None) => doubts.push(format!(
                "the variable {variable} in {name} is not set, which fails the build from kustomize-controller 1.9, \
                 and hrtop cannot tell its version"
            )),
            (None, _) | (_, Some(false)) => {}
        }
        doubts.extend(used.iter().filter_map(|variable| self.doubts.get(variable)).cloned());
        yaml::parse_map(&text).map_err(|error| match doubts.first() {
            Some(doubt) => anyhow::anyhow!(doubt.clone()).into(),
            None => failed(format!("the YAML is not valid after substitution ({})", error.cause)),
        })
    }
}
