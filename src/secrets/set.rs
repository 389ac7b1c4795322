//! A set of secrets, and the union of such sets.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::Rules;
use super::collect::{Collector, Found};
use crate::json::{FieldPath, leaves};

/// What some reads have found out about secrets. Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Default)]
pub struct Secrets {
    found: SharedSet<Found>,
    public: SharedSet<Arc<str>>,
    /// Places in a release's values that a Secret fills.
    paths: SharedSet<FieldPath>,
    /// One set for each time that a Secret of values could not be read: the places that are filled from elsewhere.
    open_paths: SharedSet<Arc<BTreeSet<FieldPath>>>,
    /// The documents in which both kinds of path are looked up.
    values: Vec<Arc<Value>>,
}

impl Secrets {
    /// The secrets in a release's values or in a Kubernetes object.
    pub fn in_document(document: &Value, rules: &Rules) -> Self {
        let mut collector = Collector::new(rules);
        collector.document(document);
        Self::of(collector)
    }

    pub fn in_text(text: &str, rules: &Rules) -> Self {
        let mut collector = Collector::new(rules);
        collector.text(text);
        Self::of(collector)
    }

    /// Everything that one Helm revision gives away.
    pub fn of_revision(values: &Value, chart_defaults: &Value, objects: &[&Value], rules: &Rules) -> Self {
        let mut collector = Collector::new(rules);
        collector.document(values);
        collector.document(chart_defaults);
        for object in objects {
            collector.document(object);
        }
        collector.values_in_secrets(values, chart_defaults, objects);
        Self::of(collector)
    }

    /// Values, or one raw string, that came out of a Secret in `valuesFrom`. All but plain settings count.
    pub fn from_secret(values: &Value) -> Self {
        let rules = Rules::default();
        let mut collector = Collector::new(&rules);
        match values.as_str() {
            Some(entry) => collector.unparsed_entry(entry),
            None => collector.secret_values("", values),
        }
        Self::of(collector)
    }

    /// The variables of a Secret that a Kustomization substitutes from, by name.
    pub fn substituted(variables: &Value) -> Self {
        let rules = Rules::default();
        let mut collector = Collector::new(&rules);
        collector.variables(variables);
        Self::of(collector)
    }

    /// Places in a release's values that a Secret fills, and so filled in earlier revisions too.
    pub fn at_paths(paths: impl IntoIterator<Item = FieldPath>) -> Self {
        Self { paths: paths.into_iter().collect(), ..Self::default() }
    }

    /// For when a Secret of values cannot be read: any value that is not at one of these paths may be from it.
    pub fn outside_paths(open: impl IntoIterator<Item = FieldPath>) -> Self {
        let open = Arc::new(open.into_iter().collect());
        Self { open_paths: SharedSet::from_iter([open]), ..Self::default() }
    }

    /// One revision's values, in which the paths of `at_paths` and `outside_paths` are looked up.
    pub fn among_values(values: Arc<Value>) -> Self {
        Self { values: vec![values], ..Self::default() }
    }

    /// Names that anybody can read. Secrets often hold a host or a database that is named after the release, and
    /// hiding that everywhere would leave nothing to read.
    pub fn public<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { public: names.into_iter().map(Arc::from).collect(), ..Self::default() }
    }

    fn of(collector: Collector) -> Self {
        Self { found: SharedSet(Arc::new(collector.finish())), ..Self::default() }
    }

    /// The union. Neither order nor repetition changes the result.
    pub fn add(&mut self, other: &Secrets) {
        self.found.add(&other.found);
        self.public.add(&other.public);
        self.paths.add(&other.paths);
        self.open_paths.add(&other.open_paths);
        for values in &other.values {
            if !self.values.iter().any(|known| Arc::ptr_eq(known, values) || known == values) {
                self.values.push(values.clone());
            }
        }
    }

    /// Whether `among_values` can find secrets that a revision does not give away by itself.
    pub fn has_paths(&self) -> bool {
        !self.paths.0.is_empty() || !self.open_paths.0.is_empty()
    }

    /// Every secret, those that the paths lead to included.
    pub fn resolve(&self) -> BTreeSet<Found> {
        let rules = Rules::default();
        let mut collector = Collector::new(&rules);
        for values in &self.values {
            for path in self.paths.0.iter().chain(&self.suspect_paths(values)) {
                if let Some(value) = path.find(values) {
                    collector.secret_values(path.last_key(), value);
                }
            }
        }
        let mut found = collector.finish();
        found.extend(self.found.0.iter().cloned());
        found
    }

    pub fn public_names(&self) -> impl Iterator<Item = &str> {
        self.public.0.iter().map(|name| &**name)
    }

    fn suspect_paths(&self, values: &Value) -> Vec<FieldPath> {
        if self.open_paths.0.is_empty() {
            return Vec::new();
        }
        let is_suspect = |path: &FieldPath| self.open_paths.0.iter().any(|open| !open.contains(path));
        leaves(values).into_iter().filter(is_suspect).collect()
    }
}

impl FromIterator<Secrets> for Secrets {
    fn from_iter<I: IntoIterator<Item = Secrets>>(parts: I) -> Self {
        let mut union = Self::default();
        for part in parts {
            union.add(&part);
        }
        union
    }
}

/// A set that its clones share until one of them grows.
#[derive(Clone)]
struct SharedSet<T>(Arc<BTreeSet<T>>);

impl<T: Clone + Ord> SharedSet<T> {
    fn add(&mut self, other: &Self) {
        if self.0.is_empty() {
            self.0 = other.0.clone();
        } else if !Arc::ptr_eq(&self.0, &other.0) && !other.0.is_subset(&self.0) {
            Arc::make_mut(&mut self.0).extend(other.0.iter().cloned());
        }
    }
}

impl<T> Default for SharedSet<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Ord> FromIterator<T> for SharedSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Arc::new(items.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// Gives proptest the `Debug` that `Secrets` lacks.
    #[derive(Clone)]
    struct Part(Secrets);

    impl std::fmt::Debug for Part {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            sizes(&self.0).fmt(f)
        }
    }

    fn part() -> impl Strategy<Value = Part> {
        (0..7, "[ab]", "Zq9[xy]{1,6}").prop_map(|(constructor, key, text)| {
            let path = [FieldPath::of_keys([&key])];
            Part(match constructor {
                0 => Secrets::in_document(&json!({"password": text}), &Rules::default()),
                1 => Secrets::from_secret(&json!({key: text})),
                2 => Secrets::substituted(&json!({key: text})),
                3 => Secrets::at_paths(path),
                4 => Secrets::outside_paths(path),
                5 => Secrets::among_values(Arc::new(json!({key: text}))),
                _ => Secrets::public([text.as_str()]),
            })
        })
    }

    fn sizes(secrets: &Secrets) -> [usize; 5] {
        let Secrets { found, public, paths, open_paths, values } = secrets;
        [found.0.len(), public.0.len(), paths.0.len(), open_paths.0.len(), values.len()]
    }

    proptest! {
        #[test]
        fn a_union_depends_on_neither_order_nor_repetition(
            (parts, shuffled) in prop::collection::vec(part(), 0..12).prop_flat_map(|parts| {
                let twice = [parts.clone(), parts.clone()].concat();
                (Just(parts), Just(twice).prop_shuffle())
            })
        ) {
            let once: Secrets = parts.into_iter().map(|part| part.0).collect();
            let again: Secrets = shuffled.into_iter().map(|part| part.0).collect();
            prop_assert!(once.resolve() == again.resolve());
            prop_assert!(once.public_names().eq(again.public_names()));
            prop_assert_eq!(sizes(&once), sizes(&again));
        }
    }
}
