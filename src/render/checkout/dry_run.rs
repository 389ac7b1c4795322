//! The controller sends each object as a dry run first, and applies nothing if the server refuses one.

use serde_json::Value;

use crate::cluster::{Client, Error, Mutation, Write};
use crate::json::{Json, same};
use crate::k8s::{ObjectId, is_built_in};

/// What a dry run has shown.
pub enum Trial {
    Same,
    Passed,
    /// It is deleted and created again, because of an immutable field.
    Recreated,
    Refused(String),
    Untried(String),
}

pub struct DryRun<'a> {
    pub id: &'a ObjectId,
    pub object: &'a Value,
    pub live: Option<&'a Value>,
    /// Its CRD is created or changed first, so the server's answer today says nothing.
    pub has_new_crd: bool,
    pub has_new_namespace: bool,
    pub is_forced: bool,
}

impl DryRun<'_> {
    pub async fn run(&self, client: &Client) -> Trial {
        let Self { id, object, live, .. } = *self;
        let premature = || Trial::Untried("the server does not have its new CRD yet".into());
        let resource = match client.resource(object.text("apiVersion"), &id.kind).await {
            Ok(resource) => resource,
            Err(Error::NotServed(_)) if self.has_new_crd => return premature(),
            Err(error @ Error::NotServed(_)) if is_built_in(&id.group) || has_group(client, &id.group).await => {
                return Trial::Refused(error.to_string());
            }
            Err(error @ Error::NotServed(_)) => {
                return Trial::Untried(format!("{error}, so it fails unless its CRD comes first"));
            }
            Err(error) => return Trial::Untried(error.to_string()),
        };
        if resource.namespaced && id.namespace.is_empty() {
            return Trial::Refused(format!("{id} has no namespace"));
        }
        if client.is_readonly() || client.http().is_none() {
            return Trial::Untried("hrtop is read-only here".into());
        }
        let send = async |namespace: &str| {
            let mut body = object.clone();
            body.take_out(&["metadata", "namespace"]);
            client
                .write(
                    &Write::new(&resource.at(namespace, &id.name), Mutation::Apply(body))
                        .by("kustomize-controller")
                        .dry_run(true),
                )
                .await
        };
        let mut answer = send(&id.namespace).await;
        if answer.as_ref().is_err_and(Error::is_not_found) && self.has_new_namespace {
            // Its fields can be checked in any namespace, but a quota or a policy there says nothing.
            answer = match send("default").await {
                Err(error) if error.is_forbidden() => return Trial::Untried("its namespace does not exist yet".into()),
                answer => answer,
            };
        }
        match answer {
            Ok(result) if live.is_some_and(|live| same(&without_bookkeeping(live), &without_bookkeeping(&result))) => {
                Trial::Same
            }
            Ok(_) => Trial::Passed,
            Err(error) if self.is_forced && live.is_some() && error.code() == Some(422) => Trial::Recreated,
            Err(error) if !error.is_refusal_of_object() => Trial::Untried(error.to_string()),
            Err(_) if self.has_new_crd => premature(),
            Err(error) => Trial::Refused(format!("the server refuses {id}: {error}")),
        }
    }
}

/// If the server has the group, its operator is there already, and the kind or the version is a mistake.
async fn has_group(client: &Client, group: &str) -> bool {
    let is_of_group = |served: &String| served.split_once('/').is_some_and(|(own, _)| own == group);
    client.group_versions().await.is_ok_and(|all| all.iter().any(is_of_group))
}

fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["apiVersion", "metadata", "status"] {
        object.take_out(&[field]);
    }
    object
}
