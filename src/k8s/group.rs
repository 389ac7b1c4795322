//! Tells the API groups that Kubernetes itself serves from custom ones.

/// Whether Kubernetes clients have this group compiled in. Helm merges only such kinds strategically.
pub fn is_built_in(group: &str) -> bool {
    const COMPILED_IN: [&str; 16] = [
        "admissionregistration",
        "apiextensions",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "internal.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    // Many custom groups end in `.k8s.io` too. Every custom group has a dot in its name.
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| COMPILED_IN.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_custom_group_is_custom_whatever_it_ends_in() {
        for group in ["", "apps", "networking.k8s.io", "rbac.authorization.k8s.io"] {
            assert!(is_built_in(group), "{group}");
        }
        for group in ["example.com", "gateway.networking.k8s.io", "sparkoperator.k8s.io", "apiregistration.k8s.io"] {
            assert!(!is_built_in(group), "{group}");
        }
    }
}
