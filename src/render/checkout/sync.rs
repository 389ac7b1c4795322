//! What one Kustomization would do to the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context as _;
use serde_json::Value;

use super::dry_run::{DryRun, Trial};
use super::ignore::IGNORE_FILE;
use super::listed::is_flux_object;
use super::trees::Trees;
use crate::cluster::limits;
use crate::flux::{
    ApplierKey, Condition, GIT_HOLD, KUSTOMIZE_PRUNE, Kustomization, OptOut, Source, has_other_writers,
    has_same_content, hash_in, unsupported_fields,
};
use crate::helm::merge::{prepared, three_way};
use crate::json::{Json, hash_of, same};
use crate::k8s::ObjectId;
use crate::render::error::RenderError;
use crate::render::git::{BuiltObject, Ciphertexts, GitBuild, SourceLayout, Variables};
use crate::render::upcoming::{Fate, Upcoming};
use crate::store::cpu_pool;
use crate::store::files::Files;
use crate::text::some_of;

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
#[derive(Default)]
struct Applied {
    build: Option<GitBuild>,
    /// If `build` is the next one: its objects that Flux has applied otherwise.
    edited: BTreeSet<ObjectId>,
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
        let has_same_files = match &applied_layout {
            Some(applied) => applied.fingerprint() == layout.fingerprint(),
            None => self.is_unchanged_in_git(&layout).await,
        };
        let has_same_settings = self.has_same_settings(variables).await;
        let is_as_applied = has_same_files && has_same_settings;
        let is_remote = self.next.at("spec.kubeConfig").is_object();
        if is_as_applied && (is_remote || layout.is_refused() || !self.may_have_drifted().await) {
            return Ok(());
        }
        let build = readers.build_from(layout, self.next, variables).await?;
        if is_remote {
            synced.gaps = unsupported_fields(self.next);
            return Ok(());
        }
        // Starting kustomize takes longer than most renders do.
        let edited = applied_layout.as_ref().filter(|_| has_same_settings).and_then(|it| build.edited_since(it));
        let applied = match edited {
            Some(edited) => Applied { build: Some(build.clone()), edited, ..Applied::default() },
            None => self.applied(applied_layout).await,
        };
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
        let mut untried: BTreeMap<String, Vec<ObjectId>> = BTreeMap::new();
        let mut changes = Vec::new();
        for outcome in limits::BATCH.run(tries).await {
            let Outcome { change, gap, not_tried, warning } = outcome?;
            changes.extend(change);
            synced.gaps.extend(gap);
            if let Some((id, why)) = not_tried {
                untried.entry(why).or_default().push(id);
            }
            synced.warnings.extend(warning);
        }
        synced
            .gaps
            .extend(untried.iter().map(|(why, ids)| format!("there was no dry run for {}: {why}", some_of(ids, 3))));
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
        if !has_applied_all(&kustomization, &source.revision) {
            return None;
        }
        laid_out(self.trees.fetched(key).await.ok()?, self.live?).await.ok()
    }

    async fn applied(&self, layout: Option<SourceLayout>) -> Applied {
        let readers = self.trees.readers;
        let Some(live) = self.live else { return Applied::default() };
        let build = match layout {
            Some(layout) => {
                readers.build_from(layout, live, &readers.variables(live, &Upcoming::default()).await).await.ok()
            }
            None => None,
        };
        let changed = if build.is_none() && live.at("spec.decryption").is_object() {
            self.changed_since_applied().await
        } else {
            None
        };
        Applied {
            build,
            edited: BTreeSet::new(),
            has_same_ciphertexts: changed
                .is_some_and(|paths| !paths.iter().any(|path| self.trees.work_tree.is_encrypted(path))),
        }
    }

    async fn changed_since_applied(&self) -> Option<Arc<[String]>> {
        let in_cluster = Kustomization::new(self.live?).revision_in_cluster;
        let revision = self.live?.some_text("status.lastAppliedOriginRevision").unwrap_or(&in_cluster);
        self.trees.work_tree.changed_since(hash_in(revision)).await
    }

    /// For when there is no artifact to compare with.
    async fn is_unchanged_in_git(&self, layout: &SourceLayout) -> bool {
        let kustomization = Kustomization::new(self.next);
        let source = kustomization
            .source
            .as_ref()
            .filter(|key| self.trees.sources.contains(key) && !self.upcoming.fates.contains_key(&key.id()));
        let is_plain_clone = source
            .and_then(|key| self.trees.listed.found(&key.id()))
            .is_some_and(|it| it.items("spec.include").is_empty());
        let matters = |path: &String| layout.may_use(path) || path.ends_with(IGNORE_FILE);
        is_plain_clone
            && has_applied_all(&kustomization, &kustomization.revision_in_cluster)
            && self.changed_since_applied().await.is_some_and(|changed| !changed.iter().any(matters))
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
                    ..Outcome::default()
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
            let is_input = is_flux_object(&id) || self.values.contains(&id);
            // With nothing to compare with, most objects are as they were, and differ only by the server's defaults.
            let is_in_live = |live: &Value| {
                applied.build.is_none() && !is_input && has_all_of(live, &three_way(&[], &written.object, live))
            };
            let is_same = !is_moved
                && written.doubts.is_empty()
                && live.as_ref().is_some_and(|live| has_all_of(live, &written.object) || is_in_live(live));
            // The server can also refuse an edit to a label or to the API version.
            if is_same && !(is_edited && applied.build.is_some()) {
                return Ok(outcome);
            }
            if let Some(opt_out) = opt_out(live.as_ref(), &built.body) {
                outcome.warning = is_edited.then(|| format!("Flux does not apply {id}, which has {}", opt_out.mark()));
                return Ok(outcome);
            }
            readers.release.note_document(&written.object);
            if written.doubts.is_empty() {
                let dry_run = DryRun {
                    id: &id,
                    object: &written.object,
                    live: live.as_ref(),
                    has_new_crd: self.brings(build, applied, "CustomResourceDefinition", |crd| id.is_defined_by(crd)),
                    has_new_namespace: self.brings(build, applied, "Namespace", |it| it.name() == id.namespace),
                    is_forced: self.next.flag("spec.force")
                        || written.object.is_marked("kustomize.toolkit.fluxcd.io/force", "enabled"),
                };
                match dry_run.run(readers.client()).await {
                    Trial::Refused(why) => {
                        return Err(RenderError::WouldFail(why)
                            .led_by(built.file.as_deref().unwrap_or(self.next.text("spec.path"))));
                    }
                    _ if is_same => return Ok(outcome),
                    Trial::Same if !is_moved && !is_input => return Ok(outcome),
                    Trial::Untried(why) => outcome.not_tried = Some((id.clone(), why)),
                    Trial::Recreated => is_recreated = true,
                    Trial::Same | Trial::Passed => {}
                }
            }
        }
        Ok(Outcome { change: Some(ObjectChange { id, live, fate, is_recreated }), ..outcome })
    }

    /// Whether the push creates or changes such an object, in this build or elsewhere.
    fn brings(&self, build: &GitBuild, applied: &Applied, kind: &str, is_wanted: impl Fn(&Value) -> bool) -> bool {
        let is_new = |built: &BuiltObject| !applied.object(built).is_some_and(|it| same(&it.body, &built.body));
        build.objects.iter().any(|built| built.id.kind == kind && is_wanted(&built.body) && is_new(built))
            || self.upcoming.written(kind).any(is_wanted)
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
    /// With the reason why it had no dry run.
    not_tried: Option<(ObjectId, String)>,
    warning: Option<String>,
}

impl Applied {
    fn object(&self, built: &BuiltObject) -> Option<&BuiltObject> {
        let build = self.build.as_ref().filter(|_| !self.edited.contains(&built.id))?;
        build.objects.iter().find(|earlier| earlier.id == built.id)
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

/// A health check that fails, or a dependency that is not ready, does not undo a pass.
fn has_applied_all(kustomization: &Kustomization, revision: &str) -> bool {
    let is_harmless = |ready: &Condition| matches!(ready.reason.as_str(), "HealthCheckFailed" | "DependencyNotReady");
    kustomization.has_applied(revision) && kustomization.failure().is_none_or(is_harmless)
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
