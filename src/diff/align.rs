//! Lays two documents side by side, node against node, so that a field always faces itself.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::emphasis::emphasise;
use super::pairing::{self, pick};
use crate::json::{FieldPath, Step, same};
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
pub struct Row {
    pub left: Option<Cell>,
    pub right: Option<Cell>,
    pub path: Arc<FieldPath>,
    pub differs: bool,
}

pub fn documents(before: Option<&Value>, after: Option<&Value>) -> Vec<Row> {
    let [(left_lines, left), (right_lines, right)] =
        [before, after].map(|side| side.map(Layout::of).map(|layout| (layout.lines, layout.root)).unzip());
    let mut aligner =
        Aligner { left: left_lines.unwrap_or_default(), right: right_lines.unwrap_or_default(), rows: Vec::new() };
    aligner.nodes(&Arc::default(), left.as_ref(), right.as_ref());
    aligner.rows
}

pub fn texts(before: &str, after: &str) -> Vec<Row> {
    let lines = |text: &str| text.lines().map(str::to_owned).collect::<Vec<_>>();
    let mut aligner = Aligner { left: lines(before), right: lines(after), rows: Vec::new() };
    aligner.lines(&Arc::default(), 0..aligner.left.len(), 0..aligner.right.len(), false);
    aligner.rows
}

struct Aligner {
    left: Vec<String>,
    right: Vec<String>,
    rows: Vec<Row>,
}

impl Aligner {
    fn nodes(&mut self, path: &Arc<FieldPath>, left: Option<&Node>, right: Option<&Node>) {
        let own = |node: Option<&Node>| node.map(|node| node.own.clone()).unwrap_or_default();
        let values = left.zip(right).map(|(left, right)| (left.value, right.value));
        let is_leaf = left.is_some_and(|node| node.children.is_empty());
        // A dash moves to another line when an item's first key changes, which is no change to the field that had it.
        self.lines(path, own(left), own(right), is_leaf && values.is_some_and(|(left, right)| same(left, right)));
        let (old, new) = (left.map_or(&[][..], |node| &node.children), right.map_or(&[][..], |node| &node.children));
        let pairs = match (left.map(|node| node.value), right.map(|node| node.value)) {
            (Some(Value::Array(before)), Some(Value::Array(after))) => pairing::list_items(before, after),
            (Some(Value::Object(_)), Some(Value::Object(_))) => {
                let keys = |nodes: &[Node]| nodes.iter().map(|node| Step::Key(node.key.into())).collect::<Vec<_>>();
                let (old, new) = (keys(old), keys(new));
                let step = |pair| Some(pick(pair, &old, &new)).and_then(|(left, right)| left.or(right).cloned());
                pairing::by_key(&old, &new).into_iter().filter_map(|pair| Some((step(pair)?, pair))).collect()
            }
            _ => {
                let removed = steps(left).into_iter().enumerate().map(|(index, step)| (step, (Some(index), None)));
                removed
                    .chain(steps(right).into_iter().enumerate().map(|(index, step)| (step, (None, Some(index)))))
                    .collect()
            }
        };
        for (step, pair) in pairs {
            let (left, right) = pick(pair, old, new);
            self.nodes(&Arc::new(path.join(step)), left, right);
        }
    }

    fn lines(&mut self, path: &Arc<FieldPath>, left: Range<usize>, right: Range<usize>, are_equal: bool) {
        let (old, new) =
            (self.left.get(left.clone()).unwrap_or_default(), self.right.get(right.clone()).unwrap_or_default());
        let pairs = if old.len() == new.len() && (old.len() == 1 || old == new) {
            (0..old.len()).map(|index| (Some(index), Some(index))).collect()
        } else {
            pairing::in_order(old, new)
        };
        for pair in pairs {
            let (before, after) = pick(pair, old, new);
            let cell = |start: usize, index: Option<usize>, text: Option<&String>| {
                Some(Cell { number: start + index? + 1, text: visible(text?).into_owned(), emphasis: Vec::new() })
            };
            let mut row = Row {
                left: cell(left.start, pair.0, before),
                right: cell(right.start, pair.1, after),
                path: path.clone(),
                differs: before != after && !are_equal,
            };
            if let (Some(left), Some(right), true) = (&mut row.left, &mut row.right, row.differs) {
                (left.emphasis, right.emphasis) = emphasise(&left.text, &right.text);
            }
            self.rows.push(row);
        }
    }
}

/// The step to each child of a node that has nothing to face.
fn steps(node: Option<&Node>) -> Vec<Step> {
    match node.map(|node| (node.value, &node.children)) {
        Some((Value::Array(items), _)) => pairing::list_items(&[], items).into_iter().map(|(step, _)| step).collect(),
        Some((_, children)) => children.iter().map(|child| Step::Key(child.key.into())).collect(),
        None => Vec::new(),
    }
}
