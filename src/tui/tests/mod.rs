//! Drives the dashboard over the demo's cluster, at a fixed time, and looks at what it draws.

mod behaviour;
mod clusters;
mod incidents;
mod objects;
mod random;
mod screens;

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::backend::TestBackend;

use super::keymap::Keymap;
use super::message::{Message, TerminalEffect};
use super::runner::EffectRunner;
use super::theme::{Colours, Theme};
use super::{Contexts, Launch, Look, draw};
use crate::app::App;
use crate::cluster::{Client, Mutation, Resource, Write};
use crate::config::Config;
use crate::helm::testing::{RecordBuilder, now};
use crate::session::Options;
use crate::tui::keymap::NAMED_KEYS;

struct TestDashboard {
    runner: EffectRunner,
    terminal: ratatui::Terminal<TestBackend>,
    /// Someone else's connection to the same cluster.
    other: Client,
    copied: Option<String>,
    /// Each ring of the bell, with its notification.
    alerts: Vec<Option<String>>,
    state: tempfile::TempDir,
}

impl TestDashboard {
    async fn open(columns: u16, rows: u16) -> Self {
        Self::configured(columns, rows, "").await
    }

    async fn configured(columns: u16, rows: u16, settings: &str) -> Self {
        let mut config = Config::parse(std::path::Path::new("config.yaml"), settings.into()).unwrap();
        // The screens must be the same whether or not this machine has helm.
        config.helm = Some("no-helm".into());
        let connection = crate::demo::load_still("prod-eu", now()).unwrap();
        let state = tempfile::tempdir().unwrap();
        let other = Client::new(connection.cluster.clone(), false);
        let look = Look {
            theme: Theme::load(config.theme, Colours::True, config.ascii).unwrap(),
            keymap: Keymap::new(&config).unwrap(),
            uses_mouse: true,
            alert: config.alert,
        };
        let options = Options {
            publishes_early: true,
            config: Arc::new(config),
            state_dir: Some(state.path().into()),
            ..Options::for_tests()
        };
        let launch = Launch {
            sought: None,
            checkout: None,
            app: App::start(connection, options),
            look,
            contexts: Some(Contexts::Demo),
            filter: String::new(),
            open: None,
            reveal: false,
        };
        let terminal = ratatui::Terminal::new(TestBackend::new(columns, rows)).unwrap();
        let mut dashboard =
            Self { runner: EffectRunner::new(launch), terminal, other, copied: None, alerts: Vec::new(), state };
        dashboard.settle().await;
        dashboard.select("shop/checkout").await;
        dashboard
    }

    /// Moves the cursor down the list to a release.
    async fn select(&mut self, release: &str) {
        while self.selected() != release {
            let before = self.runner.ui.list.cursor;
            self.press("down").await;
            assert_ne!(self.runner.ui.list.cursor, before, "{release} is not in the list");
        }
    }

    fn send(&mut self, message: Message) {
        for effect in self.runner.handle(message) {
            match effect {
                TerminalEffect::Copy(text) => self.copied = Some(text),
                TerminalEffect::Alert(notification) => self.alerts.push(notification),
                TerminalEffect::Pause => {}
            }
        }
        self.terminal.draw(|frame| draw::draw(frame, &mut self.runner.ui)).unwrap();
    }

    async fn until(&mut self, is_done: impl Fn(&Self) -> bool) {
        self.send(Message::Tick);
        let deadline = tokio::time::Instant::now() + Duration::from_secs(90);
        while !is_done(self) {
            let message = tokio::time::timeout_at(deadline, self.runner.next()).await;
            let message = message.unwrap_or_else(|_| panic!("gave up waiting:\n{}", self.screen()));
            self.send(message);
        }
    }

    async fn settle(&mut self) {
        self.until(|dashboard| dashboard.runner.is_idle()).await;
        self.send(Message::Quiet(std::time::Instant::now() + Duration::from_secs(5)));
    }

    async fn shows(&mut self, text: &str) {
        self.until(|dashboard| dashboard.screen().contains(text)).await;
    }

    /// Words between spaces: a key's name, or characters to type.
    async fn press(&mut self, keys: &str) -> &mut Self {
        for word in keys.split(' ') {
            self.type_word(word);
            self.settle().await;
        }
        self
    }

    /// Does not wait for what the keys set off.
    fn type_word(&mut self, word: &str) {
        for key in key_events(word) {
            self.send(Message::Input(Event::Key(key)));
        }
    }

    fn screen(&self) -> String {
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(buffer.area.width.max(1).into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n").collect()
    }

    fn selected(&self) -> String {
        self.runner.ui.selected_release().unwrap().id.to_string()
    }

    /// Stores a revision of `shop/web`, as Helm in another terminal would.
    async fn deploy(&self, revision: RecordBuilder) {
        let address = Resource::SECRET.at("shop", &revision.meta().object_name);
        self.other.write(&Write::new(&address, Mutation::Create(revision.secret()))).await.unwrap();
    }
}

fn key_events(word: &str) -> Vec<KeyEvent> {
    if let Some((code, _)) = NAMED_KEYS.iter().find(|(_, name)| *name == word) {
        return vec![(*code).into()];
    }
    let (text, modifiers) =
        word.strip_prefix("ctrl-").map_or((word, KeyModifiers::NONE), |letter| (letter, KeyModifiers::CONTROL));
    text.chars().map(|letter| KeyEvent::new(KeyCode::Char(letter), modifiers)).collect()
}
