//! Decides which item of one list is which item of another.

use std::collections::HashMap;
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
            _ => {
                pairs.extend(std::iter::from_fn(|| Some((old.next(), new.next())).filter(|pair| *pair != (None, None))))
            }
        }
    }
    pairs
}

/// Pairs equal keys wherever they stand, in the order of `after`. A removed one stays behind the one it followed.
pub fn by_key<K: Eq + Hash>(before: &[K], after: &[K]) -> Vec<Pair> {
    let mut unmatched: HashMap<&K, usize> = before.iter().enumerate().map(|(index, key)| (key, index)).collect();
    let matched: Vec<Pair> =
        after.iter().enumerate().map(|(index, key)| (unmatched.remove(key), Some(index))).collect();
    let mut is_kept = vec![false; before.len()];
    for index in matched.iter().filter_map(|(index, _)| *index) {
        is_kept.get_mut(index).into_iter().for_each(|kept| *kept = true);
    }
    let removed_from = |start: usize| {
        (start..).take_while(|index| is_kept.get(*index) == Some(&false)).map(|index| (Some(index), None))
    };
    let with_followers =
        |pair: Pair| [pair].into_iter().chain(removed_from(pair.0.map_or(before.len(), |index| index + 1)));
    removed_from(0).chain(matched.into_iter().flat_map(with_followers)).collect()
}

/// By name where every item has its own, and otherwise by content.
pub fn list_items(before: &[Value], after: &[Value]) -> Vec<(Segment, Pair)> {
    let Some((old, new)) = names(before).zip(names(after)) else {
        let hashes = |items: &[Value]| items.iter().map(hash_of).collect::<Vec<_>>();
        let step = |(old, new): Pair| Segment::Index(new.or(old).unwrap_or_default());
        return in_order(&hashes(before), &hashes(after)).into_iter().map(|pair| (step(pair), pair)).collect();
    };
    let name =
        |(left, right): Pair| right.and_then(|index| new.get(index)).or(left.and_then(|index| old.get(index))).copied();
    by_key(&old, &new).into_iter().map(|pair| (Segment::Named(name(pair).unwrap_or_default().into()), pair)).collect()
}

fn names(items: &[Value]) -> Option<Vec<&str>> {
    let names: Vec<&str> = items.iter().map(|item| item.get("name")?.as_str()).collect::<Option<_>>()?;
    (names.iter().collect::<std::collections::HashSet<_>>().len() == names.len()).then_some(names)
}

pub fn is_reordered(pairs: &[(Segment, Pair)]) -> bool {
    !pairs.iter().filter_map(|(_, (before, after))| after.and(*before)).is_sorted()
}

/// The two things that a pair points at.
pub fn pick<'a, T>((left, right): Pair, before: &'a [T], after: &'a [T]) -> (Option<&'a T>, Option<&'a T>) {
    (left.and_then(|index| before.get(index)), right.and_then(|index| after.get(index)))
}
