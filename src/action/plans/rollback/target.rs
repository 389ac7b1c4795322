//! Chooses the revision that a release goes back to.

use std::sync::Arc;

use anyhow::{anyhow, bail};

use crate::action::context::Context;
use crate::action::request::WayBack;
use crate::helm::{RecordMeta, Summary, is_default_target};
use crate::store::{RecordError, Release, Store};
use crate::text::some_of;

/// Brings the record into the cache. If that fails, whoever needs the record asks again and reports why.
pub async fn fetch_likely(context: &Context, release: &Release, way: &WayBack) {
    let likely = match way.revision {
        Some(revision) => release.record(revision),
        None => release.records.iter().rev().nth(1),
    };
    if let Some(meta) = likely {
        context.reader.body(meta).await.ok();
    }
}

pub async fn choose(
    context: &Context,
    release: &Release,
    way: &WayBack,
    current: &Summary,
) -> anyhow::Result<RecordMeta> {
    let id = &way.release;
    if let Some(revision) = way.revision {
        let found = release.record(revision).or(way.remembered.as_ref().filter(|meta| meta.revision == revision));
        let kept = some_of(release.records.iter().rev().map(|record| record.revision), 10);
        return found.cloned().ok_or_else(|| anyhow!("{id} has no revision {revision} (it has {kept})"));
    }
    if let Some(meta) = find_earlier(context, release, |earlier| is_default_target(current, earlier)).await? {
        return Ok(meta);
    }
    bail!(
        "no earlier revision of {id} both differs from this one and is known to have worked; name a revision to \
        roll back to it anyway"
    )
}

/// For one of several releases: what it ran before. A second run must come to the same revision, and go no further.
/// Returns `None` for a release whose own plan will say what is wrong with it.
pub async fn settle(context: &Context, store: &Store, way: &mut WayBack) -> anyhow::Result<Option<Arc<Summary>>> {
    let Some(release) = store.release(&way.release) else { return Ok(None) };
    let Some(newest) = release.newest() else { return Ok(None) };
    let current = match context.reader.facts(newest).await {
        Err(RecordError::Unreadable(_)) => return Ok(None),
        current => current?,
    };
    way.is_suggested = false;
    if way.revision.is_none()
        && let Some(undone) = way.undoes
    {
        let before = find_earlier(context, &release, |it| it.revision() < undone && it.is_good()).await?;
        let before =
            before.ok_or_else(|| anyhow!("it has kept no revision that worked from before revision {undone}"))?;
        way.revision = Some(before.revision);
    } else if way.revision.is_none() && current.is_rollback() {
        let is_original = |it: &Summary| it.is_good() && it.inputs() == current.inputs();
        let named = current.rollback_of().filter(|number| release.record(*number).is_some());
        let original = find_earlier(context, &release, is_original).await?.map(|meta| meta.revision);
        way.revision = named.or(original).or(Some(current.revision()));
    }
    let target = choose(context, &release, way, &current).await?;
    Ok(Some(context.reader.facts(&target).await?))
}

/// Whether a rollback from `current` to `target` has been made, or was never needed.
pub fn is_reached(current: &Summary, target: &Summary) -> bool {
    if !current.is_rollback() {
        return current.revision() == target.revision() && !current.status.is_in_flight();
    }
    let is_copy = current.inputs() == target.inputs() && current.manifest_hash == target.manifest_hash;
    current.has_worked() && (is_copy || current.rollback_of() == Some(target.revision()))
}

/// The newest revision before the last that can be read and is wanted.
async fn find_earlier(
    context: &Context,
    release: &Release,
    is_wanted: impl Fn(&Summary) -> bool,
) -> anyhow::Result<Option<RecordMeta>> {
    for meta in release.records.iter().rev().skip(1) {
        match context.reader.facts(meta).await {
            Ok(earlier) if is_wanted(&earlier) => return Ok(Some(meta.clone())),
            Ok(_) | Err(RecordError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::helm::testing::RecordBuilder;

    #[test]
    fn the_default_target_worked_passed_its_tests_and_changes_something() {
        let earlier = |revision| RecordBuilder::new(revision).status("superseded").with("config.tag", "old");
        let failed_test = json!([{"events": ["test"], "last_run": {"phase": "Failed"}}]);
        let running = || RecordBuilder::new(5).with("config.tag", "new");
        let rolled_back = || running().with("info.description", "Rollback to 2");
        for (case, current, earlier, expected) in [
            ("it worked", running(), earlier(4), true),
            ("it failed", running(), earlier(4).status("failed"), false),
            ("its test failed", running(), earlier(4).with("hooks", failed_test), false),
            ("it is what runs", running(), earlier(4).with("config.tag", "new"), false),
            ("it is what failed to run", running().status("failed"), earlier(4).with("config.tag", "new"), true),
            ("it was rolled back from", rolled_back(), earlier(3), false),
            ("it is older than the rollback's target", rolled_back(), earlier(1), true),
        ] {
            assert_eq!(is_default_target(&current.summary(), &earlier.summary()), expected, "{case}");
        }
    }
}
