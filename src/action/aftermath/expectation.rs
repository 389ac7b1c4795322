//! What helm-controller will do with a release once it is given the go-ahead.

use std::sync::Arc;

use serde_json::Value;

use crate::action::context::Context;
use crate::cluster::Lookup;
use crate::diff::as_stored;
use crate::flux::{HelmRelease, NextChart, Source};
use crate::helm::{ChartRef, Driver, Record, Status};
use crate::json::{Json, same};
use crate::render::{CrdPolicy, Gatherer, RenderError, Supposed, WhatIf, reason_to_reinstall};
use crate::store::{Feed, RecordError, Release, ReleaseId, Store};

/// What a plan does that lets or makes the controller act on a HelmRelease.
#[derive(Clone)]
pub struct GoAhead {
    /// As it is now.
    pub hr: Arc<HelmRelease>,
    pub what_if: WhatIf,
    /// The plan ends its suspend.
    pub resumes: bool,
    /// Why its inputs may yet change in ways that nobody has seen, if they may.
    pub unknown: Option<String>,
}

pub enum Expectation {
    Nothing,
    /// It puts the objects back as this revision has them.
    Correction(Arc<Record>),
    Upgrade {
        deployed: Arc<Record>,
        next: Box<Record>,
        /// The CRDs of the chart that it writes over those in the cluster.
        crds: Vec<Value>,
    },
    /// It uninstalls the release, for this reason, and installs it again.
    Reinstall {
        deployed: Option<Arc<Record>>,
        reason: String,
    },
    /// It may upgrade. The text says why the result is not known.
    Unknown {
        deployed: Option<Arc<Record>>,
        why: String,
    },
}

impl GoAhead {
    pub fn new(hr: Arc<HelmRelease>, what_if: WhatIf) -> Self {
        Self { hr, what_if, resumes: false, unknown: None }
    }

    pub(super) fn unforeseeable(hr: &Arc<HelmRelease>, why: &str) -> Self {
        Self { unknown: Some(why.into()), ..Self::new(hr.clone(), WhatIf::default()) }
    }

    pub fn id(&self) -> ReleaseId {
        ReleaseId::Managed(self.hr.key.clone())
    }

    pub(super) async fn expectation(&self, context: &Context, store: &Store) -> anyhow::Result<Expectation> {
        let reader = context.for_render();
        let (supposed, unknown) = match self.what_if.suppose(reader, &self.hr).await {
            Ok(supposed) => {
                let doubt = supposed.caveats.doubts.first().cloned();
                (supposed, self.unknown.clone().or(doubt))
            }
            Err(error) => (
                WhatIf::default().suppose(reader, &self.hr).await.map_err(RenderError::into_error)?,
                Some(error.to_string()),
            ),
        };
        let hr = &supposed.hr;
        if hr.is_suspended() && !self.resumes {
            return Ok(Expectation::Nothing);
        }
        let release =
            store.release(&self.id()).map(|release| Release { hr: Lookup::Found(self.hr.clone()), ..release });
        let (release, deployed) = match read_deployed(context, store, &self.hr, release).await? {
            Deployed::Nothing => return Ok(Expectation::Nothing),
            Deployed::Unreadable(why) => return Ok(self.without_records(hr, unknown.is_some(), why)),
            Deployed::Revision(release, record) => (release, record),
        };
        if let Some(reason) = reason_to_reinstall(hr, &deployed, hr.wanted_chart()) {
            return Ok(Expectation::Reinstall { deployed: Some(deployed), reason });
        }
        let source = match hr.sources.first() {
            Some(key) => context.reader.source(key).await?.found().map(|found| found.live.clone()),
            None => None,
        };

        if let Some(why) = unknown {
            return Ok(Expectation::Unknown { deployed: Some(deployed), why });
        }
        let inline_wins = store.inline_values_win();
        let desired = context.reader.desired_with(hr, Some(&deployed), inline_wins, &supposed.references).await;
        let gatherer = Gatherer { reader, store, release: &release, what_if: &self.what_if };
        let is_chart_behind = match &source {
            Some(source) => is_behind(context, source).await?,
            None => false,
        };
        let has_same_inputs = desired.is_complete()
            && !is_chart_behind
            && !gatherer.changes_sources(hr, &supposed.upcoming).await
            && same(&as_stored(desired.compared_values()), &as_stored(deployed.values()))
            && NextChart::of(hr, source.as_ref().map(Source::new).as_ref(), &ChartRef::of(&deployed))
                == NextChart::Same
            && hr.changed_settings.is_empty();
        if has_same_inputs && !self.upgrades_anyway(&release, &deployed) {
            return Ok(if self.resumes && hr.corrects_drift {
                Expectation::Correction(deployed)
            } else {
                Expectation::Nothing
            });
        }
        // A render that fails here proves nothing about the controller's.
        let rendered = render(&gatherer, supposed, &deployed).await;
        Ok(rendered.unwrap_or_else(|error| Expectation::Unknown { deployed: Some(deployed), why: error.to_string() }))
    }

    fn upgrades_anyway(&self, release: &Release, deployed: &Record) -> bool {
        let hr = &self.hr;
        let is_newest = release.newest() == Some(&deployed.meta) && deployed.status() == Status::Deployed;
        let is_own = !hr.controller.reports_revision || hr.known_revision == Some(deployed.revision());
        self.what_if.is_forced
            || !is_newest
            || !is_own
            || !hr.is_ready()
            || (self.resumes && hr.controller.upgrades_on_every_resume)
    }

    /// Goes by the HelmRelease's status alone.
    fn without_records(&self, supposed: &HelmRelease, is_unknown: bool, why: String) -> Expectation {
        if supposed.recorded.as_ref().is_some_and(|recorded| !supposed.renames(recorded, "", None).is_empty()) {
            return Expectation::Reinstall { deployed: None, reason: "its spec names another release".into() };
        }
        let is_routine = !self.resumes && !is_unknown && self.what_if == WhatIf::default() && self.hr.is_ready();
        if is_routine { Expectation::Nothing } else { Expectation::Unknown { deployed: None, why } }
    }
}

enum Deployed {
    Nothing,
    Unreadable(String),
    Revision(Release, Arc<Record>),
}

async fn read_deployed(
    context: &Context,
    store: &Store,
    hr: &HelmRelease,
    release: Option<Release>,
) -> anyhow::Result<Deployed> {
    if hr.is_remote {
        return Ok(Deployed::Unreadable("it deploys to another cluster".into()));
    }
    let meta = release.as_ref().and_then(Release::deployed).filter(|meta| meta.status != Status::Uninstalled).cloned();
    let Some((release, meta)) = release.zip(meta) else {
        let namespace = &hr.recorded.as_ref().unwrap_or(&hr.wanted).storage_namespace;
        let is_listed =
            store.reach(Feed::Records(Driver::Secret)).covers(namespace) && store.helm_releases.contains_key(&hr.key);
        return Ok(if is_listed {
            Deployed::Nothing
        } else {
            Deployed::Unreadable("its Helm history cannot be listed".into())
        });
    };
    match context.reader.body(&meta).await {
        Ok((record, _)) => Ok(Deployed::Revision(release, record)),
        Err(RecordError::Unavailable(error)) if !error.is_forbidden() => Err(RecordError::Unavailable(error).into()),
        Err(error) => Ok(Deployed::Unreadable(format!("revision {} cannot be read: {error}", meta.revision))),
    }
}

/// Whether the chart's source has yet to act on its spec, or on a new commit.
async fn is_behind(context: &Context, source: &Value) -> anyhow::Result<bool> {
    if let Some(built_from) = source.some_text("status.observedSourceArtifactRevision")
        && let Some(upstream) = Source::new(source).upstream.filter(|upstream| upstream.kind != "HelmRepository")
        && let Lookup::Found(found) = context.reader.source(&upstream).await?
        && Source::new(&found.live).revision != built_from
    {
        return Ok(true);
    }
    Ok(source.int("status.observedGeneration").is_some_and(|seen| Some(seen) < source.int("metadata.generation")))
}

async fn render(
    gatherer: &Gatherer<'_>,
    supposed: Supposed,
    deployed: &Arc<Record>,
) -> Result<Expectation, RenderError> {
    let inputs = gatherer.gather_for(Some(supposed)).await?;
    if let Some(reason) = inputs.reinstall {
        return Ok(Expectation::Reinstall { deployed: Some(deployed.clone()), reason });
    }
    let rendered = gatherer.reader.release.open(gatherer.reader.renderer.render(&inputs.job).await)?;
    let crds =
        if inputs.job.settings.crds == CrdPolicy::Overwrite { inputs.job.crds(&rendered).await? } else { Vec::new() };
    Ok(Expectation::Upgrade { deployed: deployed.clone(), next: Box::new(rendered.record), crds })
}
