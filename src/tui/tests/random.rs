//! Random keys, clicks, resizes and changes in the cluster. Nothing may panic, hang or show a secret.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use futures::FutureExt;
use proptest::prelude::*;

use super::*;
use crate::helm::testing::config_map;
use crate::yaml::tests::seeded;

const CANARY: &str = "c4nary-7hq2";
/// Every key but those that reveal, save a file or quit.
const KEYS: &str = "j k g G enter enter enter esc esc esc tab space left right down end pgdn pgup backspace ctrl-s 0 1 2 3 4 5 6 7 \
    / : ? ! [ ] a b c d e f i l m n o p r s u v w y z B D H J L N R T W 日";

#[derive(Clone, Debug)]
enum Happening {
    Key(&'static str),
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
        20 => prop::sample::select(KEYS.split_whitespace().collect::<Vec<_>>()).prop_map(Happening::Key),
        2 => (prop::sample::select(buttons), 0..130u16, 0..40u16).prop_map(|(kind, x, y)| Happening::Mouse(kind, x, y)),
        2 => (0..130u16, 0..40u16).prop_map(|(columns, rows)| Happening::Resize(columns, rows)),
        1 => Just(Happening::Resize(40, 10)),
        1 => prop::sample::select(vec!["deployed", "failed", "pending-upgrade"]).prop_map(Happening::Deploy),
        1 => Just(Happening::Prune),
        8 => Just(Happening::Pause),
    ]
}

async fn play(happenings: Vec<Happening>) {
    let (mut dashboard, mut kept) = (Dashboard::open(100, 30).await, 1..1);
    for happening in [Happening::Deploy("failed"), Happening::Pause].into_iter().chain(happenings) {
        match happening {
            Happening::Key(word) => {
                key_events(word).into_iter().for_each(|key| dashboard.send(Message::Input(Event::Key(key))))
            }
            Happening::Mouse(kind, column, row) => dashboard.send(Message::Input(Event::Mouse(MouseEvent {
                kind,
                column,
                row,
                modifiers: KeyModifiers::NONE,
            }))),
            Happening::Resize(columns, rows) => dashboard.terminal.backend_mut().resize(columns, rows),
            Happening::Deploy(status) => {
                let text = format!("{CANARY} {} \x1b[2J 日本語{}", kept.end, "語 ".repeat(90));
                let revision = RecordBuilder::new(kept.end)
                    .status(status)
                    .with("config.password", CANARY)
                    .with("info.description", text.as_str());
                let secret = revision.objects(vec![config_map(&text)]).secret();
                // A rollback may have taken that revision.
                dashboard
                    .other
                    .write(&Write::new(
                        &Resource::SECRET.at("shop", crate::json::Json::name(&secret)),
                        Mutation::Create(secret.clone()),
                    ))
                    .await
                    .ok();
                kept.end += 1;
            }
            Happening::Prune => {
                let address = Resource::SECRET
                    .at("shop", &format!("sh.helm.release.v1.web.v{}", kept.next().unwrap_or_default()));
                dashboard
                    .other
                    .write(&Write::new(
                        &address,
                        Mutation::Delete { uid: String::new(), resource_version: String::new() },
                    ))
                    .await
                    .ok();
            }
            Happening::Pause => tokio::time::sleep(Duration::from_millis(15)).await,
        }
        while let Some(message) = dashboard.driver.next().now_or_never() {
            dashboard.send(message);
        }
        dashboard.send(Message::Tick);
        let screen = dashboard.screen();
        assert!(!screen.contains(CANARY) && !screen.contains('\x1b'), "{screen}");
    }
    dashboard.send(Message::Terminate);
    dashboard.until(|dashboard| dashboard.driver.app.can_exit()).await;
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 30, ..seeded(8) })]

    #[test]
    fn the_dashboard_survives_anything(happenings in prop::collection::vec(happening(), 300)) {
        tokio::runtime::Runtime::new().unwrap().block_on(play(happenings));
    }
}
