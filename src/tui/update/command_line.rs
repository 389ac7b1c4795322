//! The commands after a colon.

use std::collections::BTreeSet;

use super::{Effect, Effects};
use crate::engine::View;
use crate::fleet::Feed;
use crate::text::{Line, Tone, parse_duration};
use crate::tui::keymap::Command;
use crate::tui::load::Subject;
use crate::tui::state::{App, Choice, PageScreen, Sort, Source};

const COMMANDS: [&str; 7] = ["ns ", "ctx ", "sort ", "timeline ", "journal", "help", "quit"];

fn arguments(app: &App, command: &str) -> Vec<String> {
    match command {
        "ns" => {
            let namespaces: BTreeSet<&str> = app.snapshot.rows.iter().map(|row| row.release.id.namespace()).collect();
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
                    self.open(PageScreen::loading(title, Subject::Timeline(self.view.clone(), window)));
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
            ("ctx", name) => self.connect(name.into(), View { namespaces: Vec::new(), ..self.view.clone() }, effects),
            ("sort", column) => match Sort::ALL.into_iter().find(|sort| sort.name() == column) {
                Some(sort) => self.list.sort = sort,
                None => self.say(Tone::Bad, format!("sort by one of {}", arguments(self, "sort").join(", "))),
            },
            _ => self.say(Tone::Bad, format!("no command {command}; there are {}", COMMANDS.map(str::trim).join(", "))),
        }
        self.list.refresh(&self.snapshot, &self.view);
    }

    fn show_namespaces(&mut self, names: &str, effects: &mut Effects) {
        let namespaces: Vec<String> =
            names.split([',', ' ']).filter(|name| !matches!(*name, "" | "all")).map(str::to_owned).collect();
        let is_out_of_reach = |feed: Feed| {
            let reach = self.snapshot.fleet.reach(feed);
            reach.error().is_some_and(crate::cluster::Error::is_forbidden)
                && namespaces.iter().any(|namespace| !reach.covers(namespace))
        };
        // A user who may not list the whole cluster has watches only where they started.
        let needs_watches = Feed::RELEASES.into_iter().take(3).any(is_out_of_reach);
        self.view.namespaces = namespaces;
        self.screens.clear();
        self.reveal = self.always_reveals;
        if needs_watches {
            self.connect(self.context.clone(), self.view.clone(), effects);
        }
    }

    fn connect(&mut self, context: String, view: View, effects: &mut Effects) {
        if let Some(running) = self.running.values().next() {
            return self.say(Tone::Warn, format!("wait until this has ended: {}", running.title));
        }
        self.say(Tone::Dim, format!("connecting to {context}…"));
        effects.push(Effect::Connect(context, view));
    }
}
