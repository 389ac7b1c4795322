//! The words in which two facing lines differ.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::diff::pairing::{in_order, pick};

/// Beyond this many words between the common start and end, all of the middle is marked.
const MOST_WORDS: usize = 200;

type Ranges = Vec<Range<usize>>;

struct Word<'a> {
    start: usize,
    text: &'a str,
}

pub fn emphasise(before: &str, after: &str) -> (Ranges, Ranges) {
    let (old, new) = differing_middle(words(before), words(after));
    if old.len().max(new.len()) > MOST_WORDS {
        return (ranges(&old), ranges(&new));
    }
    let old_texts: Vec<&str> = old.iter().map(|word| word.text).collect();
    let new_texts: Vec<&str> = new.iter().map(|word| word.text).collect();
    let mut removed = Vec::new();
    let mut added = Vec::new();
    for pair in in_order(&old_texts, &new_texts) {
        let (old_word, new_word) = pick(pair, &old, &new);
        if old_word.map(|word| word.text) != new_word.map(|word| word.text) {
            removed.extend(old_word);
            added.extend(new_word);
        }
    }
    (ranges(removed), ranges(added))
}

fn words(text: &str) -> Vec<Word<'_>> {
    text.split_word_bound_indices().map(|(start, text)| Word { start, text }).collect()
}

/// Drops the words that both begin with, and those that both end with.
fn differing_middle<'a>(mut old: Vec<Word<'a>>, mut new: Vec<Word<'a>>) -> (Vec<Word<'a>>, Vec<Word<'a>>) {
    let at_start = old.iter().zip(&new).take_while(|(a, b)| a.text == b.text).count();
    old.drain(..at_start);
    new.drain(..at_start);
    let at_end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a.text == b.text).count();
    old.truncate(old.len() - at_end);
    new.truncate(new.len() - at_end);
    (old, new)
}

/// Words that are a dot or a space apart join up, so that a version reads as one change.
fn ranges<'a>(words: impl IntoIterator<Item = &'a Word<'a>>) -> Ranges {
    let mut ranges = Ranges::new();
    for word in words {
        let end = word.start + word.text.len();
        match ranges.last_mut() {
            Some(last) if last.end + 1 >= word.start => last.end = end,
            _ => ranges.push(word.start..end),
        }
    }
    ranges
}
