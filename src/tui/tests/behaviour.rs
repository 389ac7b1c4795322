use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use serde_json::json;

use super::*;
use crate::action::{Report, Request, Rollback, RunPhase, StepStatus, Verb};
use crate::flux::testing::HrBuilder;
use crate::helm::testing::{config_map, deployment};
use crate::json::Json;
use crate::redact::Redacted;
use crate::store::ReleaseId;

async fn checkout(dashboard: &TestDashboard) -> (crate::cluster::Address, serde_json::Value) {
    let address =
        dashboard.other.newest_resource("helm.toolkit.fluxcd.io", "HelmRelease").await.unwrap().at("shop", "checkout");
    (address.clone(), dashboard.other.get(&address).await.unwrap().unwrap())
}

fn running(revision: u32, image: &str) -> RecordBuilder {
    RecordBuilder::new(revision).objects(vec![config_map("a"), deployment(image)])
}

#[tokio::test]
async fn the_selection_stays_on_its_release_when_rows_move() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    let selected = dashboard.press("j j j").await.selected();
    let cursor = dashboard.runner.ui.list.cursor;
    dashboard.deploy(RecordBuilder::new(1).status("failed")).await;
    dashboard.shows("34 releases").await;
    dashboard.settle().await;
    assert_eq!((dashboard.selected(), dashboard.runner.ui.list.cursor), (selected, cursor + 1));
}

#[tokio::test]
async fn the_view_follows_new_revisions_only_from_the_newest() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.deploy(running(1, "app:1")).await;
    dashboard.shows("34 releases").await;
    dashboard.press("/shop/web enter enter 4").await;
    dashboard.deploy(running(2, "app:2")).await;
    dashboard.shows("image: app:2").await;
    dashboard.shows("▸2 ✔ deployed").await;

    dashboard.press("j").await.deploy(running(3, "app:3")).await;
    dashboard.shows(" 3 ✔ deployed").await;
    dashboard.settle().await;
    assert!(
        dashboard.screen().contains("▸1 ") && !dashboard.screen().contains("image: app:3"),
        "{}",
        dashboard.screen()
    );
}

#[tokio::test]
async fn a_pruned_revision_stays_diffable() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.deploy(running(1, "app:1")).await;
    dashboard.deploy(running(2, "app:2")).await;
    dashboard.shows("34 releases").await;
    dashboard.press("/shop/web enter enter").await;
    let delete = Mutation::Delete { uid: String::new(), resource_version: String::new() };
    dashboard
        .other
        .write(&Write::new(&Resource::SECRET.at("shop", "sh.helm.release.v1.web.v1"), delete))
        .await
        .unwrap();
    dashboard.shows("pruned").await;
    assert!(dashboard.press("4").await.screen().contains("image: app:1"));
}

#[tokio::test]
async fn secrets_show_only_while_revealed_and_only_for_that_release() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    let password = checkout(&dashboard).await.1.text("spec.values.auth.password").to_owned();
    assert!(!dashboard.press("enter 3 c").await.screen().contains(&password));
    assert!(dashboard.copied.as_ref().is_some_and(|text| text.contains("‹masked") && !text.contains(&password)));
    assert!(dashboard.press("x").await.screen().contains(&password));

    // Not even for the moment that the masked diff takes to load.
    dashboard.send(Message::Input(Event::Key(KeyCode::Char('x').into())));
    assert!(!dashboard.screen().contains(&password));
    assert!(!dashboard.press("x esc enter 3").await.screen().contains(&password));
}

#[tokio::test]
async fn control_characters_are_shown_and_wide_ones_keep_the_columns() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.deploy(RecordBuilder::new(1).objects(vec![config_map("日本語\nsame\n")])).await;
    dashboard
        .deploy(
            RecordBuilder::new(2)
                .with("info.notes", "\x1b]0;title\x07")
                .objects(vec![config_map("日本語です\nsame\n")]),
        )
        .await;
    dashboard.shows("34 releases").await;
    let screen = dashboard.press("/shop/web enter d").await.screen();
    let dividers = |text: &str| {
        screen
            .lines()
            .find(|line| line.contains(text))
            .unwrap()
            .chars()
            .enumerate()
            .filter(|(_, c)| *c == '│')
            .map(|(at, _)| at)
            .collect::<Vec<_>>()
    };
    assert_eq!(dividers("日"), dividers("same"));
    assert!(dashboard.press("i").await.screen().contains("\\e]0;title\\x07"));
}

#[tokio::test]
async fn search_opens_the_fold_that_hides_a_match() {
    let mut dashboard = TestDashboard::open(140, 45).await;
    assert!(!dashboard.press("d").await.screen().contains("kind: Deployment"));
    assert!(dashboard.press("/kind: space deployment enter").await.screen().contains("kind: Deployment"));
}

#[tokio::test]
async fn a_value_names_the_revision_that_last_changed_it() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    assert!(dashboard.press("enter 3 /replicaCount enter").await.screen().contains("replicaCount last changed in #17"));
}

#[tokio::test]
async fn an_image_or_a_pod_name_finds_its_release() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    for filter in ["/checkout:4.2.0 enter", "/checkout-7d9f-abcde enter"] {
        assert_eq!(dashboard.press("esc G").await.press(filter).await.selected(), "shop/checkout");
    }
}

#[tokio::test]
async fn a_key_goes_to_the_root_of_an_incident() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    assert_eq!(dashboard.press("/order-events enter esc p").await.selected(), "data/kafka");
}

#[tokio::test]
async fn nothing_is_written_by_enter_a_paste_or_a_wrong_name() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    dashboard.press("s enter enter").await.send(Message::Input(Event::Paste("y".into())));
    dashboard.press("esc /airflow-airflow enter D y enter airflow enter esc").await;
    assert!(!checkout(&dashboard).await.1.flag("spec.suspend"));
    assert!(dashboard.press("J").await.screen().contains("Nothing has been done"));
}

#[tokio::test]
async fn a_cleanup_can_be_undone_from_its_report_and_is_in_the_journal() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    dashboard.press("/airflow-airflow enter D airflow-airflow enter").await.shows("32 releases").await;
    dashboard.press("u y").await.shows("33 releases").await;
    let journal = dashboard.press("esc J").await.screen();
    assert!(
        journal.contains("Clean up airflow/airflow-airflow") && journal.contains("Restore airflow/airflow-airflow"),
        "{journal}"
    );
    assert!(journal.contains("(undone)") && !journal.contains("can be undone"), "{journal}");
}

#[tokio::test]
async fn marked_rows_share_one_plan() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    dashboard
        .press("/duplicate enter space esc /orphaned enter space esc D 2-releases enter")
        .await
        .shows("31 releases")
        .await;
}

#[tokio::test]
async fn an_action_for_one_release_takes_the_marked_row_or_refuses() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    dashboard.press("space P").await.shows("Restart the pods of shop/checkout").await;
    dashboard.press("esc space").await;
    for key in ["f", "e"] {
        dashboard.press(key).await.shows("this action takes one release, and 2 are marked").await;
    }
}

#[tokio::test]
async fn a_fix_is_followed_until_its_finding_clears() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    dashboard.press("/shop/mysql enter f y").await.shows("the config-not-rolled finding has cleared").await;
}

#[tokio::test]
async fn a_plan_that_the_cluster_outran_is_offered_again() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    for revision in 1..=2 {
        dashboard.deploy(running(revision, &format!("app:{revision}"))).await;
    }
    dashboard.shows("34 releases").await;
    dashboard.press("/shop/web enter b").await.deploy(running(3, "app:3")).await;
    let screen = dashboard.press("y").await.screen();
    assert!(
        screen.contains("someone else wrote revision 3")
            && screen.contains("add revision 4")
            && screen.contains("y apply"),
        "{screen}"
    );
}

#[tokio::test]
async fn an_edit_keeps_masked_values_and_other_peoples_changes() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    let (address, before) = checkout(&dashboard).await;
    assert!(dashboard.press("e a: space b: space").await.screen().contains("✖ line 1"));
    dashboard.press("backspace backspace enter").await;
    dashboard
        .other
        .write(&Write::new(&address, Mutation::MergePatch(json!({"spec": {"values": {"theirs": 1}}}))))
        .await
        .unwrap();
    assert!(dashboard.press("ctrl-s").await.screen().contains("will never reset or remove a"));
    dashboard.press("y").await;

    let mut expected = before.at("spec.values").clone();
    json_patch::merge(&mut expected, &json!({"a": "b", "theirs": 1}));
    assert_eq!(checkout(&dashboard).await.1.at("spec.values"), &expected);
}

#[tokio::test]
async fn read_only_mode_advertises_no_action() {
    let mut dashboard = TestDashboard::configured(200, 80, "readonlyContexts: [prod-*]").await;
    let footer = dashboard.screen().lines().last().unwrap().to_owned();
    assert!(footer.contains("enter open") && !footer.contains("roll back") && !footer.contains("fix"), "{footer}");
    assert!(dashboard.press("b").await.screen().contains("hrtop is read-only here"));
    assert!(!dashboard.press("?").await.screen().contains("Roll back"));
}

#[tokio::test]
async fn an_action_without_a_release_says_whether_to_wait_or_to_select_one() {
    let mut dashboard = TestDashboard::open(80, 24).await;
    let screen = dashboard.press("/no-such-release enter R").await.screen();
    assert!(screen.contains("select a release first"), "{screen}");

    dashboard.runner.ui.releases = Arc::default();
    dashboard.type_word("R");
    let screen = dashboard.screen();
    assert!(screen.contains("still loading; press the key again when they appear"), "{screen}");
}

#[tokio::test]
async fn ascii_mode_has_a_stand_in_for_every_glyph() {
    let mut dashboard = TestDashboard::configured(160, 45, "ascii: true").await;
    let mut with_glyphs = TestDashboard::open(160, 45).await;
    for keys in ["j", "k d", "b", "esc 1", "t", "esc esc /search enter w"] {
        let screen = dashboard.press(keys).await.screen();
        // A glyph that has no stand-in is drawn as a question mark.
        let real_question_marks = with_glyphs.press(keys).await.screen().matches('?').count();
        assert!(screen.is_ascii() && screen.matches('?').count() == real_question_marks, "{screen}");
    }
}

#[tokio::test]
async fn commands_complete_and_narrow_the_view() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    assert_eq!(dashboard.press(":n tab mon tab enter").await.runner.ui.selection.namespaces, ["monitoring"]);
    assert!(dashboard.press("0").await.screen().contains("33 releases"));
}

#[tokio::test]
async fn a_click_selects_and_a_second_opens() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    let row = dashboard.screen().lines().position(|line| line.contains("keycloak")).unwrap() as u16;
    let click = || {
        Message::Input(Event::Mouse(MouseEvent {
            kind: MouseEventKind::Down(MouseButton::Left),
            column: 20,
            row,
            modifiers: KeyModifiers::NONE,
        }))
    };
    dashboard.send(click());
    assert_eq!((dashboard.selected().as_str(), dashboard.runner.ui.screens.len()), ("platform/keycloak", 0));
    dashboard.send(click());
    assert_eq!(dashboard.runner.ui.screens.len(), 1);
}

#[test]
fn every_theme_marks_changed_words_at_every_colour_depth() {
    for name in <crate::config::ThemeName as clap::ValueEnum>::value_variants() {
        for colours in [Colours::True, Colours::Indexed, Colours::Basic, Colours::None] {
            let theme = Theme::load(*name, colours, false).unwrap();
            assert!(theme.added.word != theme.added.line && theme.selection != Default::default());
            assert_eq!(theme.tone(crate::text::Tone::Good).fg.is_none(), colours == Colours::None);
        }
    }
}

#[tokio::test]
async fn a_plan_offers_scrolling_only_when_it_does_not_fit_from_its_first_frame() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.send(Message::Input(Event::Key(KeyCode::Char('R').into())));
    dashboard.shows("reset its failure counts").await;
    assert!(!dashboard.screen().contains("pgdn scroll"), "{}", dashboard.screen());
    assert!(dashboard.press("esc b").await.screen().contains("pgdn scroll"), "{}", dashboard.screen());
}

#[tokio::test]
async fn a_word_typed_in_the_list_confirms_nothing_even_if_its_plan_is_already_on_screen() {
    for word in ["sync", "busy", "fly", "Ry"] {
        let mut dashboard = TestDashboard::open(120, 35).await;
        for letter in word.chars() {
            dashboard.send(Message::Input(Event::Key(KeyCode::Char(letter).into())));
            dashboard.until(|dashboard| dashboard.runner.is_idle()).await;
        }
        assert!(dashboard.runner.ui.overlay.is_some(), "{word} opens a plan");
        assert!(dashboard.press("esc J").await.screen().contains("Nothing has been done"), "{word}");
    }
}

#[tokio::test]
async fn an_edit_can_be_held_out_of_git_and_the_row_says_so() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.press("e a: space b enter ctrl-s space y esc").await;
    let object = checkout(&dashboard).await.1;
    assert_eq!(object.annotation("kustomize.toolkit.fluxcd.io/reconcile"), Some("disabled"));
    dashboard.press("enter").await.shows("Git updates").await;
    assert!(dashboard.press("s enter").await.screen().contains("Resume shop/checkout"), "{}", dashboard.screen());
}

#[tokio::test]
async fn a_state_filter_ignores_the_same_word_in_an_image() {
    let mut dashboard = TestDashboard::open(120, 35).await;
    let shown = |dashboard: &TestDashboard| {
        dashboard.runner.ui.list.rows.iter().map(|row| row.id.to_string()).collect::<Vec<_>>()
    };
    dashboard.deploy(running(1, "example.com/markdown:1")).await;
    dashboard.shows("34 releases").await;
    let down = shown(dashboard.press("/state:Down enter").await);
    assert_eq!((down.len(), down[0].as_str()), (7, "shop/recommender"));
    assert_eq!(shown(dashboard.press("esc /down enter").await), [down, vec!["shop/web".into()]].concat());
    assert_eq!(shown(dashboard.press("esc /down space !state:down enter").await), ["shop/web"]);
}

#[tokio::test]
async fn a_suspend_takes_a_reason_that_can_be_corrected_with_the_cursor_keys() {
    let mut dashboard = TestDashboard::open(100, 30).await;
    assert!(dashboard.press("s m yak left left e enter").await.screen().contains("Reason: yeak"));
    assert!(!checkout(&dashboard).await.1.flag("spec.suspend"), "a y in the reason must not confirm the plan");
    dashboard.press("y").await.shows("Done").await;
    let helm_release = checkout(&dashboard).await.1;
    assert!(helm_release.flag("spec.suspend"));
    assert_eq!(helm_release.at("metadata.annotations")[crate::flux::HELD_REASON], "yeak");
}

#[tokio::test]
async fn a_refusal_names_the_key_that_lifts_it_and_a_wrong_name_gets_a_message() {
    let mut dashboard = TestDashboard::open(160, 30).await;
    dashboard.deploy(running(1, "app:1")).await;
    dashboard.shows("34 releases").await;
    let screen = dashboard.press("/shop/web enter D").await.screen();
    assert!(
        screen.contains("shop/web") && screen.contains("Press space") && !screen.contains("--unmanaged"),
        "{screen}"
    );
    let screen = dashboard.press("space wbe enter").await.screen();
    assert!(screen.contains("Nothing was done. To confirm, type exactly"), "{screen}");
}

#[tokio::test]
async fn an_edit_is_copied_as_a_patch_with_only_what_changed() {
    let mut dashboard = TestDashboard::open(140, 35).await;
    dashboard.press("e added: space 1 enter ctrl-o").await;
    let patch = crate::yaml::parse(dashboard.copied.as_deref().unwrap()).unwrap();
    assert_eq!((patch.kind(), patch.name()), ("HelmRelease", "checkout"));
    assert_eq!(patch.at("spec"), &json!({"values": {"added": 1}}));
}

#[tokio::test]
async fn the_overviews_trace_is_shortened_where_it_would_wrap() {
    for (columns, names_every_stage) in [(80, false), (200, true)] {
        let screen = TestDashboard::open(columns, 30).await.press("enter").await.screen();
        let trace = screen.lines().find(|line| line.contains("✔ Git") && line.contains("pods 3/3"));
        assert_eq!(trace.map(|trace| trace.contains("HelmRelease")), Some(names_every_stage), "{screen}");
    }
}

#[tokio::test]
async fn the_hand_over_for_a_shift_covers_the_releases_that_the_filter_leaves() {
    let mut dashboard = TestDashboard::open(120, 40).await;
    dashboard.press("A").await;
    let everything = dashboard.runner.ui.screens.last().unwrap().pane().text();
    assert!(everything.contains("`shop/recommender` is Down") && everything.contains("shop/mysql"), "{everything}");

    dashboard.press("esc /recommender enter A").await;
    let filtered = dashboard.runner.ui.screens.last().unwrap().pane().text();
    assert!(filtered.contains("match the filter `recommender`") && !filtered.contains("shop/mysql"), "{filtered}");
}

#[tokio::test]
async fn a_leftover_release_with_the_name_of_a_helm_release_is_told_apart() {
    let mut dashboard = TestDashboard::open(80, 24).await;
    dashboard.deploy(running(1, "app:1")).await;
    dashboard.press("/shop/web enter").await.shows("shop/web").await;
    assert!(!dashboard.screen().contains("(helm)"));

    let resource = dashboard.other.newest_resource("helm.toolkit.fluxcd.io", "HelmRelease").await.unwrap();
    let renamed = HrBuilder::new("web").with("spec.releaseName", "storefront");
    dashboard.other.write(&Write::new(&resource.at("shop", "web"), Mutation::Create(renamed.0))).await.unwrap();
    dashboard.shows("shop/web (helm)").await;
}

#[tokio::test]
async fn a_panic_in_an_action_ends_its_record_and_is_journalled() {
    let dashboard = TestDashboard::open(120, 35).await;
    for revision in 1..=2 {
        dashboard.deploy(running(revision, &format!("app:{revision}"))).await;
    }
    let app = &dashboard.runner.loader.app;
    let cluster = app.clusters().home();
    let record = running(3, "app:1").meta();
    let request = Request::Rollback(Rollback::new(ReleaseId::Helm(record.key.clone()), Some(1)));
    let plan = app.plan(cluster, &request).await.ok().unwrap();
    let progress = |report: Redacted<Report>| {
        assert!(!report.steps.iter().any(|step| step.verb == Verb::Create && step.status == StepStatus::Running));
    };
    let report = app.execute(cluster, plan, None, Box::pin(std::future::pending()), progress).await;

    assert!(report.error.as_ref().unwrap().contains("a bug in hrtop"));
    let stored = dashboard.other.get(&record.address()).await.unwrap().unwrap();
    assert_eq!(stored["metadata"]["labels"]["status"], "failed");
    let journal = std::fs::read_to_string(dashboard.state.path().join("journal.jsonl")).unwrap();
    assert!(journal.contains(&serde_json::to_string(&RunPhase::Failed).unwrap()), "{journal}");
}

#[tokio::test]
async fn a_click_on_a_count_finds_as_many_releases_as_it_counts() {
    let mut dashboard = TestDashboard::open(200, 50).await;
    for (count, word) in [(7, "down"), (6, "blocked"), (3, "outdated")] {
        let screen = dashboard.screen();
        let before = screen.split_once(&format!("{count} {word}")).unwrap().0;
        let kind = MouseEventKind::Down(MouseButton::Left);
        let (column, modifiers) = (before.chars().count().try_into().unwrap(), KeyModifiers::NONE);
        dashboard.send(Message::Input(Event::Mouse(MouseEvent { kind, column, row: 0, modifiers })));
        let screen = dashboard.press("g").await.screen();
        assert!(screen.contains(&format!("/state:{word}")) && screen.contains(&format!("1/{count} ")), "{screen}");
        dashboard.press("esc").await;
    }
}

#[tokio::test]
async fn pending_opens_on_the_first_comparison_that_differs() {
    for (release, title) in [("payments", "Desired · "), ("search", "Live · ")] {
        let mut dashboard = TestDashboard::open(120, 30).await;
        let screen = dashboard.press(&format!("/{release} enter enter 5")).await.screen();
        assert!(screen.contains(title) && screen.contains("Next     ? unknown"), "{screen}");
    }
}

#[tokio::test]
async fn each_name_of_a_tab_in_the_settings_opens_its_view() {
    let keys = "keys: {tab-git: [f1], tab-desired: [f2], tab-next: [f3], tab-live: [f4], tab-chart: [f5]}";
    let mut dashboard = TestDashboard::configured(120, 30, keys).await;
    dashboard.press("enter").await;
    for (number, sign) in (1..).zip(["▸Git ", "▸Desired ", "▸Next ", "▸Live ", "╭ Chart · "]) {
        dashboard.send(Message::Input(Event::Key(KeyCode::F(number).into())));
        dashboard.shows(sign).await;
    }
}

#[tokio::test]
async fn a_plan_folds_its_bookkeeping_until_it_is_asked_for_all_in_the_order_that_it_runs() {
    let mut dashboard = TestDashboard::open(160, 50).await;
    assert!(!dashboard.press("b").await.screen().contains("ServiceAccount/checkout"));
    let screen = dashboard.press("+").await.screen();
    let steps = ["add revision 19", "ServiceAccount/checkout", "delete   PodDisruptionBudget", "mark revision 19"];
    assert!(steps.map(|step| screen.find(step).expect(step)).is_sorted(), "{screen}");
}
