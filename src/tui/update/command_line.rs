//! The commands after a colon.

use std::collections::BTreeSet;
use std::time::Duration;

use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::act::BulkAction;
use crate::text::{Line, Tone, parse_duration, span};
use crate::tui::command::{ActionKey, GlobalKey};
use crate::tui::message::Effect;
use crate::tui::state::{Choice, DataSource, Screen, Sort, UiState};
use crate::tui::want::View;

pub const DEFAULT_TIMELINE: Duration = Duration::from_secs(3600);
pub const DEFAULT_SHIFT: Duration = Duration::from_hours(12);
const GIT: &str = "git";
const KUSTOMIZATION: &str = "kustomization";

/// The first word of a command line.
#[derive(Clone, Copy, PartialEq, Eq, Display, EnumIter, EnumString)]
#[strum(serialize_all = "kebab-case")]
enum ColonCommand {
    #[strum(to_string = "ns", serialize = "namespace", serialize = "namespaces")]
    Namespace,
    #[strum(to_string = "ctx", serialize = "context", serialize = "contexts")]
    Context,
    Sort,
    Timeline,
    Report,
    Journal,
    Checkout,
    Reconcile,
    Suspend,
    Resume,
    Restart,
    Help,
    #[strum(to_string = "quit", serialize = "q")]
    Quit,
}

/// How each command is written, and what it does.
pub fn colon_commands() -> impl Iterator<Item = (String, &'static str)> {
    ColonCommand::iter().map(|command| {
        let (arguments, help) = command.help();
        (format!(":{command} {arguments}").trim_end().to_owned(), help)
    })
}

impl ColonCommand {
    fn help(self) -> (&'static str, &'static str) {
        match self {
            Self::Namespace => ("NAME,...", "Show only these namespaces, or all"),
            Self::Context => ("NAME,...", "Switch to one context or several, and keep the filter and the selection"),
            Self::Sort => ("COLUMN", "Sort by state, namespace, name, chart or age"),
            Self::Timeline => ("[DURATION]", "What changed, by default in the last hour"),
            Self::Report => ("[DURATION]", "The report on all releases, by default for the last 12 hours"),
            Self::Journal => ("", "The journal of actions"),
            Self::Checkout => ("", "The preview of the checkout that was given with --checkout"),
            Self::Reconcile => ("[git]", "Reconcile; with git, fetch and apply the newest commit first"),
            Self::Suspend => ("[kustomization]", "Suspend the HelmRelease, or its Kustomization"),
            Self::Resume => ("[kustomization]", "Resume the HelmRelease, or its Kustomization"),
            Self::Restart => ("", "Restart the pods"),
            Self::Help => ("", "Help"),
            Self::Quit => ("", "Quit, as :q does; :q! also stops running actions"),
        }
    }

    /// What may come after it. Returns `None` for a command that takes nothing.
    fn arguments(self, ui: &UiState) -> Option<Vec<String>> {
        match self {
            Self::Namespace => {
                let namespaces: BTreeSet<&str> = ui.releases.rows.iter().map(|row| row.id.namespace()).collect();
                Some(["all"].into_iter().chain(namespaces).map(str::to_owned).collect())
            }
            Self::Context => Some(ui.contexts.clone()),
            Self::Sort => Some(Sort::iter().map(|sort| sort.to_string()).collect()),
            Self::Timeline => Some(["15m", "1h", "6h", "1d", "7d"].map(str::to_owned).into()),
            Self::Report => Some(["8h", "12h", "1d", "7d"].map(str::to_owned).into()),
            Self::Reconcile => Some(vec![GIT.into()]),
            Self::Suspend | Self::Resume => Some(vec![KUSTOMIZATION.into()]),
            Self::Journal | Self::Checkout | Self::Restart | Self::Help | Self::Quit => None,
        }
    }

    /// The commands that can be used, which in a read-only dashboard leaves out those that open a plan.
    fn offered(ui: &UiState) -> impl Iterator<Item = Self> {
        Self::iter()
            .filter(|command| !(ui.is_readonly && command.opens_plan()))
            .filter(|command| *command != Self::Checkout || ui.checkout.is_some())
    }

    fn opens_plan(self) -> bool {
        match self {
            Self::Reconcile | Self::Suspend | Self::Resume | Self::Restart => true,
            Self::Namespace
            | Self::Context
            | Self::Sort
            | Self::Timeline
            | Self::Report
            | Self::Journal
            | Self::Checkout
            | Self::Help
            | Self::Quit => false,
        }
    }
}

/// Every command line that starts this way.
pub fn completions(ui: &UiState, typed: &str) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some((word, _)) = typed.split_once(' ') {
        let arguments = word.parse::<ColonCommand>().ok().and_then(|command| command.arguments(ui));
        // In a list, the last name is the one to complete.
        let start = typed.rfind(',').and_then(|comma| typed.get(..=comma)).map_or(format!("{word} "), str::to_owned);
        lines.extend(arguments.unwrap_or_default().iter().map(|argument| format!("{start}{argument}")));
    } else {
        for command in ColonCommand::offered(ui) {
            let space = if command.arguments(ui).is_some() { " " } else { "" };
            lines.push(format!("{command}{space}"));
        }
    }
    lines.retain(|line| line.starts_with(typed));
    lines
}

impl UiState {
    pub(super) fn run_command_line(&mut self, text: &str) {
        let text = text.trim();
        let (word, argument) = text.split_once(' ').unwrap_or((text, ""));
        if word.is_empty() {
            return;
        }
        if word == "q!" {
            self.terminate();
            return;
        }
        let Ok(command) = word.parse() else {
            let known: Vec<String> = ColonCommand::offered(self).map(|command| command.to_string()).collect();
            self.say(Tone::Bad, format!("no command {word}; there are {}", known.join(", ")));
            return;
        };
        self.run_colon_command(command, argument.trim());
        self.refresh_list();
    }

    fn run_colon_command(&mut self, command: ColonCommand, argument: &str) {
        match command {
            ColonCommand::Context if self.source == DataSource::File => {
                self.say(Tone::Warn, "there are no other contexts here; start hrtop on a cluster");
            }
            ColonCommand::Namespace | ColonCommand::Context | ColonCommand::Sort if argument.is_empty() => {
                self.pick_argument(command);
            }
            ColonCommand::Namespace => {
                let names = argument.split([',', ' ']).filter(|name| !matches!(*name, "" | "all"));
                self.show_namespaces(names.map(str::to_owned).collect());
            }
            ColonCommand::Context => {
                // A context's own name may hold a comma or a space.
                let words = if self.contexts.iter().any(|context| context == argument) {
                    vec![argument.to_owned()]
                } else {
                    argument.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
                };
                self.connect(words);
            }
            ColonCommand::Sort => match argument.parse() {
                Ok(sort) => self.list.sort = sort,
                Err(_) => {
                    let columns = command.arguments(self).unwrap_or_default();
                    self.say(Tone::Bad, format!("sort by one of {}", columns.join(", ")));
                }
            },
            ColonCommand::Timeline if argument.is_empty() => self.open_timeline(DEFAULT_TIMELINE),
            ColonCommand::Timeline => match parse_duration(argument) {
                Ok(window) => self.open_timeline(window),
                Err(error) => self.say(Tone::Bad, error),
            },
            ColonCommand::Report if argument.is_empty() => self.open_shift_report(DEFAULT_SHIFT),
            ColonCommand::Report => match parse_duration(argument) {
                Ok(window) => self.open_shift_report(window),
                Err(error) => self.say(Tone::Bad, error),
            },
            ColonCommand::Journal => self.global_key(GlobalKey::Journal),
            ColonCommand::Checkout => match self.checkout_screen().filter(|_| argument.is_empty()) {
                Some(screen) => self.open(screen),
                None => self.say(Tone::Warn, "start hrtop with --checkout DIR to preview a checkout"),
            },
            ColonCommand::Reconcile if argument.is_empty() => self.propose_bulk(BulkAction::Reconcile),
            ColonCommand::Reconcile if argument == GIT => self.propose_bulk(BulkAction::ReconcileFromGit),
            ColonCommand::Suspend if argument.is_empty() => self.propose_bulk(BulkAction::Suspend),
            ColonCommand::Suspend if argument == KUSTOMIZATION => self.propose_bulk(BulkAction::SuspendKustomization),
            ColonCommand::Resume if argument.is_empty() => self.propose_bulk(BulkAction::Resume),
            ColonCommand::Resume if argument == KUSTOMIZATION => self.propose_bulk(BulkAction::ResumeKustomization),
            ColonCommand::Restart if argument.is_empty() => self.action_key(ActionKey::Restart),
            // Someone who names a release here must not be given a plan for the one that happens to be selected.
            ColonCommand::Reconcile | ColonCommand::Suspend | ColonCommand::Resume | ColonCommand::Restart => {
                self.say(Tone::Bad, format!("{command} acts on what is selected, and does not take `{argument}`"));
            }
            ColonCommand::Help => self.global_key(GlobalKey::Help),
            ColonCommand::Quit => self.quit(),
        }
    }

    fn pick_argument(&mut self, command: ColonCommand) {
        let mut choices = Vec::new();
        for argument in command.arguments(self).unwrap_or_default() {
            choices.push((Line::plain(&argument), Choice::Command(format!("{command} {argument}"))));
        }
        self.pick("Choose", choices, "there is nothing to choose from");
    }

    pub(super) fn open_timeline(&mut self, window: Duration) {
        let title = format!("Timeline · the last {}", span(window.try_into().unwrap_or_default()));
        self.open(Screen::of_view(title, View::Timeline(self.selection.clone(), window)));
    }

    pub(super) fn open_shift_report(&mut self, window: Duration) {
        let title = format!("Report · the last {}", span(window.try_into().unwrap_or_default()));
        self.open(Screen::of_view(
            title,
            View::Shift(self.selection.clone(), self.list.filter.in_force.clone(), window),
        ));
    }

    /// No namespaces means all of them.
    pub(super) fn show_namespaces(&mut self, namespaces: Vec<String>) {
        let needs_watches = namespaces.iter().any(|namespace| !self.releases.is_watching(namespace));
        self.selection.namespaces = namespaces;
        self.screens.clear();
        self.reveal = self.always_reveals;
        if needs_watches {
            self.connect(self.clusters.iter().map(|cluster| cluster.name().to_owned()).collect());
        }
    }

    fn connect(&mut self, contexts: Vec<String>) {
        if let Some(running) = self.running.values().next() {
            self.say(Tone::Warn, format!("wait until this has ended: {}", running.title));
            return;
        }
        self.say(Tone::Dim, format!("connecting to {}…", contexts.join(", ")));
        self.effects.push(Effect::SwitchContext { contexts, selection: self.selection.clone() });
    }
}
