//! Creates an object from a backup, as nearly the same as the server allows.

use anyhow::{Context as _, bail, ensure};
use serde_json::{Value, json};

use super::state::{Progress, Run};
use crate::action::existence::{Existence, OwnerNow, existence, owner_now};
use crate::action::retry::with_retries;
use crate::action::version::{Outdated, guarded};
use crate::cluster::{Address, Error, Mutation, Write};
use crate::flux::Owner;
use crate::json::Json;
use crate::k8s::is_built_in;

impl Run<'_> {
    pub async fn restore(&self, address: &Address, saved: &Value) -> anyhow::Result<Option<String>> {
        if !is_built_in(address.resource.group()) {
            self.await_served(address).await?;
        }
        self.await_departure(address).await?;
        let object = self.with_current_owners(saved).await?;
        let mut remark = None;
        let mut created = self.create(address, &object, Write::MANAGER, |_| true).await;
        // A dry run does not notice that an address or a node port is taken.
        let is_invalid = |error: &anyhow::Error| error.downcast_ref().and_then(Error::code) == Some(422);
        if saved.kind() == "Service" && created.as_ref().is_err_and(is_invalid) {
            created = self.create(address, &without_allocations(&object), Write::MANAGER, |_| true).await;
            remark = Some("with a new cluster IP and node ports, because the old ones are taken".into());
        }
        let is_created = created?;
        if !is_created {
            ensure!(
                saved.some_text("spec.volumeName").is_none(),
                "something else has made it again, without its old volume"
            );
            // A controller that is still there makes what it owns again.
            if Owner::of(saved).is_none() && saved.label("owner") != Some("helm") {
                return Ok(Some("something else has made it again, and it stays as it is".into()));
            }
            bail!("someone else has created it since the plan was made");
        }
        // Whoever creates an object owns all its fields, and Helm's next server-side apply would conflict with that.
        let owners = saved.items("metadata.managedFields");
        if owners.iter().any(|owner| owner.text("operation") == "Apply") {
            let patch = json!({"metadata": {"managedFields": owners}});
            let change = |live: &Value| Ok(Some(Mutation::MergePatch(guarded(patch.clone(), live))));
            self.rewrite(address, Write::MANAGER, change).await?;
        }
        Ok(remark)
    }

    /// An object that is still being deleted would take the restored one's place, and then vanish.
    async fn await_departure(&self, address: &Address) -> anyhow::Result<()> {
        self.poll(|| async {
            Ok(match existence(self.context.client(), address).await? {
                Existence::Leaving(why) => Progress::Waiting(why),
                Existence::Absent | Existence::Staying(_) => Progress::Done(()),
            })
        })
        .await
    }

    /// A reference to an old UID would have the garbage collector delete the object at once.
    async fn with_current_owners(&self, saved: &Value) -> anyhow::Result<Value> {
        let mut object = saved.clone();
        let mut references = Vec::new();
        for reference in saved.items("metadata.ownerReferences") {
            let owner = with_retries(|| owner_now(self.context.client(), saved.namespace(), reference)).await?;
            if let OwnerNow::Exists(uid) = owner {
                let mut reference = reference.clone();
                reference.put(&["uid"], uid);
                references.push(reference);
            }
        }
        object.take_out(&["metadata", "ownerReferences"]);
        if !references.is_empty() {
            object.put(&["metadata", "ownerReferences"], references);
        }
        Ok(object)
    }

    pub async fn reattach(&self, address: &Address, saved: &Value) -> anyhow::Result<()> {
        let owned = self.with_current_owners(saved).await?;
        let change = |live: &Value| {
            let mut owners = live.items("metadata.ownerReferences").to_vec();
            for owner in owned.items("metadata.ownerReferences") {
                if owners.iter().all(|other| other.at("uid") != owner.at("uid")) {
                    owners.push(owner.clone());
                }
            }
            Ok(Some(Mutation::MergePatch(guarded(json!({"metadata": {"ownerReferences": owners}}), live))))
        };
        ensure!(owned.at("metadata.ownerReferences").is_array(), "none of its owners can be found");
        ensure!(self.rewrite(address, Write::MANAGER, change).await?, Outdated::Deleted);
        Ok(())
    }

    pub async fn rebind(&self, volume: &Address, claim: &Address) -> anyhow::Result<()> {
        let restored =
            with_retries(|| self.context.client().get(claim)).await?.with_context(|| format!("{claim} is gone"))?;
        let change = |live: &Value| {
            let holder = live.at("spec.claimRef");
            ensure!(holder.text("namespace") == claim.namespace && holder.text("name") == claim.name, Outdated::Edited);
            let patch = json!({"spec": {"claimRef": {"uid": restored.uid(), "resourceVersion": null}}});
            Ok(Some(Mutation::MergePatch(guarded(patch, live))))
        };
        ensure!(self.rewrite(volume, Write::MANAGER, change).await?, Outdated::Deleted);
        Ok(())
    }

    pub async fn check_restored(&self, addresses: &[Address]) -> anyhow::Result<()> {
        for address in addresses {
            match with_retries(|| existence(self.context.client(), address)).await? {
                Existence::Staying(_) => {}
                Existence::Absent => bail!("{address} is not there; restore again to bring it back"),
                Existence::Leaving(why) => bail!("{address} will not stay: {why}; restore again to bring it back"),
            }
        }
        Ok(())
    }

    /// Its CRD may have been restored a moment ago.
    async fn await_served(&self, address: &Address) -> anyhow::Result<()> {
        let client = self.context.client();
        let resource = &address.resource;
        self.poll(|| async {
            match client.resource(&resource.api_version, &resource.kind).await {
                Ok(_) => Ok(Progress::Done(())),
                Err(error @ Error::NotServed(_)) => {
                    client.forget_discovery().await;
                    Ok(Progress::Waiting(error.to_string()))
                }
                Err(error) => Err(error.into()),
            }
        })
        .await
    }
}

fn without_allocations(service: &Value) -> Value {
    let mut service = service.clone();
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        service.take_out(&["spec", field]);
    }
    if let Some(Value::Array(ports)) = service.pointer_mut("/spec/ports") {
        for port in ports {
            port.take_out(&["nodePort"]);
        }
    }
    service
}
