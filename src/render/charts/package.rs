//! Makes a chart as source-controller does: from a folder of Git, with its dependencies and its `valuesFiles`.

use serde_json::{Value, json};

use super::sources::not_available;
use crate::flux::merge;
use crate::json::{Json, plain};
use crate::render::chart::{Chart, read_metadata};
use crate::render::error::RenderError;
use crate::render::pull::ChartAddress;
use crate::store::files::{Files, join};
use crate::yaml;

/// The path in an artifact that a HelmChart's `chart` or one of its `valuesFiles` means.
pub fn path_in_artifact(written: &str) -> String {
    join("", written.trim_start_matches('/')).unwrap_or_else(|| written.into())
}

/// The files of the chart in this folder or archive.
pub fn chart_files(artifact: &Files, path: &str) -> Result<Files, RenderError> {
    let mut files = Files::default();
    match artifact.get(path) {
        Some(archive) => files = Files::unpack(archive)?.without_top_folder()?,
        None => files.copy(artifact, path, "")?,
    }
    read_metadata(&files).map_err(|error| not_available(&format!("{path}: {error:#}")))?;
    Ok(files)
}

/// Copies in the dependencies that are elsewhere in the artifact. Returns those that have to be pulled.
pub fn add_local_dependencies(
    files: &mut Files,
    artifact: &Files,
    folder: &str,
) -> Result<Vec<ChartAddress>, RenderError> {
    let document = |path: &str| yaml::parse_map(&files.text(path)?).ok();
    let listing = ["Chart.lock", "requirements.lock", "requirements.yaml", "Chart.yaml"].into_iter().find_map(document);
    let present = Chart::new(files.clone(), true)?;
    let is_subchart =
        |path: &str| path.starts_with("charts/") && path.ends_with("/Chart.yaml") && path.matches('/').count() == 2;
    let subcharts = present.files().iter().filter(|(path, _)| is_subchart(path));
    let mut names =
        Vec::from_iter(subcharts.filter_map(|(_, text)| {
            Some(yaml::parse_map(&String::from_utf8_lossy(text)).ok()?.text("name").to_owned())
        }));
    let mut remote = Vec::new();
    for dependency in listing.unwrap_or_default().items("dependencies") {
        let (name, repository) = (dependency.text("name"), dependency.text("repository"));
        if names.iter().any(|present| present == name) {
            continue;
        }
        names.push(name.into());
        if repository.is_empty() {
            return Err(not_available(&format!("its dependency {name} is not in {folder}/charts")));
        }
        match repository.strip_prefix("file://") {
            Some(relative) => {
                let path = join(folder, relative)
                    .ok_or_else(|| not_available(&format!("{repository} is outside the source")))?;
                files.copy(&chart_files(artifact, &path)?, "", &format!("charts/{name}"))?;
            }
            None => remote.push(ChartAddress {
                repository: repository.into(),
                name: name.into(),
                version: dependency.get("version").map(plain).unwrap_or_default(),
                is_plain_http: false,
            }),
        }
    }
    Ok(remote)
}

/// `spec` is a HelmChart's.
pub fn values_files(spec: &Value) -> Vec<String> {
    spec.some_text("valuesFile").map(str::to_owned).into_iter().chain(spec.texts("valuesFiles")).collect()
}

/// The chart with the `valuesFiles` in place of its own defaults. They are looked for among `files`.
pub fn with_values_files(chart: &Chart, spec: &Value, files: &Files) -> Result<Chart, RenderError> {
    let mut merged = json!({});
    for path in values_files(spec) {
        match files.text(&path_in_artifact(&path)).map(|text| yaml::parse_map(&text)) {
            Some(Ok(values)) => merge(&mut merged, &values),
            Some(Err(error)) => return Err(not_available(&format!("its values file {path} does not parse: {error}"))),
            None if spec.flag("ignoreMissingValuesFiles") => {}
            None => return Err(not_available(&format!("its values file {path} does not exist"))),
        }
    }
    Ok(if values_files(spec).is_empty() { chart.clone() } else { chart.with_defaults(merged)? })
}
