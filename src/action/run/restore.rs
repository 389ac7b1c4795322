//! Creates an object from a backup, as nearly the same as the server allows.

use anyhow::bail;
use serde_json::{Value, json};

use super::Run;
use super::wait::Progress;
use crate::action::apply::guarded;
use crate::cluster::{Address, Change, Error, Write};
use crate::helm::merge::is_built_in;
use crate::json::Json;

impl Run<'_> {
    pub(super) async fn restore(&self, address: &Address, saved: &Value) -> anyhow::Result<Option<String>> {
        if !is_built_in(address.resource.group()) {
            self.await_served(address).await?;
        }
        let mut remark = None;
        let mut created = self.create(address, saved, Write::MANAGER, |_| true).await;
        // A dry run does not notice that an address or a node port is taken.
        let is_taken = |error: &anyhow::Error| error.to_string().contains("already allocated");
        if saved.kind() == "Service" && created.as_ref().is_err_and(is_taken) {
            created = self.create(address, &without_allocations(saved), Write::MANAGER, |_| true).await;
            remark = Some("with a new cluster IP and node ports, because the old ones are taken".into());
        }
        if !created? {
            bail!("someone else has created it since the plan was made");
        }
        // Whoever creates an object owns all its fields, and Helm's next server-side apply would conflict with that.
        let owners = saved.items("metadata.managedFields");
        if owners.iter().any(|owner| owner.text("operation") == "Apply") {
            let patch = json!({"metadata": {"managedFields": owners}});
            self.rewrite(address, Write::MANAGER, |live| Ok(Some(Change::MergePatch(guarded(patch.clone(), live)))))
                .await?;
        }
        Ok(remark)
    }

    /// Its CRD may have been restored a moment ago.
    async fn await_served(&self, address: &Address) -> anyhow::Result<()> {
        let (client, resource) = (self.context.client(), &address.resource);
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
    for port in service.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
        port.take_out(&["nodePort"]);
    }
    service
}
