//! Lays two documents side by side, node against node, so that a field always faces itself.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::emphasis::emphasise;
use crate::diff::Content;
use crate::diff::pairing::{self, Pair, pick};
use crate::json::{FieldPath, Segment, is_empty, same};
use crate::text::visible;
use crate::yaml::{Layout, Node};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Counted within its own document, from 1. A list item that moved keeps its numbers.
    pub number: usize,
    pub text: String,
    /// The bytes of `text` that differ from the facing cell.
    pub emphasis: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub struct DiffRow {
    pub left: Option<Cell>,
    pub right: Option<Cell>,
    pub path: Arc<FieldPath>,
    pub differs: bool,
}

pub fn rows(content: &Content) -> Vec<DiffRow> {
    match content {
        Content::Object { before, after } => documents(before.as_deref(), after.as_deref()),
        Content::Values { before, after } => documents(unless_empty(before), unless_empty(after)),
        Content::File { .. } | Content::Unparsed { .. } => {
            let (before, after) = content.texts().unwrap_or_default();
            texts(&before.unwrap_or_default(), &after.unwrap_or_default())
        }
    }
}

/// Empty values show as nothing, and not as `{}`.
fn unless_empty(values: &Value) -> Option<&Value> {
    if is_empty(values) { None } else { Some(values) }
}

fn documents(before: Option<&Value>, after: Option<&Value>) -> Vec<DiffRow> {
    let mut aligner = Aligner { left: Vec::new(), right: Vec::new(), rows: Vec::new() };
    let mut left = None;
    let mut right = None;
    if let Some(layout) = before.map(Layout::of) {
        aligner.left = layout.lines;
        left = Some(layout.root);
    }
    if let Some(layout) = after.map(Layout::of) {
        aligner.right = layout.lines;
        right = Some(layout.root);
    }
    aligner.add_nodes(&Arc::default(), left.as_ref(), right.as_ref());
    aligner.rows
}

fn texts(before: &str, after: &str) -> Vec<DiffRow> {
    let lines = |text: &str| text.lines().map(str::to_owned).collect::<Vec<_>>();
    let mut aligner = Aligner { left: lines(before), right: lines(after), rows: Vec::new() };
    aligner.add_lines(&Arc::default(), 0..aligner.left.len(), 0..aligner.right.len(), false);
    aligner.rows
}

struct Aligner {
    left: Vec<String>,
    right: Vec<String>,
    rows: Vec<DiffRow>,
}

impl Aligner {
    fn add_nodes(&mut self, path: &Arc<FieldPath>, left: Option<&Node>, right: Option<&Node>) {
        let own_lines = |node: Option<&Node>| node.map(|node| node.own.clone()).unwrap_or_default();
        // A dash moves to another line when an item's first key changes, which is no change to the field that had it.
        let are_equal =
            left.zip(right).is_some_and(|(left, right)| left.children.is_empty() && same(left.value, right.value));
        self.add_lines(path, own_lines(left), own_lines(right), are_equal);
        for (step, pair) in paired_children(left, right) {
            let (left, right) = pick(pair, children(left), children(right));
            self.add_nodes(&Arc::new(path.join(step)), left, right);
        }
    }

    fn add_lines(&mut self, path: &Arc<FieldPath>, left: Range<usize>, right: Range<usize>, are_equal: bool) {
        let old = self.left.get(left.clone()).unwrap_or_default();
        let new = self.right.get(right.clone()).unwrap_or_default();
        let pairs = if old.len() == new.len() && (old.len() == 1 || old == new) {
            (0..old.len()).map(|index| (Some(index), Some(index))).collect()
        } else {
            pairing::in_order(old, new)
        };
        for (old_index, new_index) in pairs {
            let (before, after) = pick((old_index, new_index), old, new);
            let mut row = DiffRow {
                left: cell(left.start, old_index, before),
                right: cell(right.start, new_index, after),
                path: path.clone(),
                differs: before != after && !are_equal,
            };
            if row.differs
                && let (Some(left), Some(right)) = (&mut row.left, &mut row.right)
            {
                (left.emphasis, right.emphasis) = emphasise(&left.text, &right.text);
            }
            self.rows.push(row);
        }
    }
}

fn cell(first_line: usize, index: Option<usize>, text: Option<&String>) -> Option<Cell> {
    Some(Cell { number: first_line + index? + 1, text: visible(text?).into_owned(), emphasis: Vec::new() })
}

fn children<'a, 'v>(node: Option<&'a Node<'v>>) -> &'a [Node<'v>] {
    node.map_or(&[], |node| &node.children)
}

fn paired_children(left: Option<&Node>, right: Option<&Node>) -> Vec<(Segment, Pair)> {
    match (left.map(|node| node.value), right.map(|node| node.value)) {
        (Some(Value::Array(before)), Some(Value::Array(after))) => pairing::list_items(before, after),
        (Some(Value::Object(_)), Some(Value::Object(_))) => {
            let old = steps(left);
            let new = steps(right);
            let with_step = |pair: Pair| {
                let (old_step, new_step) = pick(pair, &old, &new);
                Some((old_step.or(new_step)?.clone(), pair))
            };
            pairing::by_key(&old, &new).into_iter().filter_map(with_step).collect()
        }
        _ => {
            let removed = steps(left).into_iter().enumerate().map(|(index, step)| (step, (Some(index), None)));
            let added = steps(right).into_iter().enumerate().map(|(index, step)| (step, (None, Some(index))));
            removed.chain(added).collect()
        }
    }
}

/// The step to each child of a node.
fn steps(node: Option<&Node>) -> Vec<Segment> {
    match node.map(|node| node.value) {
        Some(Value::Array(items)) => pairing::list_items(&[], items).into_iter().map(|(step, _)| step).collect(),
        _ => children(node).iter().map(|child| Segment::Key(child.key.into())).collect(),
    }
}
