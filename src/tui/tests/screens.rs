//! Snapshots of whole screens. To accept a change, run the tests with `INSTA_UPDATE=always`.

use super::TestDashboard;

macro_rules! screens {
    ($($name:ident: $columns:literal x $rows:literal, $keys:literal;)*) => {$(
        #[tokio::test]
        async fn $name() {
            let screen = TestDashboard::open($columns, $rows).await.press($keys).await.screen();
            insta::with_settings!({omit_expression => true, prepend_module_to_snapshot => false}, {
                insta::assert_snapshot!(screen)
            });
        }
    )*};
}

screens! {
    list_small: 80 x 24, "g";
    list_large: 200 x 50, "g";
    incident_unfolded: 80 x 24, "g j enter";
    incident_rollback_plan: 80 x 24, "g j b";
    report: 100 x 40, "A";
    list_filtered_to_nothing: 80 x 24, "/nonesuch enter";
    too_small: 20 x 5, "g";
    overview: 120 x 50, "enter";
    manifest_side_by_side: 140 x 45, "d";
    manifest_unified: 80 x 24, "d";
    values_against_a_pinned_base: 120 x 20, "enter 3 G space g";
    desired: 120 x 20, "/payments enter d";
    live: 120 x 20, "/search enter d";
    objects: 120 x 20, "/orders-db enter enter 2";
    objects_small: 80 x 24, "/orders-db enter enter 2";
    events: 120 x 24, "enter 6";
    explanation: 80 x 24, "I";
    chart: 100 x 20, "d C";
    reconcile_plan: 80 x 24, "R";
    log: 100 x 16, "l";
    loop_watch: 100 x 24, "/search enter w";
    timeline: 120 x 16, "T";
    trace: 100 x 14, "t";
    down: 120 x 24, "/state:down enter";
    object_yaml: 80 x 24, "enter o enter";
    object_list: 80 x 24, "enter o";
    git_choices: 80 x 24, "K";
    rollback_plan: 80 x 24, "b";
    cleanup_plan: 100 x 26, "/airflow-airflow enter D airflow";
    editor: 120 x 20, "e end x";
}
