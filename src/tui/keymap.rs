//! The keys of each command, and the help page that is made from them.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::command::KeyCommand::{self, Action, Dialog, Editor, Global, List, Move, Pane, Release, Show};
use super::command::{
    ActionKey, DialogKey, EditorKey, GlobalKey, KeyGroup, ListKey, MoveKey, PaneKey, ReleaseKey, ShowKey,
};
use super::tab::{Pending, Tab, TabView};
use crate::config::Config;
use crate::text::{Line, Tone};
use crate::view::Page;

/// Each command with its default keys, its word in the footer, and its sentence in the help.
/// The keys are those of k9s wherever that is possible.
#[rustfmt::skip]
const DEFAULTS: &[(KeyCommand, &str, &str, &str)] = &[
    (Move(MoveKey::Down), "j down", "", "Down"),
    (Move(MoveKey::Up), "k up", "", "Up"),
    (Move(MoveKey::PageDown), "pgdn ctrl-f ctrl-d", "scroll", "Down a page"),
    (Move(MoveKey::PageUp), "pgup ctrl-b ctrl-u", "", "Up a page"),
    (Move(MoveKey::Top), "g home", "", "To the top"),
    (Move(MoveKey::Bottom), "G end", "", "To the bottom"),
    (Move(MoveKey::Left), "left h", "revisions", "To the revisions, or scroll left; in a rollback, an older revision"),
    (Move(MoveKey::Right), "right", "", "To the pane, or scroll right; in a rollback, a newer revision"),
    (Move(MoveKey::Open), "enter", "open", "Open the selected release, object or link, or show hidden lines"),
    (Move(MoveKey::Back), "esc", "back", "Clear the search, or go back"),

    (Global(GlobalKey::Search), "/", "search", "Filter the list by name, state, workload or image; search a page"),
    (Global(GlobalKey::Prompt), ":", "", "Command line; Tab completes"),
    (Global(GlobalKey::Help), "?", "help", "Help"),
    (Global(GlobalKey::Explain), "I", "explain", "What the selected findings mean, and what their fixes do"),
    (Global(GlobalKey::Quit), "q", "quit", "Quit"),
    (Global(GlobalKey::Reveal), "x", "reveal", "Show or mask secrets"),
    (Global(GlobalKey::Copy), "c", "copy", "Copy this pane"),
    (Global(GlobalKey::Save), "S", "save", "Save this pane to a file"),
    (Global(GlobalKey::Reload), "r", "reload", "Reload this release and this page"),
    (Global(GlobalKey::Timeline), "T", "timeline", "What changed in the last hour"),
    (Global(GlobalKey::ShiftReport), "A", "report", "A report on all releases in the list, to hand over a shift"),
    (Global(GlobalKey::Journal), "J", "journal", "The journal of actions, and undoing a cleanup"),
    (Global(GlobalKey::BlindSpots), "B", "blind spots", "What could not be read"),

    (List(ListKey::AllNamespaces), "0", "all namespaces", "All namespaces"),
    (List(ListKey::Attention), "!", "problems", "Only what needs attention"),
    (List(ListKey::Mark), "space", "mark", "Mark, to act on several at once"),
    (List(ListKey::Sort), "o", "sort", "Sort by the next column"),
    (List(ListKey::LiveChecks), "L", "check live", "Check the live objects of every release"),
    (List(ListKey::Unfold), "z", "releases", "Show or hide the releases of every incident"),
    (List(ListKey::Matrix), "M", "matrix", "Every release with its version and state in each cluster"),

    (Show(ShowKey::Diff), "d", "diff", "The diff that explains its state"),
    (Show(ShowKey::Logs), "l", "logs", "Follow the log of its failing pod, or else of another; press again to choose"),
    (Show(ShowKey::Yaml), "y", "YAML", "Its YAML, or the selected object's"),
    (Show(ShowKey::Events), "E", "events", "Its events, or the selected object's"),
    (Show(ShowKey::Values), "v", "values", "All its values"),
    (Show(ShowKey::Manifest), "m", "manifest", "Its whole manifest"),
    (Show(ShowKey::Notes), "i", "notes", "Its chart's notes"),
    (Show(ShowKey::Trace), "t", "trace", "Every stage from Git to its pods, and where a change stopped"),
    (Show(ShowKey::Watch), "w", "watch", "Watch a loop: its revisions, their triggers and the newest diff"),
    (Show(ShowKey::Report), "H", "report", "A report on this release"),
    (Show(ShowKey::Root), "p", "root cause", "Go to the release that causes its problem"),
    (Show(ShowKey::Compare), "=", "compare", "Compare it with the same release elsewhere, or compare two marked ones"),

    (Action(ActionKey::Fix), "f", "fix", "The finding's fix"),
    (Action(ActionKey::Reconcile), "R", "reconcile", "Reconcile"),
    (Action(ActionKey::Suspend), "s", "suspend", "Suspend or resume"),
    (Action(ActionKey::RollBack), "b", "roll back", "Roll back"),
    (Action(ActionKey::CleanUp), "D", "clean up", "Clean up a duplicate or an orphan"),
    (Action(ActionKey::Edit), "e", "edit", "Edit spec.values"),
    (Action(ActionKey::Restart), "P", "restart", "Restart the pods of the selected workload, or of all its workloads"),
    (Action(ActionKey::Kustomization), "K", "Git", "Reconcile from Git, or suspend or resume its Kustomization"),

    (tab(Tab::Overview), "1", "", "Overview: findings, conditions and where it comes from"),
    (tab(Tab::Objects), "2", "", "Objects: a tree, with the status of each"),
    (tab(Tab::Values), "3", "", "Values: the diff of two revisions"),
    (tab(Tab::Manifest), "4", "", "Manifest: the diff of two revisions"),
    (tab(Tab::Pending), "5", "", "Pending: Git, desired, next and live, from the first that differs"),
    (tab(Tab::Events), "6", "", "Events"),
    (KeyCommand::Tab(TabView::Chart), "C", "chart", "Manifest: the diff of the chart's files, or of the objects again"),
    (pending(Pending::Git), "", "", "Pending: the HelmRelease against Git"),
    (pending(Pending::Desired), "", "", "Pending: the desired values against the deployed ones"),
    (pending(Pending::Next), "", "", "Pending: what Flux would deploy next"),
    (pending(Pending::Live), "", "", "Pending: the live objects against the deployed ones"),
    (Release(ReleaseKey::NextTab), "tab", "next tab", "Next tab"),
    (Release(ReleaseKey::PreviousTab), "backtab", "", "Previous tab"),
    (Release(ReleaseKey::Pin), "space", "pin base", "Compare other revisions with this one; press again to stop"),
    (Release(ReleaseKey::Older), "]", "", "Older revision, or the next comparison"),
    (Release(ReleaseKey::Newer), "[", "", "Newer revision, or the comparison before"),
    (Release(ReleaseKey::Zoom), "z", "zoom", "Hide or show the revisions"),

    (Pane(PaneKey::Next), "n", "next", "Next match, change or link"),
    (Pane(PaneKey::Previous), "N", "", "Previous match, change or link"),
    (Pane(PaneKey::Objects), "o", "objects", "List the changed objects, or in the Overview all objects"),
    (Pane(PaneKey::Merged), "a", "with defaults", "Include or leave out the chart's default values"),
    (Pane(PaneKey::Wrap), "W", "wrap", "Wrap long lines, or scroll them"),
    (Pane(PaneKey::Layout), "u", "unified", "Side by side, or in one column"),

    (KeyCommand::ShowAll, "+", "show all", "Show long messages and every step of a plan in full, or cut them again"),
    (KeyCommand::PreviousLog, "p", "previous", "The log of the container before the last restart, or the current one again"),

    (Dialog(DialogKey::Confirm), "y", "apply", "Apply it; for a cleanup, type the name and press Enter instead"),
    (Dialog(DialogKey::NextOption), "tab", "next option", "Next option"),
    (Dialog(DialogKey::Toggle), "space", "toggle", "Turn the option on or off"),
    (Dialog(DialogKey::Reason), "m", "reason", "Give a reason for a suspend, which others see on the release"),
    (Dialog(DialogKey::Stop), "X", "stop", "Stop a running action"),
    (Dialog(DialogKey::Undo), "u", "undo", "Undo the deletion that just ran"),

    (Editor(EditorKey::Apply), "ctrl-s", "review", "See the plan for these values"),
    (Editor(EditorKey::ChartDefaults), "ctrl-g", "defaults", "Show the chart's defaults, or the manifest again"),
    (Editor(EditorKey::SwitchSide), "ctrl-t", "scroll", "Scroll the manifest or the defaults, or go back to typing"),
    (Editor(EditorKey::CopyPatch), "ctrl-o", "copy patch", "Copy the edit as a patch for Git"),
];

const fn tab(tab: Tab) -> KeyCommand {
    KeyCommand::Tab(TabView::Tab(tab))
}

const fn pending(comparison: Pending) -> KeyCommand {
    KeyCommand::Tab(TabView::Pending(comparison))
}

pub const NAMED_KEYS: [(KeyCode, &str); 15] = [
    (KeyCode::Char(' '), "space"),
    (KeyCode::Enter, "enter"),
    (KeyCode::Esc, "esc"),
    (KeyCode::Tab, "tab"),
    (KeyCode::BackTab, "backtab"),
    (KeyCode::Up, "up"),
    (KeyCode::Down, "down"),
    (KeyCode::Left, "left"),
    (KeyCode::Right, "right"),
    (KeyCode::PageUp, "pgup"),
    (KeyCode::PageDown, "pgdn"),
    (KeyCode::Home, "home"),
    (KeyCode::End, "end"),
    (KeyCode::Backspace, "backspace"),
    (KeyCode::Delete, "delete"),
];

#[derive(Clone)]
pub struct Binding {
    pub command: KeyCommand,
    pub keys: Vec<String>,
    pub hint: &'static str,
    pub help: &'static str,
}

#[derive(Clone)]
pub struct Keymap(Vec<Binding>);

impl Keymap {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let mut keymap = Self::of_defaults();
        for (name, keys) in &config.keys {
            keymap.rebind(name, keys).map_err(|mistake| config.mistake(name, &mistake))?;
        }
        keymap.settle_conflicts(config)?;
        Ok(keymap)
    }

    fn of_defaults() -> Self {
        let mut bindings = Vec::new();
        for &(command, keys, hint, help) in DEFAULTS {
            bindings.push(Binding { command, keys: keys.split_whitespace().map(str::to_owned).collect(), hint, help });
        }
        Self(bindings)
    }

    fn rebind(&mut self, name: &str, keys: &[String]) -> Result<(), String> {
        let Some(binding) = self.0.iter_mut().find(|binding| binding.command.to_string() == name) else {
            let names: Vec<String> = self.0.iter().map(|binding| binding.command.to_string()).collect();
            return Err(format!("keys: unknown command `{name}`, expected one of {}", names.join(", ")));
        };
        if let Some(key) = keys.iter().find(|key| !is_key(key)) {
            let forms = "one character, ctrl-<letter> (not c or z), f1 to f12";
            let named = NAMED_KEYS.map(|(_, name)| name).join(", ");
            return Err(format!("keys: `{key}` is not a key; use {forms}, or one of {named}"));
        }
        binding.keys = keys.to_vec();
        Ok(())
    }

    /// A key that the user has bound beats a default on the same screen. Any other conflict is a mistake.
    fn settle_conflicts(&mut self, config: &Config) -> anyhow::Result<()> {
        let is_chosen = |binding: &Binding| config.keys.contains_key(&binding.command.to_string());
        // Every other screen has only some of the groups of one of these.
        for groups in
            [KeyGroup::IN_LIST, KeyGroup::IN_RELEASE, KeyGroup::IN_LOG, KeyGroup::IN_DIALOG, KeyGroup::IN_EDITOR]
        {
            let chosen: Vec<String> =
                self.within(groups).filter(|it| is_chosen(it)).flat_map(|it| it.keys.clone()).collect();
            for default in self.0.iter_mut().filter(|it| groups.contains(&it.command.group()) && !is_chosen(it)) {
                default.keys.retain(|key| !chosen.contains(key));
            }
            for Binding { command, keys, .. } in
                self.within(groups).filter(|it| is_chosen(it) || !groups.contains(&KeyGroup::Log))
            {
                for key in keys {
                    if let Some(first) = self.find(groups, key).filter(|first| first != command) {
                        let mistake = format!(
                            "keys: `{key}` would mean both {first} and {command}; give one of them another key"
                        );
                        return Err(config.mistake(&first.to_string(), &mistake));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn within<'a>(&'a self, groups: &'a [KeyGroup]) -> impl Iterator<Item = &'a Binding> {
        groups.iter().flat_map(|group| self.0.iter().filter(move |binding| binding.command.group() == *group))
    }

    fn find(&self, groups: &[KeyGroup], key: &str) -> Option<KeyCommand> {
        let binding = self.within(groups).find(|binding| binding.keys.iter().any(|own| own == key))?;
        Some(binding.command)
    }

    /// What a key press means where these groups work.
    pub fn command(&self, groups: &[KeyGroup], event: KeyEvent) -> Option<KeyCommand> {
        self.find(groups, &key_name(event)?)
    }

    pub fn binding(&self, command: KeyCommand) -> Option<&Binding> {
        self.0.iter().find(|binding| binding.command == command)
    }

    pub fn help_page(&self, screen: &[KeyGroup], is_readonly: bool) -> Page {
        let mut groups = screen.to_vec();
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
            let works_here = |binding: &&Binding| {
                let is_own = |key: &String| self.find(screen, key).is_none_or(|found| found == binding.command);
                group == KeyGroup::Dialog || binding.keys.iter().any(is_own)
            };
            for binding in self.within(&[group]).filter(works_here) {
                let keys = Line::indent(2).and(Tone::Strong, binding.keys.join(" ")).padded(KEY_COLUMN);
                page.push(keys.hanging().and(Tone::Plain, binding.help));
            }
        }
        page
    }

    /// The default keys as Markdown, for the reference.
    #[cfg(test)]
    pub fn reference() -> String {
        let keymap = Self::of_defaults();
        let mut text = String::new();
        for group in <KeyGroup as strum::IntoEnumIterator>::iter() {
            text += &format!("\n### {}\n\n| Keys | What it does | Name |\n|---|---|---|\n", group.title());
            for Binding { command, keys, help, .. } in keymap.within(&[group]) {
                let keys = Vec::from_iter(keys.iter().map(|key| format!("`{key}`"))).join(" ");
                text += &format!("| {keys} | {help} | `{command}` |\n");
            }
        }
        text
    }

    /// The first key of a command, to name in a sentence.
    pub fn key(&self, command: KeyCommand) -> &str {
        self.binding(command).and_then(|binding| binding.keys.first()).map_or("(unbound)", String::as_str)
    }
}

/// The name that the settings file uses for a key press.
fn key_name(event: KeyEvent) -> Option<String> {
    if event.modifiers.contains(KeyModifiers::ALT) {
        return None;
    }
    if let Some((_, name)) = NAMED_KEYS.iter().find(|(code, _)| *code == event.code) {
        return Some((*name).to_owned());
    }
    match event.code {
        KeyCode::Char(letter) if event.modifiers.contains(KeyModifiers::CONTROL) => Some(format!("ctrl-{letter}")),
        KeyCode::Char(letter) => Some(letter.into()),
        KeyCode::F(number) => Some(format!("f{number}")),
        _ => None,
    }
}

fn is_key(name: &str) -> bool {
    if name.chars().count() == 1 {
        return name != " ";
    }
    if let Some(letter) = name.strip_prefix("ctrl-") {
        // Ctrl-C always quits, and Ctrl-Z always pauses.
        return matches!(letter.as_bytes(), [b'a' | b'b' | b'd'..=b'y']);
    }
    if let Some(number) = name.strip_prefix('f') {
        return matches!(number.parse::<u8>(), Ok(1..=12));
    }
    NAMED_KEYS.iter().any(|(_, named)| *named == name)
}

const KEY_COLUMN: usize = 22;

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(text: &str) -> anyhow::Result<Keymap> {
        Keymap::new(&Config::parse(std::path::Path::new("config.yaml"), text.into())?)
    }

    #[test]
    fn keys_that_other_tools_use_to_write_never_do() {
        for key in ["r", "ctrl-d"] {
            assert_eq!(keymap("").unwrap().find(&[KeyGroup::Action, KeyGroup::Dialog, KeyGroup::Editor], key), None);
        }
    }

    #[test]
    fn a_key_can_be_moved() {
        let keymap = keymap("keys: {roll-back: [ctrl-r, f5]}").unwrap();
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "f5"), Some(Action(ActionKey::RollBack)));
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "b"), None);
    }

    #[test]
    fn a_key_that_the_user_binds_beats_a_default_on_the_same_screen() {
        let keymap = keymap("keys: {edit: [E], up: [K], fix: [j], copy-patch: [ctrl-f]}").unwrap();
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "j"), Some(Action(ActionKey::Fix)));
        assert_eq!(keymap.key(Move(MoveKey::Down)), "down");
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "ctrl-f"), Some(Move(MoveKey::PageDown)));
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "E"), Some(Action(ActionKey::Edit)));
        assert_eq!(keymap.find(KeyGroup::IN_LIST, "K"), Some(Move(MoveKey::Up)));
    }

    #[test]
    fn a_mistake_names_its_line_and_the_way_out() {
        for (entry, expected) in
            [("rollback: [b]", "roll-back"), ("fix: [return]", "enter"), ("{fix: [j], down: [j]}", "both fix and down")]
        {
            let message = keymap(&format!("ascii: true\nkeys:\n  {entry}\n")).err().unwrap().to_string();
            assert!(message.contains(expected) && message.contains("line 3"), "{message}");
        }
    }

    #[test]
    fn a_default_key_means_one_thing_on_a_screen_except_in_a_log() {
        let keymap = keymap("").unwrap();
        assert_eq!(keymap.find(KeyGroup::IN_LOG, "p"), Some(KeyCommand::PreviousLog));
        assert_eq!(keymap.find(KeyGroup::IN_RELEASE_PAGE, "p"), Some(Show(ShowKey::Root)));
        let help = keymap.help_page(KeyGroup::IN_LOG, false);
        assert_eq!(help.lines.iter().filter(|line| line.text().starts_with("  p ")).count(), 1);
    }
}
