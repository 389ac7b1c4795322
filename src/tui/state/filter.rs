//! The filter that `/` types in the list.

use crate::session::Row;

/// A row has to match every word. Case does not matter.
pub fn matches_filter(row: &Row, filter: &str) -> bool {
    filter.split_whitespace().all(|word| matches_word(row, &word.to_lowercase()))
}

fn matches_word(row: &Row, word: &str) -> bool {
    if let Some(unwanted) = word.strip_prefix('!') {
        return unwanted.is_empty() || !matches_word(row, unwanted);
    }
    let state = format!("{:?}", row.state).to_lowercase();
    // The start of the name is enough, so that the list does not go empty while it is being typed.
    if let Some(wanted) = word.strip_prefix("state:") {
        return state.starts_with(wanted);
    }
    let text = format!("{} {} {} {state}", row.id, row.helm_name(), row.chart.name);
    text.to_lowercase().contains(word) || row.runs(word)
}
