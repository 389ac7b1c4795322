//! Copies files into an ExternalArtifact as an ArtifactGenerator does.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::ignore::Ignored;
use crate::flux::merge;
use crate::json::Json;
use crate::render::error::RenderError;
use crate::store::files::{Files, join};
use crate::yaml;

const WILDCARDS: [char; 4] = ['*', '?', '[', ']'];

/// `artifact` is an entry of the generator's `spec.artifacts`, and `sources` has the files of each source by its alias.
pub fn generate(artifact: &Value, sources: &BTreeMap<String, Arc<Files>>) -> Result<Files, RenderError> {
    let mut copied = Files::default();
    for step in artifact.items("copy") {
        copy(step, sources, &mut copied)?;
    }
    let ignored = Ignored::new(&Files::default(), "");
    let mut files = Files::default();
    for (path, content) in copied.iter().filter(|(path, _)| !ignored.has(path)) {
        files.insert(path, content.clone())?;
    }
    Ok(files)
}

fn copy(step: &Value, sources: &BTreeMap<String, Arc<Files>>, copied: &mut Files) -> Result<(), RenderError> {
    let strategy = step.some_text("strategy").unwrap_or("Overwrite");
    if !matches!(strategy, "Overwrite" | "Merge") {
        return Err(anyhow!("hrtop does not copy files with the strategy {strategy}").into());
    }
    let (alias, from) = step.text("from").trim_start_matches('@').split_once('/').unwrap_or_default();
    let to = step.text("to").strip_prefix("@artifact/").unwrap_or_default();
    let source =
        sources.get(alias).ok_or_else(|| RenderError::WouldFail(format!("it has no source called {alias}")))?;
    let selected = select(source, from, to, copied)?;
    if selected.is_empty() {
        return Err(RenderError::WouldFail(format!("no file matches {}", step.text("from"))));
    }
    let excluded: Vec<GlobMatcher> =
        step.texts("exclude").iter().map(|pattern| glob(pattern)).collect::<Result<_, _>>()?;
    let base = Vec::from_iter(from.split('/').take_while(|part| !part.contains(WILDCARDS))).join("/");
    let is_excluded = |place: &str| {
        let forms = [
            Some(place),
            place.strip_prefix(base.trim_end_matches('/')).and_then(|rest| rest.strip_prefix('/')),
            place.rsplit('/').next(),
        ];
        excluded.iter().any(|pattern| forms.iter().flatten().any(|form| pattern.is_match(form)))
    };
    for Selected { path, destination, is_single } in selected {
        if with_folders(&path).filter(|place| place.len() > base.len() || *place == path).any(is_excluded) {
            continue;
        }
        let mut content = source.get(&path).cloned().unwrap_or_default();
        // Only a file that is matched by itself is merged, and not one inside a folder.
        if let Some(present) = copied.text(&destination).filter(|_| strategy == "Merge" && is_single) {
            let mut merged = yaml::parse_map(&present)?;
            merge(&mut merged, &yaml::parse_map(&String::from_utf8_lossy(&content))?);
            content = yaml::to_string(&merged).into();
        }
        copied.insert(&destination, content)?;
    }
    Ok(())
}

struct Selected {
    path: String,
    destination: String,
    /// It was matched by itself, and not as a part of a folder.
    is_single: bool,
}

fn select(source: &Files, from: &str, to: &str, copied: &Files) -> anyhow::Result<Vec<Selected>> {
    let selected = |path: &str, destination: String, is_single| {
        anyhow::Ok(Selected {
            path: path.into(),
            destination: join("", destination.trim_start_matches('/')).context("it copies to outside the artifact")?,
            is_single,
        })
    };
    if !from.contains(WILDCARDS) {
        let from = join("", from).context("it copies from outside its source")?;
        let name = from.rsplit('/').next().unwrap_or_default();
        let is_into_folder =
            source.get(&from).is_none() || to.is_empty() || to.ends_with('/') || copied.paths_in(to).next().is_some();
        let top = if is_into_folder { format!("{to}/{name}") } else { to.into() };
        let whole = |inner: &str| join(&from, inner).unwrap_or_default();
        return source
            .below(&from)
            .map(|(inner, _)| selected(&whole(inner), format!("{top}/{inner}"), inner.is_empty()))
            .collect();
    }
    // `**` matches one level like `*`, and a folder that matches is copied whole.
    let pattern = glob(&from.replace("**", "*"))?;
    let cut = from.strip_suffix("**").filter(|prefix| prefix.ends_with('/')).unwrap_or_default();
    let matching = source.paths_in("").filter(|path| with_folders(path).any(|place| pattern.is_match(place)));
    matching
        .map(|path| selected(path, format!("{to}/{}", path.strip_prefix(cut).unwrap_or(path)), pattern.is_match(path)))
        .collect()
}

/// The folders above a path, and the path itself.
fn with_folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').filter_map(|(end, _)| path.get(..end)).chain([path])
}

fn glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn generated(steps: Value) -> Result<Files, RenderError> {
        let mut files = Files::default();
        for (path, text) in
            [("apps/base/web/a.yaml", "a: {b: 1}"), ("apps/base/web/README.md", ""), ("apps/prod/b.yaml", "a: {c: 2}")]
        {
            files.insert(path, text).unwrap();
        }
        generate(&json!({"copy": steps}), &BTreeMap::from([("git".into(), Arc::new(files))]))
    }

    #[test]
    fn each_form_of_copy_puts_files_where_the_controller_does() {
        for (from, to, expected) in [
            ("apps/base/**", "base/", "base/web/a.yaml"),
            ("apps/prod", "x/", "x/prod/b.yaml"),
            ("apps/prod/*.yaml", "", "apps/prod/b.yaml"),
            ("apps/prod/b.yaml", "x/", "x/b.yaml"),
            ("apps/prod/b.yaml", "c.yaml", "c.yaml"),
        ] {
            let step = json!({"from": format!("@git/{from}"), "to": format!("@artifact/{to}"), "exclude": ["*.md"]});
            assert_eq!(Vec::from_iter(generated(json!([step])).unwrap().paths_in("")), [expected], "{from}");
        }
        assert!(matches!(
            generated(json!([{"from": "@git/gone/**", "to": "@artifact/"}])),
            Err(RenderError::WouldFail(_))
        ));
    }

    #[test]
    fn a_file_can_be_merged_over_another() {
        let step = |from: &str| json!({"from": from, "to": "@artifact/values.yaml", "strategy": "Merge"});
        let files = generated(json!([step("@git/apps/base/web/a.yaml"), step("@git/apps/prod/b.yaml")])).unwrap();
        assert_eq!(yaml::parse(&files.text("values.yaml").unwrap()).unwrap(), json!({"a": {"b": 1, "c": 2}}));
    }
}
