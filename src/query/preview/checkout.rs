//! Previews every release that a local checkout would install, upgrade or uninstall.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, bail};
use futures::StreamExt as _;

use super::affected::{Candidate, CheckoutScope, Named};
use super::outcome::{Consequence, Preview, PreviewFailure, ReleaseAction, Weight};
use super::run::{Effort, Previewed, new_release, only_session, run};
use super::summary::{CheckoutSummary, KustomizationFailure};
use super::uninstall::uninstall;
use crate::cluster::limits;
use crate::flux::{ApplierKey, HelmRelease, HrKey};
use crate::json::hash_of;
use crate::k8s::ObjectId;
use crate::query::target::Target;
use crate::render::{CheckoutBuild, Fate, Gatherer, NoCheckout, Readers, Upcoming, WhatIf, WorkTree};
use crate::secrets::{Loaded, Secrets};
use crate::session::Session;
use crate::store::files::Files;
use crate::store::{Freshness, ReleaseId, Revisions};
use crate::text::{count, short_path, some_of};
use crate::workspace::Workspace;

/// A release can change the inputs of others, as an umbrella does, and those the inputs of more.
const MOST_ROUNDS: usize = 5;

#[derive(Clone, PartialEq)]
pub struct CheckoutRequest {
    pub folder: PathBuf,
    pub scope: CheckoutScope,
    pub what_if: WhatIf,
}

pub struct CheckoutPreview {
    pub summary: Loaded<CheckoutSummary>,
    /// The worst comes first.
    pub releases: Vec<Loaded<ReleasePreview>>,
}

#[derive(Clone)]
pub struct ReleasePreview {
    pub key: HrKey,
    pub action: ReleaseAction,
    /// What has to happen before Flux acts.
    pub wait: Option<String>,
    pub preview: Preview,
}

/// The worst that would happen to a release. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Fails,
    Unknown,
    #[strum(to_string = "loses data")]
    LosesData,
    Disrupts,
    Restarts,
    Changes,
}

impl ReleasePreview {
    pub fn severity(&self) -> Severity {
        match (&self.preview.failure, self.preview.consequences.first().map(|gravest| gravest.weight)) {
            (Some(PreviewFailure::WouldFail(_)), _) => Severity::Fails,
            (Some(PreviewFailure::Unavailable(_)), _) => Severity::Unknown,
            (None, Some(Weight::Loss)) => Severity::LosesData,
            (None, _) if self.preview.action.is_none() => Severity::Unknown,
            (None, Some(Weight::Danger)) => Severity::Disrupts,
            (None, Some(Weight::Restart)) => Severity::Restarts,
            (None, Some(Weight::Change | Weight::Note) | None) => Severity::Changes,
        }
    }
}

type Progress<'a> = &'a (dyn Fn(String) + Sync);

pub async fn preview_checkout(
    workspace: &Workspace,
    request: &CheckoutRequest,
    progress: Progress<'_>,
) -> anyhow::Result<CheckoutPreview> {
    let (preview, crds) = preview_given(workspace, request, &Upcoming::default(), progress).await?;
    // A Kustomization may have failed only for want of a CRD that one of the releases brings.
    if preview.summary.unredacted().failures.is_empty() || crds.fates.is_empty() {
        return Ok(preview);
    }
    Ok(preview_given(workspace, request, &crds, progress).await?.0)
}

/// Also returns the CRDs that would be written.
async fn preview_given(
    workspace: &Workspace,
    request: &CheckoutRequest,
    crds: &Upcoming,
    progress: Progress<'_>,
) -> anyhow::Result<(CheckoutPreview, Upcoming)> {
    let checkout = Checkout::open(workspace, request, crds, progress)
        .await
        .with_context(|| format!("cannot use {}", request.folder.display()))?;
    let mut upcoming = Arc::new(checkout.build.upcoming.clone());
    let mut secrets = checkout.secrets.clone();
    let mut previews: BTreeMap<HrKey, Loaded<ReleasePreview>> = BTreeMap::new();
    let mut news = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let candidates = Candidate::all(&checkout.build, &upcoming);
        let has_new_kinds =
            news.iter().any(|id: &ObjectId| matches!(id.kind.as_str(), "CustomResourceDefinition" | "Namespace"));
        let is_due = |candidate: &&Candidate| match previews.get(&candidate.hr.key).map(Loaded::unredacted) {
            Some(earlier) => {
                candidate.inputs.iter().any(|id| news.contains(id))
                    || (has_new_kinds && earlier.severity() == Severity::Fails)
            }
            None => request.scope.has(&candidate.hr) && (candidate.is_affected() || request.what_if.changes_inputs()),
        };
        let due = Vec::from_iter(candidates.iter().filter(is_due));
        // Only a lone release is checked against its deployed revision, which takes one more render.
        let effort = if due.len() == 1 && previews.is_empty() { Effort::Thorough } else { Effort::Brief };
        let mut effects = Vec::new();
        for loaded in checkout.preview_all(&due, &upcoming, &secrets, effort, progress).await {
            let ((release, own_effects), own_secrets) = loaded.into_unredacted();
            let is_input =
                |id: &ObjectId| id.kind == "HelmRelease" || candidates.iter().any(|it| it.inputs.contains(id));
            if own_effects.iter().any(|(id, _)| is_input(id)) {
                secrets.add(&own_secrets);
            }
            effects.extend(own_effects.into_iter().filter(|_| release.preview.failure.is_none()));
            previews.insert(release.key.clone(), Loaded::new(release, own_secrets));
        }
        drop(candidates);
        effects.retain(|(id, _)| !upcoming.fates.contains_key(id));
        news = effects.iter().map(|(id, _)| id.clone()).collect();
        if news.is_empty() {
            break;
        }
        Arc::make_mut(&mut upcoming).fates.extend(effects);
    }
    let mut crds = Upcoming::default();
    upcoming.written("CustomResourceDefinition").for_each(|crd| crds.write(crd));
    let mut preview = checkout.finish(&upcoming, previews).await?;
    if !news.is_empty() {
        let gap = format!("hrtop stopped following releases that change each other at {}", some_of(news, 3));
        preview.summary = preview.summary.map_unredacted(|mut summary| {
            summary.gaps.push(gap);
            summary
        });
    }
    Ok((preview, crds))
}

/// Previews the release that the request names, as a part of the checkout that has this file.
/// Returns `None` if the file is in no checkout of this cluster, or if no Kustomization is built from it.
pub async fn preview_in_checkout(
    workspace: &Workspace,
    request: &CheckoutRequest,
    file: &Path,
    progress: Progress<'_>,
) -> anyhow::Result<Option<Loaded<Preview>>> {
    if workspace.ids().len() > 1 {
        return Ok(None);
    }
    let checkout = match Checkout::open(workspace, request, &Upcoming::default(), progress).await {
        Err(error) if error.is::<NoCheckout>() => return Ok(None),
        checkout => checkout?,
    };
    let path = file.canonicalize()?;
    let own = checkout.work_tree.read(|inner| checkout.work_tree.root.join(inner) == path).await?;
    let is_built_from_it = |files: &Files| own.iter().any(|(_, content)| files.iter().any(|(_, used)| used == content));
    if !checkout.build.passes.values().any(|(_, synced)| is_built_from_it(&synced.files)) {
        return Ok(None);
    }
    let upcoming = Arc::new(checkout.build.upcoming.clone());
    let candidates = Candidate::all(&checkout.build, &upcoming);
    let named = Vec::from_iter(candidates.iter().filter(|candidate| request.scope.has(&candidate.hr)));
    let summary = CheckoutSummary::new(
        checkout.session.shared.client(),
        &checkout.build,
        &request.scope,
        &named,
        &BTreeSet::new(),
    )
    .await;
    if let Some(KustomizationFailure { key, failure }) = summary.failures.first() {
        let mut failure = failure.clone();
        let (PreviewFailure::WouldFail(text) | PreviewFailure::Unavailable(text)) = &mut failure;
        *text = format!("{key}: {text}");
        return Ok(Some(Loaded::new(Preview { failure: Some(failure), ..Preview::default() }, checkout.secrets)));
    }
    let [candidate] = named.as_slice() else {
        bail!("the checkout has {} of that name", count(named.len(), "HelmRelease"))
    };
    let loaded = checkout.preview(candidate, &upcoming, &checkout.secrets, Effort::Thorough).await;
    Ok(Some(loaded.map_unredacted(|(ReleasePreview { mut preview, wait, .. }, _)| {
        preview.warnings.extend(wait.map(|wait| format!("Flux does this only once {wait}")));
        preview.add(
            Weight::Note,
            format!("the file is built as a part of the checkout {}", short_path(&checkout.work_tree.root)),
        );
        preview.warnings.extend(summary.warnings);
        preview.add_gaps(&summary.gaps);
        preview.set_empty_text();
        preview
    })))
}

/// A checkout that has been built.
struct Checkout<'a> {
    workspace: &'a Workspace,
    session: Arc<Session>,
    request: &'a CheckoutRequest,
    work_tree: WorkTree,
    build: CheckoutBuild,
    /// Those of the variables and the objects that went into the build.
    secrets: Secrets,
    /// The files of the Kustomizations that change something.
    edited: Arc<Files>,
}

type WithEffects = (ReleasePreview, Vec<(ObjectId, Fate)>);

impl<'a> Checkout<'a> {
    async fn open(
        workspace: &'a Workspace,
        request: &'a CheckoutRequest,
        crds: &Upcoming,
        progress: Progress<'_>,
    ) -> anyhow::Result<Self> {
        let work_tree = WorkTree::open(&request.folder).await?;
        let session = only_session(workspace, "a checkout")?;
        let reader = session.shared.release_reader(Freshness::Fresh);
        let readers = Readers { release: &reader, renderer: &session.shared.renderer };
        let built = |done, all| progress(format!("building Kustomizations {done}/{all}"));
        let build = CheckoutBuild::new(readers, &work_tree, &request.scope.selection.namespaces, crds, &built).await?;
        let mut edited = Files::default();
        for (_, synced) in build.passes.values().filter(|(_, synced)| !synced.changes.is_empty()) {
            for (_, content) in
                synced.files.iter().filter(|(path, _)| path.ends_with(".yaml") || path.ends_with(".yml"))
            {
                edited.insert(&format!("{}.yaml", hash_of(content)), content.clone())?;
            }
        }
        let secrets = reader.finish_at_once(()).secrets().clone();
        Ok(Self { workspace, session, request, work_tree, build, secrets, edited: Arc::new(edited) })
    }

    async fn preview_all(
        &self,
        due: &[&Candidate<'_>],
        upcoming: &Arc<Upcoming>,
        secrets: &Secrets,
        effort: Effort,
        progress: Progress<'_>,
    ) -> Vec<Loaded<WithEffects>> {
        let runs = Vec::from_iter(due.iter().map(|candidate| self.preview(candidate, upcoming, secrets, effort)));
        let mut runs = futures::stream::iter(runs).buffer_unordered(limits::renders().0);
        let mut done = Vec::new();
        loop {
            if done.len() < due.len() {
                progress(format!("previewing releases {}/{}", done.len(), due.len()));
            }
            let Some(loaded) = runs.next().await else { return done };
            done.push(loaded);
        }
    }

    async fn preview(
        &self,
        candidate: &Candidate<'_>,
        upcoming: &Arc<Upcoming>,
        secrets: &Secrets,
        effort: Effort,
    ) -> Loaded<WithEffects> {
        let key = candidate.hr.key.clone();
        let snapshot = self.session.snapshot();
        let (mut release, unlisted, reader) =
            match Target::of(self.workspace, &self.session.shared.cluster.release(ReleaseId::Managed(key.clone()))) {
                Ok(target) => (
                    target.release().clone(),
                    target.why_no_records().filter(|_| target.release().records.is_empty()),
                    target.reader,
                ),
                Err(_) => (
                    new_release(&snapshot.store, candidate.hr.clone()),
                    None,
                    self.session.shared.release_reader(Freshness::Fresh),
                ),
            };
        reader.about(&release, Revisions::All);
        reader.open(Loaded::new((), secrets.clone()));
        let is_leaving = |other: &&Arc<HelmRelease>| {
            other.key != key
                && !other.is_suspended()
                && upcoming.fates.get(&ObjectId::at(&other.address)) == Some(&Fate::Deleted)
                && release.storage().is_some_and(|storage| other.claims(storage))
        };
        let predecessor = snapshot.store.helm_releases.values().find(is_leaving).filter(|_| candidate.live.is_none());
        if predecessor.is_some() {
            release.records = Arc::default();
        }
        reader.note_committed(self.edited.clone());
        let previewed = if let Some(spot) = unlisted {
            reader.finish_at_once(unavailable(spot))
        } else if candidate.is_deleted() {
            reader
                .finish(
                    uninstall(&reader, &release, &candidate.hr)
                        .await
                        .unwrap_or_else(|error| unavailable(format!("{error:#}"))),
                )
                .await
        } else {
            let what_if = WhatIf { checkout: Some(upcoming.clone()), ..self.request.what_if.clone() };
            let readers = Readers { release: &reader, renderer: &self.session.shared.renderer };
            run(
                self.workspace,
                &Gatherer { reader: readers, store: &snapshot.store, release: &release, what_if: &what_if },
                effort,
            )
            .await
        };
        previewed.map_unredacted(|Previewed { mut preview, effects }| {
            if let Some(other) = predecessor {
                add_predecessor(&mut preview, &other.key);
            }
            if let Some((from, to)) = candidate.mover() {
                add_move(&mut preview, from, to);
            }
            let is_installed =
                release.newest().is_some() || release.hr.found().is_some_and(|hr| hr.known_revision.is_some());
            let likely = match (candidate.is_deleted(), is_installed) {
                (true, _) => ReleaseAction::Uninstall,
                (false, true) => ReleaseAction::Upgrade,
                (false, false) => ReleaseAction::Install,
            };
            let wait = candidate.wait().filter(|_| !candidate.is_deleted() || !candidate.hr.is_suspended());
            (ReleasePreview { key, action: preview.action.unwrap_or(likely), wait, preview }, effects)
        })
    }

    /// Leaves out the releases that Flux is sure to leave alone.
    async fn finish(
        &self,
        upcoming: &Upcoming,
        previews: BTreeMap<HrKey, Loaded<ReleasePreview>>,
    ) -> anyhow::Result<CheckoutPreview> {
        let scope = &self.request.scope;
        let candidates = Candidate::all(&self.build, upcoming);
        let in_scope = Vec::from_iter(candidates.iter().filter(|candidate| scope.has(&candidate.hr)));
        let is_listed = |candidate: &&&Candidate| {
            previews.get(&candidate.hr.key).is_some_and(|it| !is_left_alone(&it.unredacted().preview))
        };
        let explained = BTreeSet::from_iter(in_scope.iter().filter(is_listed).flat_map(|candidate| &candidate.inputs));
        let mut summary =
            CheckoutSummary::new(self.session.shared.client(), &self.build, scope, &in_scope, &explained).await;
        if let Some(Named::New(name)) = &scope.named
            && in_scope.is_empty()
            && summary.failures.is_empty()
        {
            bail!("neither the cluster nor the checkout has a HelmRelease called {name}");
        }
        let failing = Vec::from_iter(
            previews
                .values()
                .map(Loaded::unredacted)
                .filter(|it| it.severity() == Severity::Fails)
                .map(|it| it.key.clone()),
        );
        let mut secrets = self.secrets.clone();
        let mut releases = Vec::new();
        let mut unmoved = Vec::new();
        for (key, loaded) in previews {
            let preview = &loaded.unredacted().preview;
            if is_left_alone(preview) {
                unmoved.extend(preview.warnings.is_empty().then(|| key.clone()));
                summary.warnings.extend(preview.warnings.iter().map(|warning| format!("{key}: {warning}")));
                secrets.add(loaded.secrets());
                continue;
            }
            let own = candidates.iter().find(|candidate| candidate.hr.key == key && !candidate.is_deleted());
            let obstacle =
                |dependency: &HrKey| match candidates.iter().find(|it| it.hr.key == *dependency && !it.is_deleted()) {
                    None if self.build.gaps.is_empty() => Some(format!("its dependency {dependency} exists")),
                    _ => failing.contains(dependency).then(|| format!("its dependency {dependency} works")),
                };
            let wait = own.and_then(|own| own.hr.depends_on.iter().find_map(obstacle));
            releases.push(loaded.map_unredacted(|release| ReleasePreview { wait: release.wait.or(wait), ..release }));
        }
        if !unmoved.is_empty() {
            let text = format!(
                "Flux would not upgrade {}, because the chart version and the values are the deployed ones",
                some_of(unmoved, 4)
            );
            summary.consequences.push(Consequence { weight: Weight::Note, text });
        }
        releases.sort_by_key(|release| release.unredacted().severity());
        Ok(CheckoutPreview { summary: Loaded::new(summary, secrets), releases })
    }
}

/// For a new HelmRelease whose Helm release is that of one which is deleted.
fn add_predecessor(preview: &mut Preview, other: &HrKey) {
    let race = "Flux may uninstall that before or after this install";
    preview.gaps.push(format!("{other} has the same Helm release, and {race}"));
}

/// For a HelmRelease that moves from one Kustomization to another.
fn add_move(preview: &mut Preview, from: &ApplierKey, to: &ApplierKey) {
    if preview.action.is_none() {
        preview.consequences.clear();
        preview.action = Some(ReleaseAction::Uninstall);
    }
    let loss = "Flux uninstalls it, data included, and installs it again";
    preview.add(Weight::Loss, format!("if {from} prunes it before {to} applies it, {loss}"));
    preview.gaps.push("hrtop cannot tell which of the two Kustomizations runs first".into());
    preview.set_empty_text();
}

fn is_left_alone(preview: &Preview) -> bool {
    preview.action.is_none() && preview.failure.is_none() && preview.gaps.is_empty()
}

fn unavailable(why: impl ToString) -> Previewed {
    let preview = Preview { failure: Some(PreviewFailure::Unavailable(why.to_string())), ..Preview::default() };
    Previewed { preview, effects: Vec::new() }
}
