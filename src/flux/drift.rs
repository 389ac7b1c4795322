//! What a HelmRelease says is not drift.

use regex::Regex;
use serde_json::Value;

use crate::cluster::Selector;
use crate::helm::Object;
use crate::json::Json;

#[derive(Default)]
pub struct DriftRules(Vec<Value>);

impl DriftRules {
    pub fn of(helm_release: &Value) -> Self {
        Self::new(helm_release.items("spec.driftDetection.ignore"))
    }

    pub fn new(rules: &[Value]) -> Self {
        Self(rules.to_vec())
    }

    /// JSON Pointers to leave out of the comparison. An empty one means the whole object.
    pub fn ignored(&self, object: &Object, live: Option<&Value>) -> Vec<String> {
        if [Some(&object.body), live]
            .into_iter()
            .flatten()
            .any(|body| body.is_marked("helm.toolkit.fluxcd.io/driftDetection", "disabled"))
        {
            return vec![String::new()];
        }
        self.pointers_for(object)
    }

    /// The JSON Pointers of the rules that target this object.
    pub fn pointers_for(&self, object: &Object) -> Vec<String> {
        self.0.iter().filter(|rule| targets(rule.at("target"), object)).flat_map(|rule| rule.texts("paths")).collect()
    }
}

fn targets(target: &Value, object: &Object) -> bool {
    let (id, version) = (&object.id, object.api_version().rsplit('/').next().unwrap_or_default());
    let fields = [
        ("group", id.group.as_str()),
        ("version", version),
        ("kind", &id.kind),
        ("name", &id.name),
        ("namespace", &id.namespace),
    ];
    let selects = |field: &str| target.text(field).parse::<Selector>().ok();
    fields.into_iter().all(|(field, actual)| {
        target
            .some_text(field)
            .is_none_or(|wanted| Regex::new(&format!("^(?:{wanted})$")).is_ok_and(|wanted| wanted.is_match(actual)))
    }) && selects("labelSelector").is_some_and(|selector| selector.matches(|key| object.body.label(key)))
        && selects("annotationSelector").is_some_and(|selector| selector.matches(|key| object.body.annotation(key)))
}
