//! Random keys, clicks, resizes and changes in the cluster. Nothing may panic, hang or show a secret.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use futures::FutureExt;
use proptest::prelude::*;
use strum::IntoEnumIterator;

use super::*;
use crate::config::Config;
use crate::helm::testing::config_map;
use crate::tui::command::{GlobalKey, KeyCommand, KeyGroup};
use crate::tui::keymap::Keymap;
use crate::yaml::tests::seeded;

const CANARY: &str = "c4nary-7hq2";

/// Every key but those that reveal, save a file or quit. Those that open and leave screens come more often.
fn keys() -> Vec<String> {
    let keymap = Keymap::new(&Config::default()).unwrap();
    let groups: Vec<KeyGroup> = KeyGroup::iter().collect();
    let left_out = [GlobalKey::Reveal, GlobalKey::Save, GlobalKey::Quit].map(KeyCommand::Global);
    let bound = keymap.within(&groups).filter(|binding| !left_out.contains(&binding.command));
    let more = "enter enter enter esc esc esc backspace 日".split(' ').map(String::from);
    bound.flat_map(|binding| binding.keys.clone()).chain(more).collect()
}

#[derive(Clone, Debug)]
enum Happening {
    Key(String),
    Mouse(MouseEventKind, u16, u16),
    Resize(u16, u16),
    Deploy(&'static str),
    Prune,
    /// Long enough for loads to arrive.
    Pause,
}

fn happening() -> impl Strategy<Value = Happening> {
    let buttons = vec![MouseEventKind::Down(MouseButton::Left), MouseEventKind::ScrollDown, MouseEventKind::ScrollUp];
    prop_oneof![
        20 => prop::sample::select(keys()).prop_map(Happening::Key),
        2 => (prop::sample::select(buttons), 0..130u16, 0..40u16).prop_map(|(kind, x, y)| Happening::Mouse(kind, x, y)),
        2 => (0..130u16, 0..40u16).prop_map(|(columns, rows)| Happening::Resize(columns, rows)),
        1 => Just(Happening::Resize(40, 10)),
        1 => prop::sample::select(vec!["deployed", "failed", "pending-upgrade"]).prop_map(Happening::Deploy),
        1 => Just(Happening::Prune),
        8 => Just(Happening::Pause),
    ]
}

/// Another writer may have taken the revision, as a rollback does.
async fn try_to_deploy(dashboard: &TestDashboard, revision: u32, status: &str) {
    let text = format!("{CANARY} {revision} \x1b[2J 日本語{}", "語 ".repeat(90));
    let record = RecordBuilder::new(revision)
        .status(status)
        .with("config.password", CANARY)
        .with("info.description", text.as_str())
        .objects(vec![config_map(&text)]);
    let create = Mutation::Create(record.secret());
    dashboard.other.write(&Write::new(&record_address(revision), create)).await.ok();
}

async fn try_to_prune(dashboard: &TestDashboard, revision: u32) {
    let delete = Mutation::Delete { uid: String::new(), resource_version: String::new() };
    dashboard.other.write(&Write::new(&record_address(revision), delete)).await.ok();
}

fn record_address(revision: u32) -> crate::cluster::Address {
    Resource::SECRET.at("shop", &format!("sh.helm.release.v1.web.v{revision}"))
}

async fn play(happenings: Vec<Happening>) {
    let mut dashboard = TestDashboard::open(100, 30).await;
    let mut kept = 1..1;
    for happening in [Happening::Deploy("failed"), Happening::Pause].into_iter().chain(happenings) {
        match happening {
            Happening::Key(word) => dashboard.type_word(&word),
            Happening::Mouse(kind, column, row) => {
                let event = MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE };
                dashboard.send(Message::Input(Event::Mouse(event)));
            }
            Happening::Resize(columns, rows) => dashboard.terminal.backend_mut().resize(columns, rows),
            Happening::Deploy(status) => {
                try_to_deploy(&dashboard, kept.end, status).await;
                kept.end += 1;
            }
            Happening::Prune => {
                if let Some(oldest) = kept.next() {
                    try_to_prune(&dashboard, oldest).await;
                }
            }
            Happening::Pause => tokio::time::sleep(Duration::from_millis(15)).await,
        }
        while let Some(message) = dashboard.runner.next().now_or_never() {
            dashboard.send(message);
        }
        dashboard.send(Message::Tick);
        let screen = dashboard.screen();
        assert!(!screen.contains(CANARY) && !screen.contains('\x1b'), "{screen}");
    }
    dashboard.send(Message::Terminate);
    dashboard.until(|dashboard| dashboard.runner.ui.can_exit()).await;
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 30, ..seeded(8) })]

    #[test]
    fn the_dashboard_survives_anything(happenings in prop::collection::vec(happening(), 300)) {
        tokio::runtime::Runtime::new().unwrap().block_on(play(happenings));
    }
}
