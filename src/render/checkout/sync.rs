//! What one Kustomization would do to the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::Value;

use super::listed::is_flux_object;
use super::trees::{Trees, hash_in};
use crate::cluster::{Error, Mutation, Write, limits};
use crate::flux::{
    ApplierKey, GIT_HOLD, KUSTOMIZE_PRUNE, Kustomization, OptOut, Source, has_other_writers, has_same_content,
    unsupported_fields,
};
use crate::helm::merge::prepared;
use crate::json::{Json, hash_of, same};
use crate::k8s::{ObjectId, is_built_in};
use crate::render::error::RenderError;
use crate::render::git::{BuiltObject, Ciphertexts, GitBuild, SourceLayout, Variables};
use crate::render::upcoming::{Fate, Upcoming};
use crate::store::cpu_pool;
use crate::store::files::Files;

pub struct ObjectChange {
    pub id: ObjectId,
    pub live: Option<Value>,
    pub fate: Fate,
    /// It is deleted and created again, because of an immutable field.
    pub is_recreated: bool,
}

impl ObjectChange {
    pub fn new(id: ObjectId, live: Option<Value>, fate: Fate) -> Self {
        Self { id, live, fate, is_recreated: false }
    }
}

/// One pass of a Kustomization.
#[derive(Default)]
pub struct Synced {
    /// With a failure there are none.
    pub changes: Vec<ObjectChange>,
    pub failure: Option<RenderError>,
    pub gaps: Vec<String>,
    /// The changes in Git that it does not make.
    pub warnings: Vec<String>,
    /// The files that it is built from.
    pub files: Files,
    /// All that its build has.
    pub applies: BTreeSet<ObjectId>,
    /// Is equal for passes that start from the same.
    pub(super) inputs: u64,
}

pub struct Pass<'a> {
    pub trees: &'a Trees<'a>,
    pub upcoming: &'a Upcoming,
    /// The Kustomization with its next spec and its present status.
    pub next: &'a Value,
    pub live: Option<&'a Value>,
    /// The ConfigMaps and Secrets that releases take their values from.
    pub values: &'a BTreeSet<ObjectId>,
}

/// What Flux has applied, as far as that is known.
struct Applied {
    build: Option<GitBuild>,
    has_same_ciphertexts: bool,
}

impl Pass<'_> {
    /// `None` if it starts from the same as the `earlier` one.
    pub async fn run(&self, earlier: Option<&Synced>) -> Option<Synced> {
        let readers = self.trees.readers;
        let variables = readers.variables(self.next, self.upcoming).await;
        let layout = self.layout(&variables).await;
        let outline =
            layout.as_ref().map(|layout| layout.as_ref().map(SourceLayout::fingerprint)).map_err(ToString::to_string);
        let inputs = hash_of(&(self.next.at("spec"), &variables, outline));
        if earlier.is_some_and(|earlier| earlier.inputs == inputs) {
            return None;
        }
        let mut synced = Synced { inputs, ..Synced::default() };
        synced.failure = match layout {
            Ok(Some(layout)) => self.sync(layout, &variables, &mut synced).await.err(),
            Ok(None) => None,
            Err(error) => Some(error),
        };
        Some(synced)
    }

    async fn has_same_settings(&self, variables: &Variables) -> bool {
        let Some(live) = self.live.filter(|live| has_same_content(live, self.next)) else { return false };
        hash_of(variables) == hash_of(&self.trees.readers.variables(live, &Upcoming::default()).await)
    }

    /// `None` if the checkout does not reach it.
    async fn layout(&self, variables: &Variables) -> Result<Option<SourceLayout>, RenderError> {
        let source = Kustomization::new(self.next).source.context("it names no source")?;
        let files = match self.trees.tree(&source, self.upcoming).await? {
            Some(tree) => tree.files,
            None if self.has_same_settings(variables).await => return Ok(None),
            None => self.trees.fetched(&source).await?,
        };
        Ok(Some(laid_out(files, self.next).await?))
    }

    async fn sync(&self, layout: SourceLayout, variables: &Variables, synced: &mut Synced) -> Result<(), RenderError> {
        let readers = self.trees.readers;
        synced.files = layout.files.clone();
        let applied_layout = self.applied_layout().await;
        let is_as_applied = applied_layout.as_ref().is_some_and(|it| it.fingerprint() == layout.fingerprint())
            && self.has_same_settings(variables).await;
        let is_remote = self.next.at("spec.kubeConfig").is_object();
        if is_as_applied && (is_remote || layout.is_refused() || !self.may_have_drifted().await) {
            return Ok(());
        }
        let (build, applied) =
            tokio::join!(readers.build_from(layout, self.next, variables), self.applied(applied_layout));
        let build = build?;
        if is_remote {
            synced.gaps = unsupported_fields(self.next);
            return Ok(());
        }
        synced.applies = build.objects.iter().map(|built| built.id.clone()).collect();
        let is_changed = |built: &&BuiltObject| {
            let earlier = applied
                .object(built)
                .filter(|earlier| same(&earlier.body, &built.body) && earlier.doubts == built.doubts);
            // Somebody may have edited an input of a release since.
            earlier.is_none()
                || (built.unknown.is_none() && (is_flux_object(&built.id) || self.values.contains(&built.id)))
        };
        let tries = build.objects.iter().filter(is_changed).map(|built| self.apply(&build, built, &applied));
        let mut changes = Vec::new();
        for outcome in limits::BATCH.run(tries).await {
            let Outcome { change, gap, warning } = outcome?;
            changes.extend(change);
            synced.gaps.extend(gap);
            synced.warnings.extend(warning);
        }
        changes.extend(self.prune(&build, synced).await);
        if !changes.is_empty() {
            synced.gaps.extend(unsupported_fields(self.next));
        }
        synced.changes = changes;
        Ok(())
    }

    /// `None` unless the Kustomization has applied its source's present artifact, and that can be fetched.
    async fn applied_layout(&self) -> Option<SourceLayout> {
        let kustomization = Kustomization::new(self.live?);
        let key = kustomization.source.as_ref()?;
        let source = Source::new(self.trees.listed.found(&key.id())?);
        let has_failed = kustomization
            .failure()
            .is_some_and(|ready| !matches!(ready.reason.as_str(), "HealthCheckFailed" | "DependencyNotReady"));
        if !kustomization.has_applied(&source.revision) || has_failed {
            return None;
        }
        laid_out(self.trees.fetched(key).await.ok()?, self.live?).await.ok()
    }

    async fn applied(&self, layout: Option<SourceLayout>) -> Applied {
        let readers = self.trees.readers;
        let Some(live) = self.live else { return Applied { build: None, has_same_ciphertexts: false } };
        let build = match layout {
            Some(layout) => {
                readers.build_from(layout, live, &readers.variables(live, &Upcoming::default()).await).await.ok()
            }
            None => None,
        };
        let in_cluster = Kustomization::new(live).revision_in_cluster;
        let revision = live.some_text("status.lastAppliedOriginRevision").unwrap_or(&in_cluster);
        let needs_git = build.is_none() && live.at("spec.decryption").is_object();
        Applied {
            build,
            has_same_ciphertexts: needs_git && self.trees.work_tree.has_ciphertexts_of(hash_in(revision)).await,
        }
    }

    /// Whether its next pass could change a release although its files and settings are the same.
    async fn may_have_drifted(&self) -> bool {
        let Trees { readers, listed, .. } = self.trees;
        let version = |object: &Value| object.resource_version().parse::<u64>().ok();
        for source in Kustomization::new(self.next).variable_sources {
            let found = readers.release.reference(&source.address).await;
            if found.is_ok_and(|found| found.is_some_and(|object| version(&object) > self.live.and_then(version))) {
                return true;
            }
        }
        for id in ObjectId::inventory_of(self.next).filter(|id| is_flux_object(id) || self.values.contains(id)) {
            if listed
                .get(*readers, &id)
                .await
                .is_ok_and(|live| live.is_none_or(|live| has_other_writers(&live) || OptOut::of(&live).is_some()))
            {
                return true;
            }
        }
        false
    }

    async fn apply(&self, build: &GitBuild, built: &BuiltObject, applied: &Applied) -> Result<Outcome, RenderError> {
        let Trees { readers, listed, .. } = self.trees;
        let id = built.id.clone();
        let earlier = applied.object(built).map(|earlier| prepared(&earlier.body));
        let is_edited = earlier.as_ref().is_none_or(|earlier| !same(earlier, &prepared(&built.body)));
        let live = match listed.get(*readers, &id).await {
            Ok(live) => live,
            Err(_) if !is_edited => return Ok(Outcome::default()),
            Err(error) => {
                let why = format!("cannot read {id} in {}: {error}", id.namespace);
                let gap = (!self.values.contains(&id)).then(|| why.clone());
                return Ok(Outcome {
                    gap,
                    change: Some(ObjectChange::new(id, None, Fate::Unknown(why))),
                    warning: None,
                });
            }
        };
        let ciphertexts = match &earlier {
            Some(earlier) => Ciphertexts::AppliedAs(earlier),
            None if applied.has_same_ciphertexts => Ciphertexts::AllApplied,
            None => Ciphertexts::Unknown,
        };
        let fate = build.fate(built, live.as_ref(), ciphertexts);
        let mut outcome = Outcome::default();
        let mut is_recreated = false;
        if let Fate::Written(written) = &fate {
            let is_moved = live.as_ref().is_some_and(|live| ApplierKey::of(live) != ApplierKey::of(&built.body));
            let is_same = !is_moved
                && written.doubts.is_empty()
                && live.as_ref().is_some_and(|live| has_all_of(live, &written.object));
            // The server can also refuse an edit to a label or to the API version.
            if is_same && !(is_edited && earlier.is_some()) {
                return Ok(outcome);
            }
            if let Some(opt_out) = opt_out(live.as_ref(), &built.body) {
                outcome.warning = is_edited.then(|| format!("Flux does not apply {id}, which has {}", opt_out.mark()));
                return Ok(outcome);
            }
            readers.release.note_document(&written.object);
            if written.doubts.is_empty() {
                match self.try_out(build, built, &written.object, live.as_ref(), applied).await? {
                    _ if is_same => return Ok(outcome),
                    Trial::Same if !is_moved => return Ok(outcome),
                    Trial::Untried(why) => outcome.gap = Some(format!("there was no dry run for {id}: {why}")),
                    Trial::Recreated => is_recreated = true,
                    Trial::Same | Trial::Passed => {}
                }
            }
        }
        Ok(Outcome { change: Some(ObjectChange { id, live, fate, is_recreated }), ..outcome })
    }

    /// The controller sends each object as a dry run first, and applies nothing if the server refuses one.
    async fn try_out(
        &self,
        build: &GitBuild,
        built: &BuiltObject,
        object: &Value,
        live: Option<&Value>,
        applied: &Applied,
    ) -> Result<Trial, RenderError> {
        let client = self.trees.readers.client();
        let id = &built.id;
        let failed = |why: String| {
            RenderError::WouldFail(why).led_by(built.file.as_deref().unwrap_or(self.next.text("spec.path")))
        };

        let has_new_crd =
            build.objects.iter().any(|crd| {
                id.is_defined_by(&crd.body) && !applied.object(crd).is_some_and(|it| same(&it.body, &crd.body))
            }) || self.upcoming.written("CustomResourceDefinition").any(|crd| id.is_defined_by(crd));
        let premature = || Ok(Trial::Untried("the server does not have its new CRD yet".into()));
        let resource = match client.resource(object.text("apiVersion"), &id.kind).await {
            Ok(resource) => resource,
            Err(Error::NotServed(_)) if has_new_crd => return premature(),
            Err(error @ Error::NotServed(_)) if live.is_some() || is_built_in(&id.group) => {
                return Err(failed(error.to_string()));
            }
            Err(error @ Error::NotServed(_)) => {
                return Ok(Trial::Untried(format!("{error}, so it fails unless its CRD comes first")));
            }
            Err(error) => return Ok(Trial::Untried(error.to_string())),
        };
        if resource.namespaced && id.namespace.is_empty() {
            return Err(failed(format!("{id} has no namespace")));
        }
        if client.is_readonly() || client.http().is_none() {
            return Ok(Trial::Passed);
        }
        let namespace = ObjectId {
            kind: "Namespace".into(),
            name: id.namespace.clone(),
            namespace: String::new(),
            group: String::new(),
        };
        let is_created = |namespace: &ObjectId| {
            build.object("Namespace", "", &namespace.name).is_some()
                || self.upcoming.fates.get(namespace).is_some_and(|fate| fate.object().is_some())
        };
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
        if answer.as_ref().is_err_and(Error::is_not_found) && is_created(&namespace) {
            // Its fields can be checked in any namespace, but a quota or a policy there says nothing.
            answer = match send("default").await {
                Err(error) if error.is_forbidden() => {
                    return Ok(Trial::Untried("its namespace does not exist yet".into()));
                }
                answer => answer,
            };
        }
        let is_forced =
            self.next.flag("spec.force") || object.is_marked("kustomize.toolkit.fluxcd.io/force", "enabled");
        match answer {
            Ok(result)
                if live.is_some_and(|live| same(&without_bookkeeping(live), &without_bookkeeping(&result)))
                    && !is_flux_object(id)
                    && !self.values.contains(id) =>
            {
                Ok(Trial::Same)
            }
            Ok(_) => Ok(Trial::Passed),
            Err(error) if is_forced && live.is_some() && error.code() == Some(422) => Ok(Trial::Recreated),
            Err(error) if error.is_refusal_of_object() && has_new_crd => premature(),
            Err(error) if error.is_refusal_of_object() => Err(failed(format!("the server refuses {id}: {error}"))),
            Err(error) => Ok(Trial::Untried(error.to_string())),
        }
    }

    async fn prune(&self, build: &GitBuild, synced: &mut Synced) -> Vec<ObjectChange> {
        let dropped =
            ObjectId::inventory_of(self.next).filter(|id| build.object(&id.kind, &id.namespace, &id.name).is_none());
        if self.next.flag("spec.prune") {
            return delete(self.trees, self.next, dropped, synced).await;
        }
        synced
            .warnings
            .extend(dropped.map(|id| format!("{id} is no longer in Git, and stays because spec.prune is off")));
        Vec::new()
    }
}

/// What becomes of one object of a build.
#[derive(Default)]
struct Outcome {
    change: Option<ObjectChange>,
    gap: Option<String>,
    warning: Option<String>,
}

/// What a dry run has shown.
enum Trial {
    Same,
    Passed,
    Recreated,
    Untried(String),
}

impl Applied {
    fn object(&self, built: &BuiltObject) -> Option<&BuiltObject> {
        self.build.as_ref()?.objects.iter().find(|earlier| earlier.id == built.id)
    }
}

/// The objects among these that a Kustomization deletes when it prunes them, or when it goes itself.
pub async fn delete(
    trees: &Trees<'_>,
    kustomization: &Value,
    ids: impl Iterator<Item = ObjectId>,
    synced: &mut Synced,
) -> Vec<ObjectChange> {
    let key = Kustomization::new(kustomization).key;
    let reads = limits::BATCH.run(ids.map(async |id| (trees.listed.get(trees.readers, &id).await, id))).await;
    let mut changes = Vec::new();
    for (live, id) in reads {
        match live {
            Err(error) => {
                synced.gaps.push(format!("it may delete {id}, which hrtop cannot read: {error}"));
                changes.push(ObjectChange::new(id, None, Fate::Deleted));
            }
            // Another Kustomization may have labelled it since.
            Ok(Some(live)) if ApplierKey::of(&live).as_ref() == Some(&key) => {
                let opt_out = OptOut::of(&live).filter(|it| *it != OptOut::IfNotPresent).map(OptOut::mark);
                match opt_out.or_else(|| {
                    live.is_marked(KUSTOMIZE_PRUNE, "disabled").then(|| format!("{KUSTOMIZE_PRUNE}: disabled"))
                }) {
                    Some(mark) => {
                        synced.warnings.push(format!("{id} is no longer in Git, and stays because it has {mark}"))
                    }
                    None => changes.push(ObjectChange::new(id, Some(live), Fate::Deleted)),
                }
            }
            Ok(_) => {}
        }
    }
    changes
}

async fn laid_out(files: Arc<Files>, kustomization: &Value) -> anyhow::Result<SourceLayout> {
    let kustomization = kustomization.clone();
    Ok(cpu_pool::run(move || SourceLayout::new(files, &kustomization)).await?)
}

/// A hold that hrtop has put on an object does not count, because a resume lifts it.
fn opt_out(live: Option<&Value>, built: &Value) -> Option<OptOut> {
    let on_live = live.filter(|live| live.annotation(GIT_HOLD).is_none()).and_then(OptOut::of);
    OptOut::of(built).or(on_live).filter(|opt_out| *opt_out != OptOut::IfNotPresent || live.is_some())
}

/// Whether applying `next` changes nothing that matters. For most kinds, only a dry run can tell.
fn has_all_of(live: &Value, next: &Value) -> bool {
    let mut others = next
        .entries("")
        .filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "metadata" | "spec" | "data" | "status"));
    has_same_content(live, next) && others.all(|(field, value)| live.get(field) == Some(value))
}

fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["apiVersion", "metadata", "status"] {
        object.take_out(&[field]);
    }
    object
}
