//! What a checkout does besides changing releases: the Kustomizations that fail, and their other objects.

use std::collections::BTreeSet;

use super::affected::{Candidate, CheckoutScope};
use super::outcome::{Consequence, PreviewFailure, Weight};
use crate::action::{data_in, loss_by_change};
use crate::cluster::Client;
use crate::flux::{ApplierKey, Kustomization, SourceKey};
use crate::helm::Object;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::{CheckoutBuild, Fate, ObjectChange, Synced};
use crate::text::some_of;

const NAMED: usize = 6;

#[derive(Clone, Default)]
pub struct CheckoutSummary {
    /// The GitRepositories that the checkout stands in for.
    pub sources: Vec<SourceKey>,
    pub failures: Vec<KustomizationFailure>,
    /// What happens to objects that are not HelmReleases. The gravest comes first.
    pub consequences: Vec<Consequence>,
    pub warnings: Vec<String>,
    pub gaps: Vec<String>,
}

#[derive(Clone)]
pub struct KustomizationFailure {
    pub key: ApplierKey,
    pub failure: PreviewFailure,
}

impl CheckoutSummary {
    /// What happens to the objects that are `explained` shows in the previews of their releases.
    pub(super) async fn new(
        client: &Client,
        build: &CheckoutBuild,
        scope: &CheckoutScope,
        in_scope: &[&Candidate<'_>],
        explained: &BTreeSet<&ObjectId>,
    ) -> Self {
        let sources = build.sources.iter().cloned().collect();
        let mut summary =
            Self { sources, warnings: build.warnings.clone(), gaps: build.gaps.clone(), ..Self::default() };
        let relevant = relevant_kustomizations(build, scope, in_scope);
        let mut failing_elsewhere = Vec::new();
        for (key, (_, synced)) in &build.passes {
            if relevant.contains(key) {
                summary.add(client, build, key, synced, explained).await;
            } else if synced.failure.is_some() {
                failing_elsewhere.push(format!("{}/{}", key.namespace, key.name));
            }
        }
        if !failing_elsewhere.is_empty() {
            let text = format!("other Kustomizations fail or cannot be previewed: {}", some_of(failing_elsewhere, 3));
            summary.consequences.push(Consequence { weight: Weight::Note, text });
        }
        summary.consequences.sort_by_key(|consequence| consequence.weight);
        summary
    }

    async fn add(
        &mut self,
        client: &Client,
        build: &CheckoutBuild,
        key: &ApplierKey,
        synced: &Synced,
        explained: &BTreeSet<&ObjectId>,
    ) {
        self.failures.extend(
            synced.failure.iter().map(|error| KustomizationFailure { key: key.clone(), failure: error.into() }),
        );
        self.warnings.extend(synced.warnings.iter().map(|warning| format!("{key}: {warning}")));
        self.gaps.extend(synced.gaps.iter().map(|gap| format!("{key}: {gap}")));
        let until = build.obstacle(key).map(|obstacle| format!(", once {obstacle}")).unwrap_or_default();
        let (mut created, mut changed, mut deleted) = (Vec::new(), Vec::new(), Vec::new());
        for change in synced.changes.iter().filter(|change| change.id.kind != "HelmRelease") {
            let ObjectChange { id, live, fate, is_recreated } = change;
            if is_generator(id) {
                self.gaps
                    .push(format!("hrtop cannot tell which releases the change to {id} in {} affects", id.namespace));
            }
            let is_deleted = *fate == Fate::Deleted || *is_recreated;
            // What goes with a Kustomization is listed by itself.
            let loss = match (live, fate.object()) {
                _ if id.group == Kustomization::GROUP => None,
                (Some(live), _) if is_deleted => data_in(live).map(|data| format!("deletes {id}{until}, and {data}")),
                (Some(live), Some(next)) => match loss_by_change(client, live, next).await {
                    Ok(loss) => loss.map(|loss| format!("changes {id}{until}: {loss}")),
                    Err(error) => {
                        self.gaps.push(format!("hrtop cannot tell whether the change to {id} loses data: {error}"));
                        None
                    }
                },
                _ => None,
            };
            match (loss, live) {
                (Some(loss), _) => {
                    self.consequences.push(Consequence { weight: Weight::Loss, text: format!("{key} {loss}") })
                }
                (None, _) if explained.contains(id) => {}
                (None, _) if *fate == Fate::Deleted => deleted.push(id),
                (None, None) if fate.object().is_some() => created.push(id),
                (None, _) => changed.push(id),
            }
        }
        let lists = [("creates", created), ("changes", changed), ("deletes", deleted)]
            .into_iter()
            .filter(|(_, ids)| !ids.is_empty());
        let lists = Vec::from_iter(lists.map(|(verb, ids)| format!("{verb} {}", some_of(ids, NAMED))));
        if !lists.is_empty() {
            self.consequences
                .push(Consequence { weight: Weight::Change, text: format!("{key} {}{until}", lists.join("; ")) });
        }
    }
}

/// Whether its controller makes HelmReleases or Kustomizations in ways that hrtop does not follow.
fn is_generator(id: &ObjectId) -> bool {
    id.group == "fluxcd.controlplane.io"
}

/// Those that apply the releases in scope or their inputs, and their parents. Any may bring a release that is not known.
fn relevant_kustomizations<'a>(
    build: &'a CheckoutBuild,
    scope: &CheckoutScope,
    in_scope: &[&Candidate],
) -> BTreeSet<&'a ApplierKey> {
    let mut wanted = BTreeSet::from_iter(in_scope.iter().flat_map(|candidate| candidate.inputs.iter().cloned()));
    let mut relevant = BTreeSet::new();
    loop {
        let known = relevant.len();
        for (key, (next, synced)) in &build.passes {
            let is_selected = [key.namespace.as_str(), next.text("spec.targetNamespace")]
                .iter()
                .any(|it| scope.selection.has_namespace(it));
            let mut applied = ObjectId::inventory_of(next).chain(synced.applies.iter().cloned());
            let is_relevant = (is_selected && (scope.named.is_none() || in_scope.is_empty()))
                || applied.any(|id| wanted.contains(&id));
            if is_relevant && relevant.insert(key) {
                wanted.insert(Object::new(next.clone(), "").id);
                wanted.extend(
                    Kustomization::new(next).variable_sources.iter().map(|source| ObjectId::at(&source.address)),
                );
            }
        }
        if relevant.len() == known {
            return relevant;
        }
    }
}
