//! A HelmRelease's `healthCheckExprs`, evaluated as Flux evaluates them. They come before hrtop's own rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::{Context, Deadline, Env, extensions};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::group_of;
use crate::json::{Json, plain};
use crate::k8s::managed_fields::last_write;
use crate::k8s::{Judgement, Kind, ObjectStatus, STARTUP, judge, lenient, unseen_change};
use crate::text::pattern;

/// Anyone who can write a HelmRelease can write an expression, so its work is bounded.
const LONGEST_EVALUATION: Duration = Duration::from_millis(500);
const LONGEST_EXPRESSION: usize = 4096;

static STATUS_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bstatus(\.\w+)+"));
static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::sets, extensions::encoders] {
        // An expression that needs an extension which could not be added says so when it runs.
        environment.add_extension(extension).ok();
    }
    Arc::new(environment)
});

#[derive(Clone, Default)]
pub struct HealthChecks(Arc<[HealthCheck]>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HealthCheck {
    api_version: String,
    /// It is empty for a check of all the kinds in the group.
    kind: String,
    in_progress: String,
    failed: String,
    current: String,
}

impl HealthChecks {
    /// The parser recurses once for each operator, so `judge` needs a thread with this much stack.
    pub const STACK_BYTES: usize = 64 << 20;

    pub fn of(helm_release: &Value) -> Self {
        Self(helm_release.items("spec.healthCheckExprs").iter().map(lenient).collect())
    }

    /// The API version that the expressions for this kind are written for, if there are any.
    pub fn api_version_for(&self, kind: Kind) -> Option<&str> {
        Some(&self.check_for(kind)?.api_version)
    }

    fn check_for(&self, kind: Kind) -> Option<&HealthCheck> {
        let named = |name: &str| self.0.iter().find(|it| group_of(&it.api_version) == kind.group() && it.kind == name);
        named(kind.name()).or_else(|| named(""))
    }

    /// The status of an object of the release: by its expressions if there are any, and else by hrtop's rules.
    pub fn judge(&self, object: &Value) -> Judgement {
        let own = judge(object);
        let Some(check) = self.check_for(Kind::of_object(object)) else { return own };
        if let Some(behind) = unseen_change(object) {
            return behind;
        }
        let words = if own.status.is_unready() { format!("; {}", own.detail) } else { String::new() };
        let since = own.since.or(last_write(object, "status")).or(object.time("metadata.creationTimestamp"));
        let steps = [
            ("inProgress", &check.in_progress, ObjectStatus::Waiting),
            ("failed", &check.failed, ObjectStatus::Broken),
            ("current", &check.current, ObjectStatus::Ok),
        ];
        let waiting = |detail: String| Judgement::waiting(detail + &words).since(since).for_at_most(STARTUP);
        for (name, expression, status) in steps.into_iter().filter(|(_, expression, _)| !expression.is_empty()) {
            let holds = format!("healthCheckExprs says {name}: {}", with_inputs(expression, object));
            match (evaluate(expression, object), status) {
                (Ok(false), _) => {}
                (Ok(true), ObjectStatus::Ok) => return Judgement::ok("healthCheckExprs says current"),
                (Ok(true), ObjectStatus::Broken) => return Judgement::broken(holds + &words).since(since),
                (Ok(true), _) => return waiting(holds),
                // Flux keeps waiting too, as it must for an object that has no status yet.
                (Err(Failure::MissingField(field)), _) => {
                    return waiting(format!("the `{name}` expression in healthCheckExprs needs its field {field}"));
                }
                (Err(Failure::Unusable), _) if own.status.is_unready() => return own,
                (Err(Failure::Unusable), _) => {
                    return Judgement::unjudged(format!("hrtop cannot evaluate `{name}` in healthCheckExprs"));
                }
            }
        }
        waiting(format!("healthCheckExprs does not say current: {}", with_inputs(&check.current, object)))
    }
}

/// An expression, and the simple fields of the status that it reads.
fn with_inputs(expression: &str, object: &Value) -> String {
    let paths: BTreeSet<&str> = STATUS_FIELD.find_iter(expression).map(|path| path.as_str()).collect();
    let is_simple = |path: &&str| !matches!(object.at(path), Value::Null | Value::Array(_) | Value::Object(_));
    let inputs = paths.into_iter().filter(is_simple).map(|path| format!(", and {path} is {}", plain(object.at(path))));
    format!("`{}`{}", expression.trim(), String::from_iter(inputs))
}

/// The evaluator's own messages are left out, because they can quote any of the object's values.
enum Failure {
    MissingField(String),
    Unusable,
}

fn evaluate(expression: &str, object: &Value) -> Result<bool, Failure> {
    if expression.len() > LONGEST_EXPRESSION {
        return Err(Failure::Unusable);
    }
    let program = ENVIRONMENT.compile(expression).map_err(|_| Failure::Unusable)?;
    let deadline = Deadline::after(LONGEST_EVALUATION);
    let mut context = Context::with_env(ENVIRONMENT.clone());
    context.set_interrupt(&deadline);
    for (name, value) in object.entries("") {
        context.add_variable_from_value(name, to_cel(value));
    }
    match program.execute(&context) {
        Ok(cel::Value::Bool(holds)) => Ok(holds),
        Err(cel::ExecutionError::NoSuchKey(key)) if expression.contains(key.as_str()) => {
            Err(Failure::MissingField(key.to_string()))
        }
        Err(cel::ExecutionError::UndeclaredReference(name)) if name.as_str() == "status" => {
            Err(Failure::MissingField(name.to_string()))
        }
        Ok(_) | Err(_) => Err(Failure::Unusable),
    }
}

/// Serde would make a positive number unsigned, and CEL does no arithmetic between that and a literal.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(to_cel)).into(),
        Value::Object(map) => {
            HashMap::<String, cel::Value>::from_iter(map.iter().map(|(key, it)| (key.clone(), to_cel(it)))).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status_by(check: Value, status: Value) -> ObjectStatus {
        let for_group = json!({"apiVersion": "example.com/v1", "current": "false"});
        let mut check = check;
        check["apiVersion"] = "example.com/v1".into();
        check["kind"] = "Queue".into();
        let checks = HealthChecks::of(&json!({"spec": {"healthCheckExprs": [for_group, check]}}));
        let mut queue = json!({"apiVersion": "example.com/v2", "kind": "Queue", "metadata": {"generation": 2}, "spec": {"size": 3}});
        if !status.is_null() {
            queue["status"] = status;
        }
        let thread = std::thread::Builder::new().stack_size(HealthChecks::STACK_BYTES);
        thread.spawn(move || checks.judge(&queue).status).unwrap().join().unwrap()
    }

    #[test]
    fn the_expressions_are_tried_in_flux_s_order_and_win_over_the_generic_rule() {
        use ObjectStatus::*;
        let all_ready =
            |status: &str| format!("status.conditions.filter(c, c.type == 'Ready').all(c, c.status == '{status}')");
        let by_ready = json!({"failed": all_ready("False"), "current": all_ready("True")});
        let ready = |status: &str| json!({"conditions": [{"type": "Ready", "status": status}]});
        let day = json!({"at": "2026-01-01T00:00:00Z", "to": "2026-01-02T00:00:00Z"});
        let deep = format!("{}true{}", "(".repeat(1500), ")".repeat(1500));
        for (check, status, expected) in [
            (by_ready.clone(), ready("True"), Ok),
            (by_ready.clone(), ready("False"), Broken),
            (by_ready.clone(), ready("Unknown"), Waiting),
            // `all` is true of an empty list.
            (by_ready.clone(), json!({"conditions": []}), Broken),
            (by_ready.clone(), json!({}), Waiting),
            (by_ready, Value::Null, Waiting),
            (json!({"current": "true"}), ready("False"), Ok),
            (json!({"current": "true"}), json!({"observedGeneration": 1}), Waiting),
            (json!({"inProgress": "true", "failed": "true", "current": "true"}), json!({}), Waiting),
            (json!({"current": "status.up + 1 >= spec.size && status.up > 1.5"}), json!({"up": 2}), Ok),
            (json!({"current": "status.?light.orValue('LIME').lowerAscii() == 'lime'"}), json!({}), Ok),
            (json!({"current": "sets.contains(status.on, ['a'])"}), json!({"on": ["a", "b"]}), Ok),
            (json!({"current": "timestamp(status.to) - timestamp(status.at) > duration('1h')"}), day, Ok),
            (json!({"current": "status.light =="}), ready("True"), Unjudged),
            (json!({"current": "spec.size"}), json!({}), Unjudged),
            (json!({"current": deep}), json!({}), Unjudged),
            (json!({"current": format!("{}1 > 0", "1+".repeat(2000))}), json!({}), Unjudged),
        ] {
            assert_eq!(status_by(check.clone(), status.clone()), expected, "{check} {status}");
        }
    }
}
