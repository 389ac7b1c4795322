//! The words in which two facing lines differ.

use std::ops::Range;

use super::pairing::{in_order, pick};

/// Beyond this many words between the common start and end, all of the middle is marked.
const MOST_WORDS: usize = 200;

type Ranges = Vec<Range<usize>>;

pub fn emphasise(before: &str, after: &str) -> (Ranges, Ranges) {
    let (old, new) = (words(before), words(after));
    let start = old.iter().zip(&new).take_while(|(a, b)| a.1 == b.1).count();
    let end = old.iter().skip(start).rev().zip(new.iter().skip(start).rev()).take_while(|(a, b)| a.1 == b.1).count();
    let (old, new) =
        (old.get(start..old.len() - end).unwrap_or_default(), new.get(start..new.len() - end).unwrap_or_default());
    let (mut left, mut right) = (Ranges::new(), Ranges::new());
    if old.len().max(new.len()) > MOST_WORDS {
        old.iter().for_each(|word| mark(&mut left, word));
        new.iter().for_each(|word| mark(&mut right, word));
        return (left, right);
    }
    let texts = |words: &[(usize, &str)]| words.iter().map(|(_, text)| text.to_string()).collect::<Vec<_>>();
    for (old, new) in in_order(&texts(old), &texts(new)).into_iter().map(|pair| pick(pair, old, new)) {
        if old.map(|word| word.1) != new.map(|word| word.1) {
            old.inspect(|word| mark(&mut left, word));
            new.inspect(|word| mark(&mut right, word));
        }
    }
    (left, right)
}

/// Marks that are a dot or a space apart join up, so that a version reads as one change.
fn mark(ranges: &mut Ranges, (start, word): &(usize, &str)) {
    match ranges.last_mut() {
        Some(last) if last.end + 1 >= *start => last.end = start + word.len(),
        _ => ranges.push(*start..start + word.len()),
    }
}

fn words(text: &str) -> Vec<(usize, &str)> {
    unicode_segmentation::UnicodeSegmentation::split_word_bound_indices(text).collect()
}
