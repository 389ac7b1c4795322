//! A set of secrets, and the union of such sets.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::collect::{Collector, Found, decode_text};
use super::keys::Key;
use super::scalars::scalars_where;
use super::{Rules, ordinary};
use crate::json::{FieldPath, Json};

/// What some reads have found out about secrets. Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone, Default)]
pub struct Secrets {
    found: SharedSet<Found>,
    public: SharedSet<Arc<str>>,
    /// These may be secrets, which is too little to say the same of other values in their places.
    suspected: SharedSet<Found>,
    /// Places in a release's values that hold a secret in some revision.
    paths: SharedSet<FieldPath>,
    /// The documents in which the paths are looked up.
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
        collector.defaults(chart_defaults);
        for object in objects {
            collector.document(object);
        }
        collector.values_in_secrets(values, chart_defaults, objects);
        let secrets = Self::of(collector);
        Self { paths: places_of(&secrets.found.0, values).into_iter().collect(), ..secrets }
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

    /// The same, from the Secret itself.
    pub fn substituted_from(secret: &Value) -> Self {
        let decoded = |(name, entry): (&String, &Value)| Some((name.clone(), decode_text(entry.as_str()?)?));
        Self::substituted(&secret.entries("data").filter_map(decoded).collect())
    }

    /// A Secret that the release's pods read. The account in it is also in the values and in every log.
    pub fn read_by_pods(mut secret: Value, rules: &Rules) -> Self {
        if let Some(Value::Object(entries)) = secret.get_mut("data") {
            let is_name = |entry: &Value| entry.as_str().and_then(decode_text).is_some_and(|it| ordinary::is_name(&it));
            entries.retain(|key, entry| !(Key::new(key).is_account() && is_name(entry)));
        }
        Self::in_document(&json!({"kind": "Secret", "data": secret.at("data")}), rules)
    }

    /// Places in a release's values that a Secret fills, and so filled in earlier revisions too.
    pub fn at_paths(paths: impl IntoIterator<Item = FieldPath>) -> Self {
        Self { paths: paths.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn suspected(suspected: impl IntoIterator<Item = Found>) -> Self {
        Self { suspected: suspected.into_iter().collect(), ..Self::default() }
    }

    /// One revision's values, in which the secret paths are looked up.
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

    /// Those that are known by their text, without the suspects.
    pub fn certain(&self) -> Self {
        Self { found: self.found.clone(), ..Self::default() }
    }

    /// The union. Neither order nor repetition changes the result.
    pub fn add(&mut self, other: &Secrets) {
        self.found.add(&other.found);
        self.public.add(&other.public);
        self.paths.add(&other.paths);
        self.suspected.add(&other.suspected);
        for values in &other.values {
            if !self.values.iter().any(|known| Arc::ptr_eq(known, values) || known == values) {
                self.values.push(values.clone());
            }
        }
    }

    /// Every secret, those that the paths lead to included.
    pub fn resolve(&self) -> BTreeSet<Found> {
        let rules = Rules::default();
        let mut collector = Collector::new(&rules);
        let mut paths = BTreeSet::clone(&self.paths.0);
        paths.extend(self.values.iter().flat_map(|values| places_of(&self.found.0, values)));
        for values in &self.values {
            for path in &paths {
                if let Some(value) = path.find(values) {
                    collector.secret_values(path.last_key(), value);
                }
            }
        }
        let mut found = collector.finish();
        found.extend(self.found.0.iter().chain(&*self.suspected.0).cloned());
        found
    }

    pub(super) fn occur_in(&self, text: &str) -> bool {
        self.found.0.iter().filter_map(Found::text).any(|secret| text.contains(secret))
    }

    pub fn public_names(&self) -> impl Iterator<Item = &str> {
        self.public.0.iter().map(|name| &**name)
    }
}

/// The paths at which a whole value is one of the secrets. A credential's key needs none, as it hides any value.
fn places_of(secrets: &BTreeSet<Found>, values: &Value) -> Vec<FieldPath> {
    let texts: HashSet<&str> = secrets.iter().filter_map(Found::text).collect();
    if texts.is_empty() {
        return Vec::new();
    }
    let mut holders = scalars_where(values, |text| texts.contains(text.trim()));
    holders.retain(|holder| {
        let key = Key::new(holder.label);
        !key.is_credential() && !key.expects_address(&holder.text)
    });
    holders.into_iter().map(|holder| holder.path).collect()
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
                4 => Secrets::suspected([Found::Word(text.into())]),
                5 => Secrets::among_values(Arc::new(json!({key: text}))),
                _ => Secrets::public([text.as_str()]),
            })
        })
    }

    fn sizes(secrets: &Secrets) -> [usize; 5] {
        let Secrets { found, public, suspected, paths, values } = secrets;
        [found.0.len(), public.0.len(), paths.0.len(), suspected.0.len(), values.len()]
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
