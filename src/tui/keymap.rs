//! The one table of keys. Dispatch, help, the footer's hints and the manual all come from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use serde::Serialize;

use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Down,
    Up,
    PageDown,
    PageUp,
    Top,
    Bottom,
    Left,
    Right,
    Open,
    Back,
    Search,
    Prompt,
    Help,
    Quit,
    Reveal,
    Copy,
    Save,
    Reload,
    Timeline,
    Journal,
    BlindSpots,
    AllNamespaces,
    Attention,
    Mark,
    Sort,
    LiveChecks,
    Unfold,
    Diff,
    Logs,
    Yaml,
    Values,
    Manifest,
    Notes,
    Watch,
    Report,
    Root,
    Reconcile,
    Suspend,
    RollBack,
    CleanUp,
    Fix,
    Edit,
    TabOverview,
    TabValues,
    TabManifest,
    TabDesired,
    TabLive,
    TabChart,
    TabEvents,
    NextTab,
    PreviousTab,
    Pin,
    Older,
    Newer,
    Zoom,
    Next,
    Previous,
    Objects,
    Merged,
    Wrap,
    Layout,
    Confirm,
    NextOption,
    Toggle,
    Stop,
    Undo,
    Apply,
}

impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Moving,
    Anywhere,
    List,
    /// Wherever one release is selected or open.
    Subject,
    /// The same, unless the dashboard is read-only.
    Action,
    Release,
    Pane,
    Dialog,
    Editor,
}

impl Scope {
    pub const LIST: &[Scope] = &[Scope::Action, Scope::List, Scope::Subject, Scope::Moving, Scope::Anywhere];
    pub const RELEASE: &[Scope] =
        &[Scope::Action, Scope::Release, Scope::Pane, Scope::Subject, Scope::Moving, Scope::Anywhere];
    pub const RELEASE_PAGE: &[Scope] = &[Scope::Action, Scope::Pane, Scope::Subject, Scope::Moving, Scope::Anywhere];
    pub const PAGE: &[Scope] = &[Scope::Pane, Scope::Moving, Scope::Anywhere];
    pub const DIALOG: &[Scope] = &[Scope::Dialog, Scope::Moving];

    pub fn title(self) -> &'static str {
        match self {
            Scope::Moving => "Moving",
            Scope::Anywhere => "Anywhere",
            Scope::List => "The list",
            Scope::Subject => "The selected release",
            Scope::Action => "Actions (each shows a plan first)",
            Scope::Release => "An open release",
            Scope::Pane => "Diffs and pages",
            Scope::Dialog => "A plan",
            Scope::Editor => "The values editor",
        }
    }
}

/// Default keys, the word for the footer, and the sentence for help.
type Entry = (Command, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const TABLE: [(Scope, &[Entry]); 9] = [
    (Scope::Moving, &[
        (Command::Down, "j down", "", "Down"),
        (Command::Up, "k up", "", "Up"),
        (Command::PageDown, "pgdn ctrl-f ctrl-d", "scroll", "Down a page"),
        (Command::PageUp, "pgup ctrl-b ctrl-u", "", "Up a page"),
        (Command::Top, "g home", "", "To the top"),
        (Command::Bottom, "G end", "", "To the bottom"),
        (Command::Left, "left h", "revisions", "To the revisions, or scroll left; in a rollback plan, an older target"),
        (Command::Right, "right", "", "To the diff, or scroll right; in a rollback plan, a newer target"),
        (Command::Open, "enter", "open", "Open the release, the fold or the link"),
        (Command::Back, "esc", "back", "Clear the search, or go back"),
    ]),
    (Scope::Anywhere, &[
        (Command::Search, "/", "search", "Filter the list by name, state, workload or image; search a page"),
        (Command::Prompt, ":", "", "Command line: ns, ctx, sort, timeline, journal, q"),
        (Command::Help, "?", "help", "Help"),
        (Command::Quit, "q", "quit", "Quit"),
        (Command::Reveal, "x", "reveal", "Show or mask secrets"),
        (Command::Copy, "c", "copy", "Copy this pane"),
        (Command::Save, "S", "save", "Save this pane to a file"),
        (Command::Reload, "r", "reload", "Read this release and page again"),
        (Command::Timeline, "T", "timeline", "What changed in the last hour"),
        (Command::Journal, "J", "journal", "The journal of actions, and undoing a cleanup"),
        (Command::BlindSpots, "B", "blind spots", "What could not be read"),
    ]),
    (Scope::List, &[
        (Command::AllNamespaces, "0", "all namespaces", "All namespaces"),
        (Command::Attention, "!", "problems", "Only what needs attention"),
        (Command::Mark, "space", "mark", "Mark, to act on several at once"),
        (Command::Sort, "o", "sort", "Sort by the next column"),
        (Command::LiveChecks, "L", "check live", "Check the live objects of every release"),
        (Command::Unfold, "z", "unfold", "Show or fold the releases of a large incident"),
    ]),
    (Scope::Subject, &[
        (Command::Diff, "d", "diff", "The diff that explains its state"),
        (Command::Logs, "l", "logs", "The log of a failed pod or hook, or the controller's; again to choose"),
        (Command::Yaml, "y", "YAML", "Its YAML"),
        (Command::Values, "v", "values", "Its values, whole"),
        (Command::Manifest, "m", "manifest", "Its manifest, whole"),
        (Command::Notes, "i", "notes", "Its chart's notes"),
        (Command::Watch, "w", "watch", "Watch its revisions come in"),
        (Command::Report, "H", "hand-over", "A Markdown hand-over"),
        (Command::Root, "p", "root cause", "Go to the release at the root of its problem"),
    ]),
    (Scope::Action, &[
        (Command::Fix, "f", "fix", "The finding's fix"),
        (Command::Reconcile, "R", "reconcile", "Reconcile"),
        (Command::Suspend, "s", "suspend", "Suspend or resume"),
        (Command::RollBack, "b", "roll back", "Roll back"),
        (Command::CleanUp, "D", "clean up", "Clean up a duplicate or an orphan"),
        (Command::Edit, "e", "edit", "Edit spec.values"),
    ]),
    (Scope::Release, &[
        (Command::TabOverview, "1", "", "Overview"),
        (Command::TabValues, "2", "", "Values diff"),
        (Command::TabManifest, "3", "", "Manifest diff"),
        (Command::TabDesired, "4", "", "Desired against deployed"),
        (Command::TabLive, "5", "", "Live against deployed"),
        (Command::TabChart, "6", "", "Chart diff"),
        (Command::TabEvents, "7", "", "Events"),
        (Command::NextTab, "tab", "next tab", "Next tab"),
        (Command::PreviousTab, "backtab", "", "Previous tab"),
        (Command::Pin, "space", "pin base", "Compare with this revision, or stop"),
        (Command::Older, "]", "", "Older revision"),
        (Command::Newer, "[", "", "Newer revision"),
        (Command::Zoom, "z", "zoom", "Hide or show the revisions"),
    ]),
    (Scope::Pane, &[
        (Command::Next, "n", "next", "Next match, or next change"),
        (Command::Previous, "N", "", "Previous match, or previous change"),
        (Command::Objects, "o", "objects", "List the changed objects"),
        (Command::Merged, "a", "with defaults", "Values as given, or merged over the chart's defaults"),
        (Command::Wrap, "W", "wrap", "Wrap long lines, or scroll them"),
        (Command::Layout, "u", "unified", "Side by side, or in one column"),
    ]),
    (Scope::Dialog, &[
        (Command::Confirm, "y", "apply", "Apply it; a cleanup needs the name typed and Enter instead"),
        (Command::NextOption, "tab", "next option", "Next option"),
        (Command::Toggle, "space", "toggle", "Turn the option on or off"),
        (Command::Stop, "X", "stop", "Stop a running action"),
        (Command::Undo, "u", "undo", "Undo the cleanup that just ran"),
    ]),
    (Scope::Editor, &[
        (Command::Apply, "ctrl-s", "review", "See the plan for these values"),
    ]),
];

const NAMED: [(KeyCode, &str); 15] = [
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
    pub scope: Scope,
    pub command: Command,
    pub keys: Vec<String>,
    pub hint: &'static str,
    pub help: &'static str,
}

#[derive(Clone)]
pub struct Keymap(pub Vec<Binding>);

impl Keymap {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let bindings = TABLE.iter().flat_map(|(scope, entries)| {
            entries.iter().map(|(command, keys, hint, help)| Binding {
                scope: *scope,
                command: *command,
                keys: keys.split(' ').map(str::to_owned).collect(),
                hint,
                help,
            })
        });
        let mut keymap = Self(bindings.collect());
        let commands = keymap.0.iter().map(|binding| binding.command.to_string()).collect::<Vec<_>>().join(", ");
        for (name, keys) in &config.keys {
            let binding = keymap.0.iter_mut().find(|binding| binding.command.to_string() == *name);
            binding
                .ok_or_else(|| {
                    config.mistake(name, &format!("keys: unknown command `{name}`, expected one of {commands}"))
                })?
                .keys
                .clone_from(keys);
            if let Some(key) = keys.iter().find(|key| !is_key(key)) {
                let named = NAMED.map(|(_, name)| name).join(", ");
                return Err(config.mistake(name, &format!("keys: `{key}` is not a key; use one character, ctrl-<letter> (not c or z), f1 to f12, or one of {named}")));
            }
        }
        match keymap.conflict() {
            None => Ok(keymap),
            Some((key, first, second)) => {
                let changed = [first, second]
                    .map(|command| command.to_string())
                    .into_iter()
                    .find(|name| config.keys.contains_key(name));
                Err(config.mistake(
                    &changed.unwrap_or_default(),
                    &format!("keys: `{key}` would mean both {first} and {second}; give one of them another key"),
                ))
            }
        }
    }

    fn conflict(&self) -> Option<(&str, Command, Command)> {
        [Scope::LIST, Scope::RELEASE, Scope::DIALOG].into_iter().find_map(|scopes| {
            let mut keys =
                self.within(scopes).flat_map(|binding| binding.keys.iter().map(|key| (key.as_str(), binding.command)));
            keys.find_map(|(key, command)| {
                Some((key, self.find(scopes, key).filter(|first| *first != command)?, command))
            })
        })
    }

    pub fn within<'a>(&'a self, scopes: &'a [Scope]) -> impl Iterator<Item = &'a Binding> {
        scopes.iter().flat_map(|scope| self.0.iter().filter(move |binding| binding.scope == *scope))
    }

    fn find(&self, scopes: &[Scope], key: &str) -> Option<Command> {
        self.within(scopes).find(|binding| binding.keys.iter().any(|own| own == key)).map(|binding| binding.command)
    }

    pub fn command(&self, scopes: &[Scope], event: KeyEvent) -> Option<Command> {
        let name = match (NAMED.iter().find(|(code, _)| *code == event.code), event.code) {
            _ if event.modifiers.contains(KeyModifiers::ALT) => return None,
            (Some((_, name)), _) => (*name).to_owned(),
            (None, KeyCode::Char(c)) if event.modifiers.contains(KeyModifiers::CONTROL) => format!("ctrl-{c}"),
            (None, KeyCode::Char(c)) => c.into(),
            (None, KeyCode::F(number)) => format!("f{number}"),
            _ => return None,
        };
        self.find(scopes, &name)
    }

    pub fn binding(&self, command: Command) -> Option<&Binding> {
        self.0.iter().find(|binding| binding.command == command)
    }

    /// The first key of a command, to name in a sentence.
    pub fn key(&self, command: Command) -> &str {
        self.binding(command).and_then(|binding| binding.keys.first()).map_or("(unbound)", String::as_str)
    }
}

fn is_key(name: &str) -> bool {
    name.chars().count() == 1 && name != " "
        || NAMED.iter().any(|(_, named)| *named == name)
        || name.strip_prefix("ctrl-").is_some_and(|letter| {
            letter.len() == 1 && letter.chars().all(|c| c.is_ascii_lowercase() && !"cz".contains(c))
        })
        || name
            .strip_prefix('f')
            .and_then(|number| number.parse::<u8>().ok())
            .is_some_and(|number| (1..=12).contains(&number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keymap(text: &str) -> anyhow::Result<Keymap> {
        Keymap::new(&Config::parse(std::path::Path::new("config.yaml"), text.into())?)
    }

    #[test]
    fn keys_that_other_tools_use_to_write_never_do() {
        for key in ["r", "ctrl-d"] {
            assert_eq!(keymap("").unwrap().find(&[Scope::Action, Scope::Dialog, Scope::Editor], key), None);
        }
    }

    #[test]
    fn a_key_can_be_moved() {
        let keymap = keymap("keys: {roll-back: [ctrl-r, f5]}").unwrap();
        assert_eq!((keymap.find(Scope::LIST, "f5"), keymap.find(Scope::LIST, "b")), (Some(Command::RollBack), None));
    }

    #[test]
    fn a_mistake_names_its_line_and_the_way_out() {
        for (entry, expected) in
            [("rollback: [b]", "roll-back"), ("fix: [return]", "enter"), ("fix: [j]", "both fix and down")]
        {
            let message = keymap(&format!("ascii: true\nkeys:\n  {entry}\n")).err().unwrap().to_string();
            assert!(message.contains(expected) && message.contains("line 3"), "{message}");
        }
    }

    #[test]
    fn the_manual_has_every_key() {
        let manual = include_str!("../../docs/keys.md");
        let rows: Vec<&str> = manual.lines().filter(|line| line.starts_with("| `") && line.ends_with("` |")).collect();
        let row = |binding: &Binding| {
            format!("| `{}` | {} | `{}` |", binding.keys.join("` `"), binding.help, binding.command)
        };
        assert_eq!(rows, keymap("").unwrap().0.iter().map(row).collect::<Vec<_>>());
    }
}
