//! The artifacts that sources would have if the checkout were pushed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use futures::FutureExt as _;
use futures::future::BoxFuture;
use serde_json::Value;

use super::generator::generate;
use super::ignore::{IGNORE_FILE, Ignored};
use super::listed::Listed;
use super::work_tree::{NoCheckout, WorkTree};
use crate::flux::{Source, SourceKey, hash_in, short_revision};
use crate::json::{Json, hash_of};
use crate::render::error::RenderError;
use crate::render::renderer::Readers;
use crate::render::upcoming::{Fate, Tree, Upcoming};
use crate::store::files::{Files, join};
use crate::store::{Artifact, Cache};
use crate::text::some_of;

/// Sources can include each other in a circle.
const MOST_DEPTH: usize = 8;

pub struct Trees<'a> {
    pub readers: Readers<'a>,
    pub work_tree: &'a WorkTree,
    pub listed: &'a Listed,
    /// The live GitRepositories that the checkout stands in for.
    pub sources: BTreeSet<SourceKey>,
    pub warnings: Vec<String>,
    read: Cache<Arc<Files>>,
}

/// The branch that a GitRepository follows. `None` if it is pinned.
fn branch_of(spec: &Value) -> Option<&str> {
    if ["ref.commit", "ref.semver", "ref.tag"].iter().any(|field| spec.some_text(field).is_some()) {
        return None;
    }
    match spec.some_text("ref.name") {
        Some(name) => name.strip_prefix("refs/heads/"),
        None => Some(spec.some_text("ref.branch").unwrap_or("master")),
    }
}

impl<'a> Trees<'a> {
    pub async fn new(readers: Readers<'a>, work_tree: &'a WorkTree, listed: &'a Listed) -> anyhow::Result<Self> {
        let mut clones = Vec::new();
        for object in listed.of_kind("GitRepository") {
            let source = Source::new(object);
            // The cluster may reach the repository under another name.
            if work_tree.is_clone_of(&source.url) || work_tree.has(hash_in(&source.revision)).await {
                clones.push((source, branch_of(object.at("spec"))));
            }
        }
        if clones.is_empty() {
            let others = some_of(
                listed.of_kind("GitRepository").map(|it| format!("{} ({})", Source::new(it).key, it.text("spec.url"))),
                3,
            );
            let examples = if others.is_empty() { others } else { format!(", such as {others}") };
            bail!(NoCheckout(format!("it is not a clone of any GitRepository that hrtop can see{examples}")));
        }
        let is_followed = |branch: &&String| clones.iter().any(|(_, followed)| *followed == Some(branch.as_str()));
        if let Some(branch) = work_tree.branches.iter().find(is_followed) {
            clones.retain(|(_, followed)| *followed == Some(branch.as_str()));
        } else if clones.iter().any(|(_, followed)| followed.is_some()) {
            clones.retain(|(_, followed)| followed.is_some());
        }
        let mut warnings = Vec::new();
        for (Source { key, revision, is_suspended, .. }, followed) in &clones {
            if !revision.is_empty() && !work_tree.includes(hash_in(revision)).await {
                warnings.push(format!(
                    "the checkout lacks {}, which {key} has, so this preview undoes it; pull or rebase first",
                    short_revision(revision)
                ));
            }
            warnings.extend(
                followed.is_none().then(|| format!("{key} follows no branch, so a push alone does not reach it")),
            );
            warnings
                .extend(is_suspended.then(|| format!("{key} is suspended, so it fetches nothing until it is resumed")));
        }
        let sources = clones.into_iter().map(|(source, _)| source.key).collect();
        Ok(Self { readers, work_tree, listed, sources, warnings, read: Cache::new(usize::MAX, 0) })
    }

    fn next<'b>(&'b self, key: &SourceKey, upcoming: &'b Upcoming) -> Option<&'b Value> {
        upcoming.fates.get(&key.id()).and_then(Fate::object).or(self.listed.found(&key.id()))
    }

    /// Whether a source will fetch the branch that the checkout stands for. One that is new can do so too.
    fn is_checkout(&self, key: &SourceKey, spec: &Value) -> bool {
        let live = self.sources.iter().filter_map(|own| self.listed.found(&own.id()));
        let mut live = live.map(|source| source.at("spec"));
        key.kind == "GitRepository"
            && live.any(|own| {
                let is_same_repository =
                    own.text("url") == spec.text("url") || self.work_tree.is_clone_of(spec.text("url"));
                is_same_repository
                    && branch_of(own) == branch_of(spec)
                    && (branch_of(own).is_some() || own.at("ref") == spec.at("ref"))
            })
    }

    /// The files of a source's present artifact.
    pub async fn fetched(&self, key: &SourceKey) -> anyhow::Result<Arc<Files>> {
        let artifact = self
            .listed
            .found(&key.id())
            .and_then(Artifact::of)
            .with_context(|| format!("{key} has fetched nothing"))?;
        self.readers.renderer.files_of(&artifact).await.with_context(|| format!("cannot use the artifact of {key}"))
    }

    /// `None` if the source keeps its present artifact.
    pub async fn tree(&self, key: &SourceKey, upcoming: &Upcoming) -> Result<Option<Tree>, RenderError> {
        let Some(files) = self.files(key, upcoming, 0).await? else { return Ok(None) };
        Ok(Some(Tree { files, fetched: self.fetched(key).await.ok(), commit: self.work_tree.commit.clone() }))
    }

    fn files<'b>(
        &'b self,
        key: &'b SourceKey,
        upcoming: &'b Upcoming,
        depth: usize,
    ) -> BoxFuture<'b, Result<Option<Arc<Files>>, RenderError>> {
        async move {
            match upcoming.fates.get(&key.id()) {
                _ if depth > MOST_DEPTH => return Err(RenderError::WouldFail(format!("{key} includes itself"))),
                Some(Fate::Deleted) => return Err(RenderError::WouldFail(format!("{key} would be deleted"))),
                Some(Fate::Unknown(why)) => return Err(anyhow!(why.clone()).into()),
                Some(Fate::Written(_)) | None => {}
            }
            if key.kind == "ExternalArtifact" {
                return self.generated(key, upcoming, depth).await;
            }
            let Some(spec) = self.next(key, upcoming).map(|source| source.at("spec")) else { return Ok(None) };
            let is_checkout = self.is_checkout(key, spec);
            if !is_checkout
                && !self.listed.found(&key.id()).is_some_and(|live| Source::asks_for_same(live.at("spec"), spec))
            {
                return Err(anyhow!("{key} would fetch something else than it has, which hrtop cannot see").into());
            }
            let mut included = Vec::new();
            for include in spec.items("include") {
                let other = SourceKey { name: include.text("repository.name").into(), ..key.clone() };
                included.push((include, self.files(&other, upcoming, depth + 1).await?, other));
            }
            if !is_checkout && included.iter().all(|(_, files, _)| files.is_none()) {
                return Ok(None);
            }
            let mut files = if is_checkout { self.checked_out(spec).await? } else { self.fetched(key).await? };
            for (include, next, other) in included {
                let next = match next {
                    Some(next) => next,
                    None => self.fetched(&other).await?,
                };
                let path = |written: &str| {
                    join("", written.trim_start_matches('/')).context("an include leaves its repository")
                };
                let to = path(include.some_text("toPath").unwrap_or(&other.name))?;
                let own = Arc::make_mut(&mut files);
                Vec::from_iter(own.paths_in(&to).filter(|_| !is_checkout).map(str::to_owned))
                    .iter()
                    .for_each(|old| drop(own.remove(old)));
                own.copy(&next, &path(include.text("fromPath"))?, &to)?;
            }
            Ok(Some(files))
        }
        .boxed()
    }

    /// The working tree without what this GitRepository leaves out.
    async fn checked_out(&self, spec: &Value) -> anyhow::Result<Arc<Files>> {
        let read = async {
            let ignore_files = self.work_tree.read(|path| path.rsplit('/').next() == Some(IGNORE_FILE)).await?;
            let ignored = Ignored::new(&ignore_files, spec.text("ignore"));
            let submodules =
                if spec.flag("recurseSubmodules") { Vec::new() } else { self.work_tree.submodules().await? };
            let sparse = Vec::from_iter(spec.texts("sparseCheckout").iter().filter_map(|folder| join("", folder)));
            let is_in = |folders: &[String], path: &str| {
                folders.iter().any(|folder| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
            };
            let is_wanted = |path: &str| {
                (sparse.is_empty() || is_in(&sparse, path)) && !is_in(&submodules, path) && !ignored.has(path)
            };
            Ok((Arc::new(self.work_tree.read(is_wanted).await.context("cannot read the checkout")?), 0))
        };
        self.read
            .get_or_make(
                &hash_of(&["ignore", "recurseSubmodules", "sparseCheckout"].map(|field| spec.at(field))).to_string(),
                read,
            )
            .await
    }

    async fn generated(
        &self,
        key: &SourceKey,
        upcoming: &Upcoming,
        depth: usize,
    ) -> Result<Option<Arc<Files>>, RenderError> {
        let live = self
            .listed
            .of_kind(SourceKey::GENERATOR)
            .filter(|it| !upcoming.fates.contains_key(&Source::new(it).key.id()));
        let generators = Vec::from_iter(
            upcoming.written(SourceKey::GENERATOR).chain(live).filter(|it| it.namespace() == key.namespace),
        );
        let has_name = |artifact: &&Value| artifact.text("name") == key.name;
        let named = generators.iter().find_map(|it| {
            Some((*it, it.items("spec.artifacts").iter().find(has_name))).filter(|(_, found)| found.is_some())
        });
        let patterned =
            || generators.iter().find(|it| it.some_text("spec.pathPattern").is_some()).map(|it| (*it, None));
        let Some((generator, artifact)) = named.or_else(patterned) else { return Ok(None) };
        let name = Source::new(generator).key;
        let mut sources = Vec::new();
        for source in generator.items("spec.sources") {
            let other = SourceKey::referenced(source, &key.namespace)
                .with_context(|| format!("{name} has a source without a name"))?;
            sources.push((source.text("alias").to_owned(), self.files(&other, upcoming, depth + 1).await?, other));
        }
        if sources.iter().all(|(_, files, _)| files.is_none()) && !upcoming.fates.contains_key(&name.id()) {
            return Ok(None);
        }
        let artifact =
            artifact.with_context(|| format!("hrtop does not take spec.pathPattern of {name} into account"))?;
        let mut by_alias = BTreeMap::new();
        for (alias, next, other) in sources {
            by_alias.insert(
                alias,
                match next {
                    Some(next) => next,
                    None => self.fetched(&other).await?,
                },
            );
        }
        Ok(Some(Arc::new(generate(artifact, &by_alias).map_err(|error| error.led_by(name))?)))
    }
}
