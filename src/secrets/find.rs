//! Finds every secret in a text that can be recognised without having been seen before.

use std::ops::Range;

use super::{Rules, embedded, patterns};

/// The secret parts of a text. They may overlap, and are in no order.
pub fn find(text: &str, rules: &Rules) -> Vec<Range<usize>> {
    let mut found = patterns::find_flat(text, rules);
    found.extend(embedded::find(text, rules));
    found
}
