//! Runs `kubectl kustomize`, or `kustomize build`.

use std::sync::LazyLock;

use regex::Regex;

use super::error::RenderError;
use super::process::{Scratch, confined, is_missing, run};
use crate::store::files::Files;
use crate::text::pattern;

const PROGRAMS: [(&str, &str); 2] = [("kubectl", "kustomize"), ("kustomize", "build")];

/// Builds one folder of the files. The caller vouches that nothing in them refers to anything outside them.
pub async fn build(files: &Files, folder: &str) -> Result<String, RenderError> {
    let scratch = Scratch::new()?;
    let root = scratch.path().canonicalize()?.join("source");
    files.write_to(&root)?;
    for (program, subcommand) in PROGRAMS {
        let mut command = confined(program, &scratch);
        // Flux lets a kustomization read a file outside its own folder.
        command.args([subcommand, "--load-restrictor=LoadRestrictionsNone"]).arg(root.join(folder));
        let output = match run(command, "").await {
            Err(error) if is_missing(&error) => continue,
            output => output?,
        };
        if output.has_succeeded {
            return Ok(output.stdout);
        }
        return Err(RenderError::WouldFail(without_wrapping(
            &output.error().replace(&format!("{}/", root.display()), ""),
        )));
    }
    Err(NotInstalled.into())
}

#[derive(Debug, thiserror::Error)]
#[error(
    "neither kubectl nor kustomize is installed. With one of them on the PATH, hrtop applies post-renderers and compares with Git"
)]
pub struct NotInstalled;

/// When a file does not load, Kustomize tries it as a folder, and reports that second failure too.
fn without_wrapping(error: &str) -> String {
    static SECOND_TRY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?s)^.*accumulation err='(.*)': must build at directory.*file is not directory'*$"));
    SECOND_TRY.replace(error, "$1").replace("accumulating resources: ", "")
}
