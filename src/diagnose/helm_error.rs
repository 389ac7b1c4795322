//! Reads the errors that Helm and the API server write, to say in a few words what they mean.

use std::sync::LazyLock;

use regex::Regex;

use super::cause::Cause;
use crate::k8s::ObjectId;
use crate::text::pattern;

static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:Helm \w+ failed(?: for release \S+ with chart \S+)?: |(?:Upgrade|Release|Rollback|Install) "[^"]*" failed: )+"#,
    )
});
/// The API server's refusal of an object, such as `Deployment.apps "web" is invalid: spec.selector: …`.
static INVALID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?s)(?<kind>[A-Z]\w+)(?:\.[\w.]+)? "(?<name>[^"]+)" is invalid: (?<why>\[?(?<field>[^\s:]+).*)"#)
});
/// One error can have several of those.
static INVALID_OBJECT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"([A-Z]\w+)(?:\.[\w.]+)? "([^"]+)" is invalid: \[?([^\s:]+)"#));
static TEMPLATE_FAILURE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)execution error at \([^/()]+/(?<place>[^()]+?:\d+)(?::\d+)?\): (?<why>.*)"));
static UNSERVED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"no matches for kind "(?<kind>\w+)" in version "(?<version>[^"]+)""#));
/// What comes before the first of the values that a chart's schema refuses.
static SCHEMA_REFUSAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?s)schema\(s\) in the following chart\(s\):\s+(?<chart>\S+):\s+- (?:at )?(?<why>.*)"));
static HOOK_EVENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:pre|post)-(?:install|upgrade|rollback|delete)\b"));
/// An object in the list that a wait gave up on, such as `Deployment/shop/web status: 'InProgress'`.
static AWAITED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b([A-Z]\w+)/([a-z0-9-]+)/([a-z0-9.-]+)"));

/// The phrases that mean that Helm stopped waiting for objects to become ready, and do not say why they were not.
const WAITS: [&str; 7] = [
    "deadline exceeded",
    "would exceed context deadline",
    "timed out",
    "timeout waiting",
    "resource not ready",
    "not ready. status",
    "failed early due to stalled resources",
];

/// A kind of error that is known by its phrases.
pub struct KnownError {
    phrases: &'static [&'static str],
    pub cause: Cause,
    pub advice: &'static str,
}

const KNOWN: [KnownError; 6] = [
    KnownError {
        phrases: &["no matches for kind"],
        cause: Cause::KindNotServed,
        advice: "Install the CRD that defines that kind, or have the chart use a version that the cluster serves.",
    },
    KnownError {
        phrases: &[
            "field is immutable",
            "updates to statefulset spec",
            "may not change once set",
            "spec is immutable",
            "cannot change roleRef",
        ],
        cause: Cause::ImmutableField,
        advice: "Revert the change to the immutable field in Git. Forcing the upgrade does not help.",
    },
    KnownError {
        phrases: &["invalid ownership metadata"],
        cause: Cause::OwnershipConflict,
        advice: "Find out which release owns the object before adopting or removing it.",
    },
    KnownError {
        phrases: &[
            "specifications of the schema",
            "error validating data",
            "field not declared in schema",
            "strict decoding error",
        ],
        cause: Cause::SchemaError,
        advice: "Correct the values or the chart in Git.",
    },
    KnownError {
        phrases: &["Too long: m", "Request entity too large"],
        cause: Cause::RecordTooLarge,
        advice: "The release is too large for Helm to store. Exclude files with .helmignore, or move CRDs to \
            their own chart. Keeping fewer revisions does not help.",
    },
    KnownError {
        phrases: &["conflict with \"", "conflicts with \""],
        cause: Cause::Error,
        advice: "Another field manager owns that field. Upgrade with --force-conflicts to take it back, \
                 or drop the field from the chart.",
    },
];

/// Helm's own error, without what Helm and the controller wrap around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HelmError<'a>(pub &'a str);

impl<'a> HelmError<'a> {
    pub fn within(message: &'a str) -> Self {
        let start = WRAPPING.find(message).map_or(0, |wrapping| wrapping.end());
        let error = message.get(start..).unwrap_or(message);
        Self(error.split("\n\nLast Helm logs:").next().unwrap_or(error).trim())
    }

    /// Whether a condition's message holds the error of a Helm action, and not only the news that one failed.
    pub fn is_quoted_in(message: &str) -> bool {
        WRAPPING.is_match(message)
    }

    /// Helm and the controller each add words of their own to one and the same error.
    pub fn is_same_as(self, other: Self) -> bool {
        self.0.contains(other.0) || other.0.contains(self.0) || (self.is_wait() && other.is_wait())
    }

    pub fn is_wait(self) -> bool {
        WAITS.iter().any(|phrase| self.0.contains(phrase))
    }

    pub fn known(self) -> Option<&'static KnownError> {
        KNOWN.iter().find(|known| known.phrases.iter().any(|phrase| self.0.contains(phrase)))
    }

    pub fn hook_event(self) -> Option<&'a str> {
        let is_about_hook = self.0.to_lowercase().contains("hook") || self.0.starts_with("failed p");
        HOOK_EVENT.find(self.0).filter(|event| is_about_hook && event.start() < 40).map(|event| event.as_str())
    }

    /// Whether it is of a form that says where the mistake is.
    pub fn names_its_cause(self) -> bool {
        TEMPLATE_FAILURE.is_match(self.0) || INVALID.is_match(self.0)
    }

    /// Whether it names this object as one that a wait was for.
    pub fn names(self, id: &ObjectId) -> bool {
        let ObjectId { kind, namespace, name, .. } = id;
        let spellings =
            [format!("{kind}/{namespace}/{name} "), format!("{kind}/{name} "), format!("name: {name}, kind: {kind},")];
        spellings.iter().any(|spelling| self.0.contains(spelling))
    }

    /// The kind and name of each object that the server called invalid, with the first field that it named.
    pub fn invalid_objects(self) -> impl Iterator<Item = [&'a str; 3]> {
        INVALID_OBJECT.captures_iter(self.0).map(|found| found.extract().1)
    }

    pub fn forbids_rolling_update(self) -> bool {
        self.0.contains("trategy.rollingUpdate: ")
    }

    /// The kind, namespace and name of each object that it names.
    pub fn awaited(self) -> impl Iterator<Item = [&'a str; 3]> {
        AWAITED.captures_iter(self.0).map(|found| found.extract().1)
    }

    /// Puts the point first. Nothing is cut from the end, where a value that is quoted could be a secret.
    pub fn in_short(self) -> String {
        if let Some(found) = TEMPLATE_FAILURE.captures(self.0) {
            return format!("{} (in {})", &found["why"], &found["place"]);
        }
        if let Some(found) = SCHEMA_REFUSAL.captures(self.0) {
            return format!("the schema of {} refuses {}", &found["chart"], &found["why"]);
        }
        if let Some(found) = UNSERVED.captures(self.0) {
            return format!("the cluster does not serve the kind {} at {}", &found["kind"], &found["version"]);
        }
        let Some(found) = INVALID.captures(self.0) else { return self.0.into() };
        let object = format!("{}/{}", &found["kind"], &found["name"]);
        if &found["kind"] == "StatefulSet" && self.0.contains("updates to statefulset spec") {
            format!("an immutable field of {object} changed, such as its selector or volume claims")
        } else if self.known().is_some_and(|known| known.cause == Cause::ImmutableField) {
            format!("{} is immutable in {object}", found["field"].trim_start_matches("spec."))
        } else {
            format!("{object} is invalid: {}", &found["why"])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_put_in_a_few_words() {
        for (message, expected) in [
            (
                r#"Upgrade "web" failed: cannot patch "web" with kind Deployment: Deployment.apps "web" is invalid: spec.selector: Invalid value: {"a":"b"}: field is immutable"#,
                "selector is immutable in Deployment/web",
            ),
            (
                r#"server-side apply failed for object shop/web /v1, Kind=Service: Service "web" is invalid: spec.ports[0].port: Invalid value: 99999"#,
                "Service/web is invalid: spec.ports[0].port: Invalid value: 99999",
            ),
            (
                "Helm upgrade failed for release shop/web with chart app@1.0.0: execution error at (app/templates/db.yaml:3:20): host is required\n\nLast Helm logs:\n\npreparing",
                "host is required (in templates/db.yaml:3)",
            ),
            (
                "values don't meet the specifications of the schema(s) in the following chart(s):\napp:\n- at '/port': got string\n- at '/size': got null",
                "the schema of app refuses '/port': got string\n- at '/size': got null",
            ),
            ("something new", "something new"),
        ] {
            assert_eq!(HelmError::within(message).in_short(), expected);
        }
    }
}
