//! hrtop's verdicts on what Flux's real controllers left in a cluster. `tests/dev record` makes the recordings, from
//! the scenarios of the same names in tests/devtools/recording/scenarios.
//!
//! No container ran, so a recording has no logs, and the status and events of its pods come from tests/kubelet.

use std::fmt;
use std::path::Path;

use regex::RegexBuilder;

use crate::support::*;

/// What `list` and `doctor` say about a recording.
struct Verdict {
    recording: &'static str,
    releases: Vec<Value>,
    findings: Vec<Value>,
}

impl Verdict {
    #[track_caller]
    fn of(recording: &'static str) -> Self {
        Self::with_flags(recording, &[])
    }

    #[track_caller]
    fn with_flags(recording: &'static str, doctor_flags: &[&str]) -> Self {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/recordings/{recording}.json"));
        let hrtop = Hrtop::offline();
        let list = Process::spawn(hrtop.command("list -A -o json --from-file").arg(&file)).wait();
        let mut command = hrtop.command("doctor -A -o json --from-file");
        let doctor = Process::spawn(command.arg(&file).args(doctor_flags)).wait();
        let verdict = Self {
            recording,
            releases: items(&list.json()["releases"]).to_vec(),
            findings: items(&doctor.json()["findings"]).to_vec(),
        };
        doctor.exits(if verdict.alarms().is_empty() { 0 } else { 1 });
        verdict
    }

    fn alarms(&self) -> Vec<&Value> {
        self.findings.iter().filter(|finding| finding["severity"] != "info").collect()
    }

    /// The release that sorts first, which is the worst.
    #[track_caller]
    fn release(&self) -> &Value {
        self.releases.first().unwrap_or_else(|| panic!("no release in {self}"))
    }

    /// The state in `list`.
    #[track_caller]
    fn state(self, state: &str) -> Self {
        assert_eq!(self.release()["state"], state, "{self}");
        self
    }

    #[track_caller]
    fn health(self, health: &str, ready: u32, wanted: u32) -> Self {
        assert_eq!(self.release()["health"], health, "{self}");
        assert_eq!(self.release()["pods"], json!({"ready": ready, "wanted": wanted}), "{self}");
        self
    }

    /// Asserts that this is the only finding above `info`, so that one fault is never reported as several.
    #[track_caller]
    fn alarm(self, code: &str) -> Finding {
        let codes: Vec<&str> = self.alarms().iter().map(|finding| text(&finding["code"])).collect();
        assert_eq!(codes, [code], "{self}");
        self.finding(code)
    }

    /// A finding of any severity, which may have others beside it.
    #[track_caller]
    fn finding(self, code: &str) -> Finding {
        let Some(fields) = self.findings.iter().find(|finding| finding["code"] == code) else {
            panic!("no {code} in {self}");
        };
        Finding { fields: fields.clone(), verdict: self }
    }

    /// The namespace of the release that sorts last.
    fn last_namespace(&self) -> String {
        self.releases.last().map(|release| text(&release["namespace"]).to_owned()).unwrap_or_default()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let states: Vec<&Value> = self.releases.iter().map(|release| &release["state"]).collect();
        write!(f, "{}: {:#}", self.recording, json!({"states": states, "findings": self.findings}))
    }
}

/// Patterns are regular expressions that ignore case.
struct Finding {
    fields: Value,
    verdict: Verdict,
}

impl Finding {
    #[track_caller]
    fn cause(self, cause: &str) -> Self {
        assert_eq!(self.fields["cause"], cause, "{}", self.verdict);
        self
    }

    /// The summary is all that the list shows, so what matters most must be in it.
    #[track_caller]
    fn leads_with(self, pattern: &str) -> Self {
        assert!(matches(pattern, text(&self.fields["summary"])), "no {pattern:?} in the summary of {}", self.verdict);
        self
    }

    #[track_caller]
    fn says(self, pattern: &str) -> Self {
        assert!(matches(pattern, &self.whole_text()), "no {pattern:?} in {}", self.verdict);
        self
    }

    #[track_caller]
    fn never_says(self, pattern: &str) -> Self {
        assert!(!matches(pattern, &self.whole_text()), "{pattern:?} is in {}", self.verdict);
        self
    }

    fn whole_text(&self) -> String {
        let mut lines = vec![text(&self.fields["summary"])];
        lines.extend(items(&self.fields["evidence"]).iter().map(text));
        lines.push(text(&self.fields["fix"]));
        lines.join("\n")
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    RegexBuilder::new(pattern).case_insensitive(true).build().unwrap().is_match(text)
}

/// Asserts that there is nothing above `info`, with the live objects read or not.
#[track_caller]
fn quiet(recording: &'static str) -> Verdict {
    let live = Verdict::with_flags(recording, &["--live"]);
    assert!(live.alarms().is_empty(), "a false alarm under --live in {live}");
    let verdict = Verdict::of(recording);
    assert!(verdict.alarms().is_empty(), "a false alarm in {verdict}");
    verdict
}

mod health {
    use super::*;

    fn down(recording: &'static str, wanted: u32) -> Finding {
        Verdict::of(recording).state("down").health("down", 0, wanted).alarm("service-down")
    }

    #[test]
    fn pods_that_all_crash_are_a_service_that_is_down() {
        down("crash-loop", 2).leads_with("crash").says(r"\d+ restarts");
    }

    #[test]
    fn a_crash_that_has_just_begun_is_no_alarm_yet() {
        quiet("crash-loop-just-begun");
    }

    #[test]
    fn unready_pods_are_an_alarm_only_after_a_grace_period() {
        quiet("readiness-lost-just-begun");
        down("readiness-lost", 2).leads_with("ready").never_says("crash");
    }

    #[test]
    fn a_stateful_set_that_is_killed_for_memory_says_so() {
        down("out-of-memory", 2).leads_with("memory");
    }

    #[test]
    fn an_image_that_cannot_be_pulled_is_named_with_the_deploy_that_brought_it() {
        down("unpullable-image", 2).leads_with("pull").says(r"ledger:3\.2\.0").says("revision 2");
    }

    #[test]
    fn a_pod_that_fits_no_node_quotes_the_scheduler() {
        down("unschedulable", 2)
            .leads_with("schedul|node")
            .leads_with("insufficient memory")
            .says("Insufficient memory");
    }

    #[test]
    fn a_quota_that_refuses_pods_is_named() {
        down("quota-exceeded", 2).leads_with("quota").says("budget");
    }

    #[test]
    fn pods_that_admission_refuses_are_explained_by_events() {
        down("refused-by-admission", 1).leads_with("PodSecurity|admission").says("hostNetwork");
    }

    #[test]
    fn a_missing_secret_is_named() {
        down("missing-secret", 2).leads_with("secret").leads_with("bank-login");
    }

    #[test]
    fn an_unbound_claim_is_named_and_not_blamed_on_the_scheduler() {
        down("unbound-claim", 1).leads_with("claim").says("ledger-books").says("fast-disks");
    }

    #[test]
    fn one_crashing_pod_of_three_is_degraded() {
        let verdict = Verdict::of("one-pod-crashing").state("degraded").health("degraded", 2, 3);
        verdict.alarm("service-degraded").leads_with("crash");
    }

    #[test]
    fn a_workload_scaled_to_zero_is_idle() {
        quiet("scaled-to-zero").state("ready").health("idle", 0, 0);
    }

    #[test]
    fn a_rollout_that_makes_progress_is_no_fault() {
        quiet("rollout-in-progress").state("progressing").health("up", 2, 2);
    }

    #[test]
    fn somebody_elses_pod_does_not_count() {
        quiet("foreign-pod").state("ready").health("up", 2, 2);
    }
}

mod git {
    use super::*;

    fn held_back(recording: &'static str) -> Finding {
        Verdict::of(recording).health("up", 2, 2).alarm("git-not-applied")
    }

    #[test]
    fn a_release_in_step_with_git_is_ready() {
        quiet("applied-from-git").state("ready");
    }

    #[test]
    fn a_kustomization_that_does_not_build_names_the_file() {
        held_back("kustomization-does-not-build").leads_with(r"Kustomization \S*services").says(r"rates\.yaml");
    }

    #[test]
    fn a_suspended_kustomization_that_git_has_left_behind_is_an_alarm() {
        held_back("kustomization-suspended").leads_with(r"Kustomization \S*services").leads_with("suspended");
    }

    #[test]
    fn a_kustomization_that_waits_points_to_its_broken_dependency() {
        held_back("kustomization-waits")
            .leads_with(r"Kustomization \S*platform does not build: platform/certificates\.yaml does not exist")
            .says(r"services is waiting, because it depends on Kustomization \S*platform")
            .says("accumulating resources");
    }

    #[test]
    fn a_broken_parent_is_found_through_a_ready_kustomization() {
        held_back("parent-does-not-build").leads_with(r"Kustomization \S*cluster").says(r"certificates\.yaml");
    }

    #[test]
    fn a_source_that_cannot_fetch_is_found_through_a_ready_kustomization() {
        held_back("git-repository-gone").leads_with(r"GitRepository \S*config").says("not found");
    }
}

mod blocked {
    use super::*;

    #[test]
    fn both_releases_of_a_dependency_cycle_name_it() {
        let verdict = Verdict::of("dependency-cycle");
        let causes: Vec<&Value> = verdict.alarms().iter().map(|finding| &finding["cause"]).collect();
        assert_eq!(causes, ["cycle", "cycle"], "{verdict}");
        verdict.finding("dependency-blocked").says("orders").says("stock");
    }

    #[test]
    fn a_dependency_that_does_not_exist_is_named() {
        Verdict::of("dependency-absent").alarm("dependency-blocked").cause("absent").leads_with("database");
    }

    #[test]
    fn a_values_secret_that_does_not_exist_is_named() {
        Verdict::of("values-secret-absent").alarm("values-unresolvable").says("overrides");
    }

    #[test]
    fn a_chart_version_that_does_not_exist_is_named() {
        Verdict::of("chart-version-absent").state("blocked").alarm("source-not-ready").says(r"4\.0\.0");
    }
}

mod failures {
    use super::*;

    fn given_up(recording: &'static str) -> Finding {
        Verdict::of(recording).state("stalled").alarm("retries-exhausted")
    }

    #[test]
    fn a_crashing_pod_is_named_while_the_upgrade_still_waits() {
        Verdict::of("rollout-failing").health("up", 2, 2).alarm("rollout-failing").leads_with("crash");
    }

    #[test]
    fn a_timeout_is_traced_to_the_pod_behind_it() {
        given_up("timed-out").cause("pods-not-ready").leads_with("memory").says("service up");
    }

    #[test]
    fn a_timeout_of_plain_helm_is_traced_to_its_pods_too() {
        let finding = Verdict::of("helm-install-timed-out").finding("release-failed").cause("pods-not-ready");
        finding.leads_with("out of memory").says("service down");
    }

    #[test]
    fn the_cause_of_a_timeout_outlives_the_rollback() {
        given_up("timed-out-and-rolled-back")
            .cause("pods-not-ready")
            .leads_with("pull")
            .never_says("raise the timeout");
    }

    #[test]
    fn a_failed_test_is_a_test_and_the_new_version_is_live() {
        let finding = given_up("failed-test").cause("failed-test").leads_with(r"\btest\b");
        finding.says("ledger-balance-check").says("live|serving|running|applied");
    }

    #[test]
    fn a_failed_hook_is_named_with_its_event() {
        given_up("failed-hook").cause("failed-hook").leads_with("ledger-migrate").says("pre-upgrade");
    }

    #[test]
    fn the_finished_pods_of_a_hook_and_a_test_are_no_fault() {
        quiet("passed-hook-and-test").state("ready");
    }

    #[test]
    fn an_immutable_field_leads_in_a_few_words() {
        given_up("immutable-selector").cause("immutable-field").leads_with("selector is immutable");
    }

    #[test]
    fn a_newer_template_error_beats_an_older_failed_revision() {
        let finding = Verdict::of("template-error-after-timeout").alarm("release-failed");
        finding.leads_with(r"mail\.sender must be set").never_says("raise the timeout|cannot pull");
    }
}

mod loops {
    use super::*;

    fn looping(recording: &'static str) -> Finding {
        Verdict::of(recording).state("looping").finding("upgrade-loop")
    }

    #[test]
    fn an_install_loop_is_one_during_an_attempt_and_between_two() {
        for recording in ["install-loop", "install-loop-between-attempts"] {
            looping(recording).leads_with("install").says("crash").never_says("rolled back");
        }
    }

    #[test]
    fn failing_and_rolling_back_is_a_loop_under_a_short_history() {
        looping("rollback-loop").cause("remediation").says("pull");
    }

    #[test]
    fn forced_upgrades_are_a_loop_though_only_two_records_remain() {
        Verdict::of("forced-with-short-history").alarm("upgrade-loop").leads_with("upgrad");
    }

    #[test]
    fn retry_on_failure_is_a_loop_with_no_retries_to_cap() {
        looping("retry-on-failure").says("ledger-migrate").says("RetryOnFailure").never_says("limit remediation");
    }

    #[test]
    fn failures_that_ended_in_success_are_over() {
        quiet("failures-then-success").state("ready");
    }

    #[test]
    fn frequent_deploys_under_a_short_history_are_no_loop() {
        quiet("frequent-deploys").state("ready");
    }

    #[test]
    fn drift_that_flux_reports_needs_no_live_flag() {
        Verdict::of("drift-reported").state("drifted").alarm("drift").says("ledger-settings");
    }

    #[test]
    fn drift_that_was_corrected_once_is_no_fight() {
        quiet("drift-corrected-once").state("ready");
    }

    #[test]
    fn a_drift_fight_is_one_whoever_wrote_last() {
        Verdict::of("drift-fight").alarm("drift-fight").says("currency").says("rates-operator");
        Verdict::of("drift-fight-after-correction").alarm("drift-fight").says("ledger-settings data.currency");
    }
}

mod leftovers {
    use super::*;

    #[test]
    fn what_only_a_failed_revision_made_is_a_stray() {
        Verdict::of("stray-from-failed-revision").alarm("stray-object").leads_with("ledger-exporter");
    }

    #[test]
    fn a_copy_in_another_namespace_is_a_stray_and_its_pods_do_not_count() {
        Verdict::of("stray-in-another-namespace").health("up", 2, 2).alarm("stray-object").leads_with("Deployment");
    }

    #[test]
    fn a_hook_left_from_an_earlier_attempt_is_not_blamed_on_the_new_change() {
        let finding = Verdict::of("leftover-hook").alarm("retries-exhausted").leads_with("ledger-migrate");
        finding.leads_with("left|earlier").never_says("revert the change");
    }

    #[test]
    fn a_moved_release_is_linked_to_its_new_copy() {
        let verdict = Verdict::of("moved-release");
        let new_copy = format!("{}/ledger", verdict.last_namespace());
        verdict.alarm("orphaned-release").says(&new_copy);
    }

    #[test]
    fn a_patch_that_matches_nothing_names_its_target() {
        Verdict::of("patch-matches-nothing").finding("ineffective-setting").says("ledger-server");
    }

    #[test]
    fn a_patch_that_matches_is_not_even_a_note() {
        let verdict = quiet("patch-matches");
        assert!(verdict.findings.is_empty(), "{verdict}");
    }
}

mod objects {
    use super::*;

    #[test]
    fn a_cron_job_whose_last_run_failed_is_degraded_while_the_service_is_up() {
        let verdict = Verdict::of("cron-job-failed").state("degraded").health("up", 2, 2);
        verdict.alarm("object-unhealthy").leads_with("CronJob/ledger-backup").says("exit code 1").says("last worked");
    }

    #[test]
    fn a_failed_run_is_over_once_a_later_one_has_worked() {
        quiet("cron-job-recovered").state("ready").health("up", 2, 2);
    }

    #[test]
    fn a_service_and_an_ingress_that_reach_their_pods_are_not_even_a_note() {
        let verdict = quiet("service-selects-nothing-before").state("ready");
        assert!(verdict.findings.is_empty(), "{verdict}");
    }

    #[test]
    fn a_service_that_selects_no_pod_is_down_and_names_the_label_that_differs() {
        let verdict = Verdict::of("service-selects-nothing").state("down").health("down", 2, 2);
        let finding = verdict.alarm("dangling-reference").cause("no-endpoints");
        finding.leads_with("Service/ledger.*tier=api").says("tier=backend");
    }

    #[test]
    fn a_crashing_pod_is_found_under_a_custom_resource_that_says_ready() {
        let finding = Verdict::of("owned-pod-crashing").alarm("object-unhealthy").cause("crash");
        finding.leads_with("Pod/ledger-db-1").leads_with("Database/ledger-db");
    }

    #[test]
    fn a_timeout_is_traced_to_the_custom_resource_that_is_still_not_ready() {
        let verdict = Verdict::of("timed-out-on-custom-resource").state("stalled").health("up", 2, 2);
        let finding = verdict.alarm("retries-exhausted").cause("object-not-ready").leads_with("Database/ledger-db");
        finding.leads_with("waiting for a snapshot of the volume").never_says("raise the timeout");
    }

    #[test]
    fn health_check_expressions_judge_a_status_that_no_rule_knows() {
        let finding = Verdict::of("health-check-failed").state("degraded").alarm("object-unhealthy");
        finding.leads_with("Database/ledger-db").says("healthCheckExprs");
    }

    #[test]
    fn a_pod_of_an_earlier_template_is_not_blamed_on_the_newest_revision() {
        let verdict = Verdict::of("stateful-set-stuck").state("stalled").health("degraded", 1, 2);
        verdict.finding("retries-exhausted").leads_with("earlier template").says("delete Pod/ledger-1");
    }

    #[test]
    fn both_kustomizations_that_apply_one_helm_release_are_named() {
        let finding = Verdict::of("applied-twice").state("contested").alarm("contested-release").cause("two-appliers");
        finding.leads_with("2 Kustomizations").leads_with("/finance").leads_with("/services");
    }

    #[test]
    fn a_value_that_the_new_chart_no_longer_reads_is_a_note() {
        let finding = quiet("value-no-longer-read").state("ready").finding("ineffective-setting").cause("unread-value");
        finding.leads_with("currency").never_says("replicas");
    }
}
