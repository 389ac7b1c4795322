//! The commands after a colon.

use std::collections::BTreeSet;

use crate::session::Selection;
use crate::text::{Line, Tone, parse_duration};
use crate::tui::keymap::Command;
use crate::tui::message::{Effect, Effects};
use crate::tui::state::{App, Choice, PageScreen, Sort, Source};
use crate::tui::want::Subject;

const COMMANDS: [&str; 7] = ["ns ", "ctx ", "sort ", "timeline ", "journal", "help", "quit"];

fn arguments(app: &App, command: &str) -> Vec<String> {
    match command {
        "ns" => {
            let namespaces: BTreeSet<&str> = app.releases.rows.iter().map(|row| row.id.namespace()).collect();
            ["all"].into_iter().chain(namespaces).map(str::to_owned).collect()
        }
        "ctx" => app.contexts.clone(),
        "sort" => Sort::ALL.map(Sort::name).into(),
        "timeline" => ["15m", "1h", "6h", "1d", "7d"].map(str::to_owned).into(),
        _ => Vec::new(),
    }
}

/// Every whole command line that starts this way.
pub fn completions(app: &App, typed: &str) -> Vec<String> {
    let lines = match typed.split_once(' ') {
        Some((command, _)) => arguments(app, command).iter().map(|argument| format!("{command} {argument}")).collect(),
        None => Vec::from(COMMANDS.map(str::to_owned)),
    };
    lines.into_iter().filter(|line| line.starts_with(typed)).collect()
}

impl App {
    pub(super) fn command_line(&mut self, text: &str, effects: &mut Effects) {
        let (command, argument) =
            text.trim().split_once(' ').map_or((text.trim(), ""), |(command, argument)| (command, argument.trim()));
        let command = match command {
            "namespace" | "namespaces" => "ns",
            "context" | "contexts" => "ctx",
            other => other,
        };
        match (command, argument) {
            ("", _) => {}
            ("q" | "q!" | "quit", _) => self.quit(command == "q!", effects),
            ("help", _) => self.run(Command::Help, effects),
            ("journal", _) => self.open(PageScreen::loading("Journal", Subject::Journal)),
            ("timeline", window) => match parse_duration(if window.is_empty() { "1h" } else { window }) {
                Ok(window) => {
                    let title =
                        format!("Timeline · the last {}", crate::text::span(window.try_into().unwrap_or_default()));
                    self.open(PageScreen::loading(title, Subject::Timeline(self.selection.clone(), window)));
                }
                Err(error) => self.say(Tone::Bad, error),
            },
            ("ctx", _) if self.source != Source::Cluster => {
                self.say(Tone::Warn, "there are no other contexts here; start hrtop on a cluster")
            }
            ("ns" | "ctx" | "sort", "") => {
                let choice =
                    |argument: String| (Line::plain(&argument), Choice::Command(format!("{command} {argument}")));
                self.pick(
                    "Choose",
                    arguments(self, command).into_iter().map(choice).collect(),
                    "there is nothing to choose from",
                );
            }
            ("ns", names) => self.show_namespaces(names, effects),
            ("ctx", name) => {
                self.connect(name.into(), Selection { namespaces: Vec::new(), ..self.selection.clone() }, effects)
            }
            ("sort", column) => match Sort::ALL.into_iter().find(|sort| sort.name() == column) {
                Some(sort) => self.list.sort = sort,
                None => self.say(Tone::Bad, format!("sort by one of {}", arguments(self, "sort").join(", "))),
            },
            _ => self.say(Tone::Bad, format!("no command {command}; there are {}", COMMANDS.map(str::trim).join(", "))),
        }
        self.list.refresh(&self.releases, &self.selection);
    }

    fn show_namespaces(&mut self, names: &str, effects: &mut Effects) {
        let namespaces: Vec<String> =
            names.split([',', ' ']).filter(|name| !matches!(*name, "" | "all")).map(str::to_owned).collect();
        let needs_watches = namespaces.iter().any(|namespace| !self.releases.cluster.is_watching(namespace));
        self.selection.namespaces = namespaces;
        self.screens.clear();
        self.reveal = self.always_reveals;
        if needs_watches {
            self.connect(self.cluster.name().into(), self.selection.clone(), effects);
        }
    }

    fn connect(&mut self, context: String, selection: Selection, effects: &mut Effects) {
        if let Some(running) = self.running.values().next() {
            return self.say(Tone::Warn, format!("wait until this has ended: {}", running.title));
        }
        self.say(Tone::Dim, format!("connecting to {context}…"));
        effects.push(Effect::Connect(context, selection));
    }
}
