//! Decides which item of one list is which item of another.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::time::{Duration, Instant};

use serde_json::Value;
use similar::{Algorithm, DiffTag};

use crate::json::{Segment, hash_of};

/// Past this, a comparison settles for a coarser answer that is still correct.
const PATIENCE: Duration = Duration::from_millis(200);

/// A position on each side. At least one is set.
pub type Pair = (Option<usize>, Option<usize>);

/// Pairs equal elements in order, and what is left between them by position.
pub fn in_order<T: Eq + Hash>(before: &[T], after: &[T]) -> Vec<Pair> {
    let operations =
        similar::capture_diff_slices_deadline(Algorithm::Myers, before, after, Some(Instant::now() + PATIENCE));
    let mut pairs = Vec::with_capacity(after.len());
    for (tag, mut old, mut new) in operations.iter().map(similar::DiffOp::as_tag_tuple) {
        match tag {
            DiffTag::Delete => pairs.extend(old.map(|index| (Some(index), None))),
            DiffTag::Insert => pairs.extend(new.map(|index| (None, Some(index)))),
            DiffTag::Equal | DiffTag::Replace => {
                for _ in 0..old.len().max(new.len()) {
                    pairs.push((old.next(), new.next()));
                }
            }
        }
    }
    pairs
}

/// Pairs equal keys wherever they stand, in the order of `after`. A removed one stays behind the one it followed.
pub fn by_key<K: Eq + Hash>(before: &[K], after: &[K]) -> Vec<Pair> {
    let mut unmatched: HashMap<&K, usize> = before.iter().enumerate().map(|(index, key)| (key, index)).collect();
    let mut matched = Vec::with_capacity(after.len());
    for (index, key) in after.iter().enumerate() {
        matched.push((unmatched.remove(key), Some(index)));
    }
    let kept: HashSet<usize> = matched.iter().filter_map(|(old, _)| *old).collect();
    let removed_from =
        |start: usize| (start..before.len()).take_while(|index| !kept.contains(index)).map(|index| (Some(index), None));
    let mut pairs: Vec<Pair> = removed_from(0).collect();
    for (old, new) in matched {
        pairs.push((old, new));
        if let Some(old) = old {
            pairs.extend(removed_from(old + 1));
        }
    }
    pairs
}

/// Pairs by name where every item has its own, and otherwise by content. Each pair comes with the step to it.
pub fn list_items(before: &[Value], after: &[Value]) -> Vec<(Segment, Pair)> {
    let mut items = Vec::new();
    if let Some(old_names) = distinct_names(before)
        && let Some(new_names) = distinct_names(after)
    {
        for pair in by_key(&old_names, &new_names) {
            let (old, new) = pick(pair, &old_names, &new_names);
            items.push((Segment::Named(new.or(old).copied().unwrap_or_default().into()), pair));
        }
    } else {
        let hashes = |items: &[Value]| items.iter().map(hash_of).collect::<Vec<_>>();
        for (old, new) in in_order(&hashes(before), &hashes(after)) {
            items.push((Segment::Index(new.or(old).unwrap_or_default()), (old, new)));
        }
    }
    items
}

/// Returns `None` if an item has no name, or shares it.
fn distinct_names(items: &[Value]) -> Option<Vec<&str>> {
    let names: Vec<&str> = items.iter().map(|item| item.get("name")?.as_str()).collect::<Option<_>>()?;
    let distinct: HashSet<&&str> = names.iter().collect();
    if distinct.len() == names.len() { Some(names) } else { None }
}

pub fn is_reordered(pairs: &[(Segment, Pair)]) -> bool {
    let kept = pairs.iter().filter(|(_, (_, new))| new.is_some());
    !kept.filter_map(|(_, (old, _))| *old).is_sorted()
}

/// The two things that a pair points at.
pub fn pick<'a, T>((left, right): Pair, before: &'a [T], after: &'a [T]) -> (Option<&'a T>, Option<&'a T>) {
    (left.and_then(|index| before.get(index)), right.and_then(|index| after.get(index)))
}
