//! The help page, made from the keymap for the screen that it was opened on.

use super::command::KeyGroup;
use super::keymap::Keymap;
use crate::text::{Line, Tone};
use crate::view::Page;

const KEY_COLUMN: usize = 22;

pub fn page(keymap: &Keymap, groups: &[KeyGroup], is_readonly: bool) -> Page {
    let mut groups = groups.to_vec();
    if is_readonly {
        groups.retain(|group| *group != KeyGroup::Action);
    }
    // A plan has no help key of its own, so its keys are listed wherever one can be opened.
    if groups.contains(&KeyGroup::Action) {
        groups.push(KeyGroup::Dialog);
    }
    let mut page = Page::default();
    for group in groups {
        page.heading(group.title());
        for binding in keymap.within(&[group]) {
            let keys = Line::indent(2).and(Tone::Strong, binding.keys.join(" ")).padded(KEY_COLUMN);
            page.push(keys.hanging().and(Tone::Plain, binding.help));
        }
    }
    page
}
