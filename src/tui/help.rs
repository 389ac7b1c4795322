//! The help page, made from the keymap for the screen that it was opened on.

use super::keymap::{Keymap, Scope};
use crate::text::{Line, Tone};
use crate::view::Page;

pub fn page(keymap: &Keymap, scopes: &[Scope], is_readonly: bool) -> Page {
    let mut page = Page::default();
    let plans = scopes.contains(&Scope::Action).then_some(&Scope::Dialog);
    for scope in
        scopes.iter().chain(plans).filter(|scope| !is_readonly || !matches!(scope, Scope::Action | Scope::Dialog))
    {
        page.heading(scope.title());
        for binding in keymap.within(std::slice::from_ref(scope)) {
            page.push(
                Line::indent(2)
                    .and(Tone::Strong, binding.keys.join(" "))
                    .padded(22)
                    .hanging()
                    .and(Tone::Plain, binding.help),
            );
        }
    }
    page
}
