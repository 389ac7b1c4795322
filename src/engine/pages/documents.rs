//! One whole document of a release, rather than a difference between two.

use serde_json::Value;

use super::Page;
use crate::engine::{Row, Session};
use crate::fleet::heavy;
use crate::helm::coalesce;
use crate::json::Json;
use crate::mask::Mask;
use crate::text::{Line, Tone};
use crate::yaml;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Values,
    AllValues,
    Manifest,
    Notes,
    /// The HelmRelease, or for a plain release what its record says of itself.
    Yaml,
}

fn coloured(value: &Value) -> Vec<Line> {
    yaml::Layout::of(value).lines.iter().map(|line| yaml::colour(line)).collect()
}

impl Session {
    pub async fn document(&self, row: &Row, part: Part, revision: Option<u32>, reveal: bool) -> anyhow::Result<Page> {
        let release = &row.release;
        let mut mask = self.mask_of(release, usize::MAX).await.revealed(reveal);
        if let Some(hr) = release.hr.as_ref().filter(|_| part == Part::Yaml) {
            let mut object = hr.object();
            object.take_out(&["metadata", "managedFields"]);
            // A second copy of the spec, in which short secrets would have nothing to stand under.
            object.take_out(&["metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"]);
            return Ok(coloured(&mask.value(&object)).into_iter().collect());
        }
        let record = self.load(self.find(release, &self.records_of(release), revision)?, &mut mask).await?;
        let lines = move || match part {
            Part::Values => coloured(&mask.value(record.values())),
            Part::AllValues => coloured(&mask.value(&coalesce(record.body.at("chart.values"), record.values()))),
            Part::Notes => {
                mask.lines(Tone::Plain, 0, record.body.some_text("info.notes").unwrap_or("This chart has no notes."))
            }
            Part::Manifest => [record.manifest()]
                .into_iter()
                .chain(record.hooks().iter().map(|hook| &hook.manifest))
                .flat_map(|manifest| manifest_lines(manifest, &mask))
                .collect(),
            Part::Yaml => {
                let fields = ["name", "namespace", "version", "apply_method", "info", "chart.metadata"]
                    .map(|path| (path.trim_end_matches(".metadata"), record.body.at(path).clone()));
                coloured(&mask.value(&fields.into_iter().filter(|(_, value)| !value.is_null()).collect()))
            }
        };
        Ok(heavy::run(lines).await?.into_iter().collect())
    }

    /// `spec.values` as it is, and the mask to edit it under.
    pub async fn inline_values(&self, row: &Row, reveal: bool) -> anyhow::Result<(Value, Mask)> {
        let hr = row.release.hr.as_ref().ok_or_else(|| {
            anyhow::anyhow!("{} is a plain Helm release, so it has no spec.values to edit", row.release.id)
        })?;
        Ok((hr.inline_values(), self.mask_of(&row.release, usize::MAX).await.revealed(reveal)))
    }
}

fn manifest_lines(manifest: &crate::helm::Manifest, mask: &Mask) -> Vec<Line> {
    let parsed = manifest.objects.iter().map(|object| coloured(&mask.value(&object.body)));
    let unparsed = manifest.unparsed.iter().map(|document| {
        let text = format!("# does not parse: {}\n{}", document.cause, mask.unparsed(&document.text));
        text.lines().map(yaml::colour).collect()
    });
    parsed.chain(unparsed).flat_map(|lines: Vec<Line>| [Line::of(Tone::Dim, "---")].into_iter().chain(lines)).collect()
}
