//! The controller's pods, and the lines of their logs that are about one release.

use anyhow::{Context as _, ensure};
use serde_json::Value;

use crate::cluster::Resource;
use crate::flux::{Component, Family, HelmRelease};
use crate::json::Json;
use crate::k8s::Pod;
use crate::query::target::Target;

pub async fn pods_of_controller(target: &Target, hr: &HelmRelease) -> anyhow::Result<Vec<Pod>> {
    let mut pods = Vec::new();
    for (namespace, selector) in places(target, hr) {
        let query = Resource::POD.all().within(namespace).labelled(selector).cached();
        let listed = target.reader.client().list(&query).await.context("cannot list the controller's pods")?;
        pods.extend(listed.iter().map(Pod::new));
    }
    ensure!(!pods.is_empty(), "the controller has no pod");
    Ok(pods)
}

/// Where to look for the controller's pods, as namespaces and label selectors.
fn places<'a>(target: &'a Target, hr: &HelmRelease) -> Vec<(&'a str, &'a str)> {
    let controllers = target.snapshot.store.controllers_of(Component::Helm, &hr.key.namespace, &hr.labels);
    match hr.key.family {
        Family::Legacy => vec![("", "app=helm-operator"), ("", "name=helm-operator")],
        Family::Flux if controllers.is_empty() => vec![("flux-system", "app=helm-controller")],
        Family::Flux => controllers.into_iter().map(|it| (it.namespace.as_str(), it.selector.as_str())).collect(),
    }
}

/// The line in plain words, if it is about this HelmRelease.
pub fn line_about(hr: &HelmRelease, line: &str) -> Option<String> {
    let namespace = &hr.key.namespace;
    let name = &hr.key.name;
    let Some((lead, entry)) = split_structured(line) else {
        let marks = [format!("resource={namespace}:helmrelease/{name}"), format!("release={}", hr.wanted.release)];
        return line.split(' ').any(|field| marks.iter().any(|mark| mark == field)).then(|| line.into());
    };
    let is_about_kind = entry.text("controllerKind") == "HelmRelease" || entry.text("reconciler kind") == "HelmRelease";
    if !is_about_kind || entry.text("namespace") != namespace || entry.text("name") != name {
        return None;
    }
    let parts = [lead.trim(), entry.text("ts"), entry.text("level"), entry.text("msg"), entry.text("error")];
    Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  "))
}

/// The JSON encoding has nothing but fields. The console encoding puts them after the message.
fn split_structured(line: &str) -> Option<(&str, Value)> {
    let (lead, fields) = line.split_at(line.find('{')?);
    Some((lead, serde_json::from_str(fields).ok()?))
}
