//! The filter that `/` types in the list.

use crate::view::Filter;

#[derive(Clone, Default)]
pub struct TypedFilter {
    text: String,
    /// The last text that made sense, so that the list holds still in the middle of a word.
    pub in_force: Filter,
    /// What is wrong with the text.
    pub problem: Option<String>,
}

impl TypedFilter {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn set(&mut self, text: &str) {
        self.text = text.into();
        self.problem = None;
        match text.parse() {
            Ok(filter) => self.in_force = filter,
            Err(problem) => self.problem = Some(problem),
        }
    }

    pub fn clear(&mut self) {
        self.set("");
    }
}
