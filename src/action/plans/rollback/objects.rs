//! What a rollback does to the objects of its target, each change tried on the server first.

use anyhow::Context as _;
use futures::TryStreamExt;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::action::apply::{Apply, Method, sendable};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::{DryRun, Overwrite};
use crate::action::version::is_terminating;
use crate::cluster::{Address, Error, Resource, limits};
use crate::flux::Owner;
use crate::helm::{Object, Record, merge};
use crate::json::{FieldPath, Json};
use crate::k8s::{managed_fields, workload};

/// Takes a release's objects from the revisions in force to the target.
pub struct ObjectUpdates<'a> {
    pub context: &'a Context,
    /// The revisions that the cluster may hold parts of, oldest first.
    pub originals: &'a [&'a Record],
    pub target: &'a Record,
    pub method: Method,
    pub manager: &'a str,
    pub ours: &'a [Owner],
    pub delete_data: bool,
}

pub struct TriedObject {
    pub dry_run: DryRun,
    /// The name of the autoscaler that owns the object's replicas, if one does.
    autoscaler: Option<String>,
}

impl TriedObject {
    /// The object as the rollback leaves it, unless it is kept as it is.
    pub fn written(&self) -> Option<(Address, Value)> {
        let DryRun { apply, result, .. } = &self.dry_run;
        (!self.dry_run.is_kept()).then(|| (apply.address.clone(), result.clone()))
    }
}

/// Holds `None` if they may not be listed.
type Autoscalers = Result<Option<Vec<Value>>, Error>;

impl ObjectUpdates<'_> {
    /// Reads each object of the target, and tries its change on the server.
    pub async fn try_out_all(&self) -> anyhow::Result<Vec<TriedObject>> {
        let autoscalers = OnceCell::new();
        let manifest = self.target.manifest();
        let mut checks = Vec::new();
        for object in &manifest.objects {
            // Of two documents for one object, the last counts.
            if manifest.find(&object.id).is_some_and(|last| std::ptr::eq(object, last)) {
                checks.push(self.try_out(object, &autoscalers));
            }
        }
        limits::BATCH.stream(checks).try_collect().await
    }

    /// Returns where the objects are that it applies.
    pub fn add_to(&self, dry_runs: Vec<TriedObject>, plan: &mut PlanBuilder) -> Vec<Address> {
        let mut addresses = Vec::new();
        for TriedObject { dry_run, autoscaler } in dry_runs {
            let address = dry_run.apply.address.clone();
            dry_run.live.iter().for_each(|live| self.context.reader.note_object(live));
            if dry_run.is_kept() {
                dry_run.add_to(plan);
                continue;
            }
            if let Some(autoscaler) = autoscaler {
                plan.warn(format!("autoscaler {autoscaler} owns the replicas of {address}, so they stay as they are"));
            }
            if let Some(live) = &dry_run.live {
                self.warn_about(&dry_run, live, plan);
            }
            dry_run.add_to(plan);
            addresses.push(address);
        }
        addresses
    }

    async fn list_autoscalers(&self) -> Autoscalers {
        let query = Resource::AUTOSCALER.all().within(self.target.home());
        match self.context.client().list(&query).await {
            Err(error) if !error.is_passing() => Ok(None),
            listed => listed.map(Some),
        }
    }

    fn warn_about(&self, dry_run: &DryRun, live: &Value, plan: &mut PlanBuilder) {
        let address = &dry_run.apply.address;
        if dry_run.result.flag("spec.paused") && workload::pod_template(live) != workload::pod_template(&dry_run.result)
        {
            plan.warn_first(format!("{address} is paused, so its pods stay as they are until its rollout is resumed"));
        }
        if is_terminating(live) {
            plan.warn(format!("{address} is being deleted; roll back again once it is gone, to bring it back"));
        }
        if let Some(now) = live.int("spec.replicas")
            && let Some(then) = dry_run.result.int("spec.replicas")
        {
            let was_deployed = |original: &Value| original.int("spec.replicas").unwrap_or(1) == now;
            if now != then && !dry_run.apply.originals.iter().any(was_deployed) {
                plan.warn_first(format!("{address} was scaled by hand to {now} replicas, and this sets it to {then}"));
            }
        }
    }

    async fn try_out(&self, object: &Object, autoscalers: &OnceCell<Autoscalers>) -> anyhow::Result<TriedObject> {
        let client = self.context.client();
        let id = &object.id;
        let resource = client.resource(object.api_version(), &id.kind).await;
        let resource = resource.with_context(|| format!("revision {} has {id}", self.target.revision()))?;
        let address = resource.at(&id.namespace, &id.name);
        let (live, autoscalers) =
            tokio::join!(client.get(&address), autoscalers.get_or_init(|| self.list_autoscalers()));
        let autoscalers = autoscalers.as_ref().map_err(Error::clone)?.as_deref();
        let live = live.with_context(|| format!("cannot read {id}"))?;

        let mut target = sendable(object, &address);
        merge::stamp(&mut target, &self.target.meta.key.name, self.target.namespace());
        let earlier = self.originals.iter().filter_map(|original| original.manifest().find(id));
        let originals = earlier.map(|original| sendable(original, &address)).collect();
        let mut apply = Apply { originals, ..Apply::new(address, live.as_ref(), target, self.method, self.manager) };
        let mut autoscaler = None;
        if let Some(live) = &live {
            autoscaler = autoscaler_of(&apply, live, autoscalers);
            if autoscaler.is_some() {
                apply.leave_replicas(live);
            }
        }
        let is_expected = |error: &Error| self.comes_too_early(object, error);
        let deployed = &apply.originals.clone();
        let overwrite = Overwrite {
            context: self.context,
            ours: self.ours,
            deployed,
            delete_data: self.delete_data,
            replaces_entries: false,
        };
        let dry_run = overwrite.try_out(apply, live, is_expected).await;
        let dry_run = dry_run.with_context(|| format!("the server would reject {id}"))?;
        Ok(TriedObject { dry_run, autoscaler })
    }

    /// Whether a dry run failed only for want of another object that this rollback writes first.
    fn comes_too_early(&self, object: &Object, error: &Error) -> bool {
        let writes = |kind: &str, name: &str| {
            self.target.manifest().objects.iter().any(|other| other.id.kind == kind && other.id.name == name)
        };
        let body = &object.body;
        let needs_other = match object.id.kind.as_str() {
            // The server compares the role's rules with the user's own before it lets them bind it.
            "RoleBinding" | "ClusterRoleBinding" => writes(body.text("roleRef.kind"), body.text("roleRef.name")),
            "Pod" => writes("ServiceAccount", body.text("spec.serviceAccountName")),
            _ => false,
        };
        (error.is_not_found() && writes("Namespace", &object.id.namespace))
            || (needs_other && (error.is_not_found() || error.is_forbidden()))
    }
}

/// `autoscalers` is `None` if they may not be listed. The manager of the field then shows whether there is one.
fn autoscaler_of(apply: &Apply, live: &Value, autoscalers: Option<&[Value]>) -> Option<String> {
    let sets_replicas = apply.originals.iter().chain([&apply.target]).any(|body| body.int("spec.replicas").is_some());
    // An autoscaler leaves a workload at zero alone, so keeping that count would keep it down.
    let is_running = live.int("spec.replicas").is_some_and(|replicas| replicas > 0);
    if !sets_replicas || !is_running {
        return None;
    }
    let Some(autoscalers) = autoscalers else {
        let owner = managed_fields::owner_of(live, &FieldPath::of_keys(["spec", "replicas"]))?;
        return if owner.is_autoscaler() { Some(owner.manager) } else { None };
    };
    let scales_it = |autoscaler: &&Value| {
        autoscaler.text("spec.scaleTargetRef.kind") == live.kind()
            && autoscaler.text("spec.scaleTargetRef.name") == live.name()
            && autoscaler.namespace() == live.namespace()
    };
    autoscalers.iter().find(scales_it).map(|autoscaler| autoscaler.name().to_owned())
}
