//! A release's objects as a tree, each with its status in its own words.

use super::glyphs::object_glyph;
use super::page::{Link, Page};
use crate::diagnose::{JudgedObject, Relation};
use crate::k8s::ObjectStatus;
use crate::session::Row;
use crate::text::{Line, Tone, one_line};

/// A longer name pushes its own detail to the right, and not everybody's.
const WIDEST_NAME: usize = 36;

pub fn objects_page(row: &Row) -> Page {
    let mut page = Page::default();
    if row.objects.is_empty() {
        let why =
            if row.is_remote() { "Its objects are in a remote cluster." } else { "No object of it has been found." };
        page.push(Line::of(Tone::Dim, why));
    }
    push_objects(&mut page, row, &Vec::from_iter(&row.objects), 0, |_| None);
    page
}

/// `remark` can add to what an object says.
pub(super) fn push_objects(
    page: &mut Page,
    row: &Row,
    objects: &[&JudgedObject],
    indent: usize,
    remark: impl Fn(&JudgedObject) -> Option<&'static str>,
) {
    let name = |(object, branch): (&&JudgedObject, String)| {
        let (glyph, tone) = object_glyph(object.status);
        Line::indent(indent)
            .and(Tone::Dim, branch)
            .and(tone, format!("{glyph} "))
            .and(Tone::Plain, object.id.to_string())
    };
    let names: Vec<Line> = objects.iter().zip(branches(objects)).map(name).collect();
    let width = names.iter().map(Line::width).filter(|width| *width <= WIDEST_NAME).max().unwrap_or(WIDEST_NAME);
    for (object, name) in objects.iter().zip(names) {
        let tone = if object.status == ObjectStatus::Broken { Tone::Plain } else { Tone::Dim };
        let line = name.padded(width).and(Tone::Plain, "  ").hanging().and(tone, describe(object));
        let remark = remark(object).map(|remark| format!("  {remark}")).unwrap_or_default();
        page.push_linked(line.and(Tone::Warn, remark), Some(Link::Object(row.id.clone(), object.id.clone())));
    }
}

fn describe(object: &JudgedObject) -> String {
    let node = object.node.as_ref().map(|node| format!(", on {node}")).unwrap_or_default();
    let relation = match object.relation {
        Relation::Listed | Relation::Owned | Relation::Needed => "",
        Relation::Writer if object.parent.is_none() => "; it writes a Secret with the release's values",
        Relation::Writer => "; it writes a Secret for the object above",
        Relation::Beside => "; applied beside the HelmRelease",
    };
    format!("{}{node}{relation}", one_line(&object.detail))
}

/// The lines that join each object to its parent.
fn branches(objects: &[&JudgedObject]) -> Vec<String> {
    // For each depth, whether an object further down continues it.
    let mut continues: Vec<bool> = Vec::new();
    let mut branches = Vec::new();
    for object in objects.iter().rev() {
        continues.resize(object.depth + 1, false);
        let piece = |(depth, goes_on): (usize, &bool)| match (depth == object.depth, goes_on) {
            _ if depth == 0 => {
                if object.depth == 0 {
                    ""
                } else {
                    "  "
                }
            }
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        branches.push(continues.iter().enumerate().map(piece).collect());
        continues.pop();
        continues.push(true);
    }
    branches.reverse();
    branches
}
