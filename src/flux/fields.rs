//! What a preview does with each field of a HelmRelease's and a Kustomization's spec.

use Handling::{Applied, Irrelevant, Unsupported};
use serde_json::Value;

use crate::json::{Json, is_empty};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Handling {
    /// The preview does what the controller does, or says where it could not.
    Applied,
    /// It decides when the controller acts, how long it waits or what it does after a failure, and not what it deploys.
    Irrelevant,
    /// With what the preview does in its place.
    Unsupported(&'static str),
}

/// A path in the spec without list positions, the names of fields there, and what is done with them.
type Row = (&'static str, &'static str, Handling);

const TARGET: &str = "annotationSelector group kind labelSelector name namespace version";
const IMAGE: &str = "digest name newName newTag";
const REFERENCE: &str = "apiVersion kind name namespace";
const OWN_RIGHTS: Handling = Unsupported("it reads and tries with your rights, and not with that account's");
const REMOTE: Handling = Unsupported("it does not reach the other cluster");
const REPLACES: Handling = Unsupported("its dry run patches each object, where Helm may replace it");

const OF_BOTH: &[Row] = &[
    ("", "suspend targetNamespace", Applied),
    ("", "interval timeout", Irrelevant),
    ("", "serviceAccountName", OWN_RIGHTS),
    ("commonMetadata", "annotations labels", Applied),
    ("dependsOn", "name namespace", Applied),
    ("dependsOn", "readyExpr", Irrelevant),
    ("healthCheckExprs", "apiVersion current failed inProgress kind", Irrelevant),
    ("kubeConfig.configMapRef", "name", REMOTE),
    ("kubeConfig.secretRef", "key name", REMOTE),
];

const OF_HELM_RELEASE: &[Row] = &[
    ("", "postRenderStrategy releaseName storageNamespace values", Applied),
    ("", "maxHistory persistentClient", Irrelevant),
    ("chart.metadata", "annotations labels", Irrelevant),
    ("chart.spec", "chart ignoreMissingValuesFiles reconcileStrategy valuesFile valuesFiles version", Applied),
    ("chart.spec", "interval", Irrelevant),
    ("chart.spec.sourceRef", REFERENCE, Applied),
    ("chart.spec.verify", "provider secretRef.name", Applied),
    ("chartRef", REFERENCE, Applied),
    ("driftDetection", "mode ignore.paths", Irrelevant),
    ("driftDetection.ignore.target", TARGET, Irrelevant),
    (
        "install",
        "crds createNamespace disableHooks disableSchemaValidation disableTakeOwnership serverSideApply skipCRDs",
        Applied,
    ),
    // From Kubernetes 1.27, Helm leaves the check of the fields to the server, and so to the dry run.
    ("install", "disableOpenAPIValidation disableWait disableWaitForJobs replace timeout", Irrelevant),
    ("install.remediation", "ignoreTestFailures remediateLastFailure retries", Irrelevant),
    ("install.strategy", "name retryInterval", Irrelevant),
    ("postRenderers.kustomize", "patches.patch patchesStrategicMerge", Applied),
    ("postRenderers.kustomize.images", IMAGE, Applied),
    ("postRenderers.kustomize.patches.target", TARGET, Applied),
    ("postRenderers.kustomize.patchesJson6902.patch", "from op path value", Applied),
    ("postRenderers.kustomize.patchesJson6902.target", TARGET, Applied),
    (
        "rollback",
        "cleanupOnFail disableHooks disableWait disableWaitForJobs force recreate serverSideApply timeout",
        Irrelevant,
    ),
    ("test", "enable filters.exclude filters.name", Applied),
    ("test", "ignoreFailures timeout", Irrelevant),
    ("uninstall", "disableHooks", Applied),
    ("uninstall", "deletionPropagation disableWait keepHistory timeout", Irrelevant),
    (
        "upgrade",
        "chartNameChangeStrategy crds disableHooks disableSchemaValidation disableTakeOwnership preserveValues serverSideApply",
        Applied,
    ),
    ("upgrade", "cleanupOnFail disableOpenAPIValidation disableWait disableWaitForJobs timeout", Irrelevant),
    ("upgrade", "force", REPLACES),
    ("upgrade.remediation", "ignoreTestFailures remediateLastFailure retries strategy", Irrelevant),
    ("upgrade.strategy", "name retryInterval", Irrelevant),
    ("valuesFrom", "kind literal name optional targetPath valuesKey", Applied),
    ("waitStrategy", "name", Irrelevant),
    // The rest are the legacy Helm Operator's.
    ("", "helmVersion resetValues skipCRDs valueFileSecrets.name", Applied),
    ("", "disableOpenAPIValidation wait", Irrelevant),
    ("", "forceUpgrade", REPLACES),
    ("chart", "name repository version", Applied),
    ("chart", "git path ref", Unsupported("it uses the chart that is deployed, and not the newest commit")),
    ("chart", "chartPullSecret.name secretRef.name secretRef.namespace skipDepUpdate", Irrelevant),
    ("rollback", "enable maxRetries retry wait", Irrelevant),
    ("test", "cleanup", Irrelevant),
    ("valuesFrom.configMapKeyRef", "key name namespace optional", Applied),
    ("valuesFrom.secretKeyRef", "key name namespace optional", Applied),
    (
        "valuesFrom",
        "chartFileRef.optional chartFileRef.path externalSourceRef.optional externalSourceRef.url",
        Unsupported("it reads only values that are in the cluster"),
    ),
];

const OF_KUSTOMIZATION: &[Row] = &[
    (
        "",
        "buildMetadata components deletionPolicy force ignoreMissingComponents namePrefix nameSuffix path prune",
        Applied,
    ),
    ("", "retryInterval wait", Irrelevant),
    // hrtop holds no key. It uses the cluster's copy of what is encrypted, and says so if Git's is another.
    ("decryption", "provider", Applied),
    ("decryption", "secretRef.name serviceAccountName", Irrelevant),
    ("healthChecks", REFERENCE, Irrelevant),
    ("ignore", "paths", Applied),
    ("ignore.target", TARGET, Applied),
    ("images", IMAGE, Applied),
    ("patches", "patch", Applied),
    ("patches.target", TARGET, Applied),
    (
        "postBuild",
        "substitute substituteFrom.kind substituteFrom.name substituteFrom.optional substituteStrategy",
        Applied,
    ),
    ("sourceRef", REFERENCE, Applied),
];

fn handling(kind: &str, path: &str) -> Option<Handling> {
    let own = if kind == "Kustomization" { OF_KUSTOMIZATION } else { OF_HELM_RELEASE };
    let has_path = |(parent, names, _): &&Row| {
        let name =
            if parent.is_empty() { Some(path) } else { path.strip_prefix(parent).and_then(|it| it.strip_prefix('.')) };
        names.split(' ').any(|listed| Some(listed) == name)
    };
    OF_BOTH.iter().chain(own).find(has_path).map(|(_, _, handling)| *handling)
}

/// A sentence for each field that a HelmRelease or a Kustomization uses, and that a preview cannot take into account.
pub fn unsupported_fields(object: &Value) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut pending = Vec::from_iter(object.entries("spec").map(|(name, value)| (name.clone(), value)));
    while let Some((path, value)) = pending.pop() {
        if is_empty(value) || *value == false || *value == "" {
            continue;
        }
        let instead = match (handling(object.kind(), &path), value) {
            (Some(Applied | Irrelevant), _) => continue,
            (Some(Unsupported(instead)), _) => instead,
            (None, Value::Array(items)) => {
                pending.extend(items.iter().map(|item| (path.clone(), item)));
                continue;
            }
            (None, Value::Object(fields)) => {
                pending.extend(fields.iter().map(|(name, field)| (format!("{path}.{name}"), field)));
                continue;
            }
            (None, _) => "it does not know that field",
        };
        sentences.push(format!("hrtop does not take the {}'s spec.{path} into account: {instead}", object.kind()));
    }
    sentences.sort();
    sentences.dedup();
    sentences
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml;

    #[test]
    fn only_unsupported_and_unknown_fields_in_use_are_named() {
        let spec = json!({
            "values": {"any": {"thing": 1}}, "interval": "1m", "serviceAccountName": "tenant", "upgrade": {"force": false},
            "postRenderers": [{"kustomize": {"images": [{"name": "a"}], "replicas": [{"count": 2}]}}],
        });
        let found = unsupported_fields(&json!({"kind": "HelmRelease", "spec": spec}));
        assert_eq!(found.len(), 2, "{found:?}");
        assert!(
            found[0].contains("spec.postRenderers.kustomize.replicas.count")
                && found[1].contains("spec.serviceAccountName")
        );
    }

    fn leaf_paths(schema: &Value, path: &str) -> Vec<String> {
        let schema = schema.get("items").unwrap_or(schema);
        let below = schema.entries("properties").flat_map(|(name, field)| leaf_paths(field, &format!("{path}.{name}")));
        let below = Vec::from_iter(below);
        if below.is_empty() { vec![path.trim_start_matches('.').into()] } else { below }
    }

    #[test]
    #[ignore = "needs Flux's own CRDs"]
    fn the_table_has_every_field_of_the_real_crds() {
        let folder = std::path::PathBuf::from(std::env::var("HRTOP_TEST_FLUX_CRDS").unwrap());
        for file in [
            "current/helmreleases-v2",
            "current/kustomizations",
            "helmreleases-v2-with-betas",
            "helmreleases-v2beta1",
            "helmreleases-legacy-v1",
        ] {
            let crd = yaml::parse(&std::fs::read_to_string(folder.join(format!("{file}.yaml"))).unwrap()).unwrap();
            let specs = crd.items("spec.versions").iter().map(|it| it.at("schema.openAPIV3Schema.properties.spec"));
            let mut paths = Vec::from_iter(specs.flat_map(|spec| leaf_paths(spec, "")));
            assert!(paths.len() > 20, "{file} has no schema");
            paths.retain(|path| handling(crd.text("spec.names.kind"), path).is_none());
            assert_eq!(paths, [""; 0], "{file}");
        }
    }
}
