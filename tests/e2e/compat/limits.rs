//! Input past a limit is refused by that limit's name, in little memory, and spoils only its own release.

use super::saved::*;
use super::*;

/// With 600 MiB of address space to write to. Every input here would take far more than that if it were read whole.
fn run_capped(hrtop: &Hrtop, words: &str) -> Output {
    run_in_shell(hrtop, &format!("ulimit -d 614400; exec $0 {words}"))
}

/// gzip that inflates to `start` and then that many MiB of `filler`. Its checksum is never reached, so it has none.
fn inflating(start: &str, filler: &[u8], mebibytes: usize) -> Vec<u8> {
    let block = |bytes: &[u8]| {
        let mut block = Vec::with_capacity(1 << 20);
        let mut deflate = flate2::Compress::new(flate2::Compression::default(), false);
        deflate.compress_vec(bytes, &mut block, flate2::FlushCompress::Full).unwrap();
        block
    };
    let mebibyte = block(&filler.repeat((1 << 20) / filler.len()));
    [&gzip("")[..10], &block(start.as_bytes()), &mebibyte.repeat(mebibytes)].concat()
}

#[track_caller]
fn assert_spoils_only_itself(bad: Value, limit: &str) {
    let hrtop = Hrtop::offline();
    save(&hrtop, "dump.json", list_of(&[bad, record(&body("shop", "good", 1))]).to_string());
    let list = run_capped(&hrtop, "list --from-file dump.json -o json").ok().json();
    assert_eq!((&row(&list, "helm/good")["state"], refs(&list).len()), (&json!("ready"), 2));
    let doctor = run_capped(&hrtop, "doctor --live --from-file dump.json -o json").says(limit).json();
    assert!(items(&doctor["findings"]).iter().all(|finding| finding["name"] == "bad"), "{doctor:#}");
}

fn with_manifest(data: &str) -> Value {
    let mut body = body("shop", "bad", 1);
    body["manifest"] = json!(format!("{}{data}", text(&body["manifest"])));
    record(&body)
}

fn multiplying_aliases() -> String {
    let level = |level: usize| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(", "));
    "a0: &a0 text\n".to_owned() + &(1..12).map(level).collect::<String>()
}

#[test]
fn a_record_that_inflates_too_far() {
    let payload = inflating("{\"manifest\": \"", b"a", 2000);
    assert_spoils_only_itself(holding(&body("shop", "bad", 1), &payload), "limit of 64");
}

#[test]
fn a_record_of_too_many_values() {
    let payload = gzip(format!("{{\"config\": [{}0]}}", "{\"a\":1},".repeat(2_000_000)));
    assert_spoils_only_itself(holding(&body("shop", "bad", 1), &payload), "limit of 2000000 values");
}

#[test]
fn a_helm_2_record_of_too_many_hooks() {
    let empty_hook = [6 << 3 | 2, 0];
    let payload = [tiller::field(1, "bad"), empty_hook.repeat(3_000_000)].concat();
    assert_spoils_only_itself(
        tiller::config_map("kube-system", "bad", 1, "DEPLOYED", &payload),
        "limit of 2000000 values",
    );
}

#[test]
fn a_record_nested_too_deep() {
    let payload = gzip(format!("{{\"config\": {}", "[".repeat(100_000)));
    assert_spoils_only_itself(holding(&body("shop", "bad", 1), &payload), "limit of 128 levels");
}

#[test]
fn a_manifest_nested_too_deep() {
    assert_spoils_only_itself(with_manifest(&format!("data:\n{}x\n", "- ".repeat(100_000))), "limit of 100 levels");
}

#[test]
fn a_manifest_whose_aliases_multiply() {
    assert_spoils_only_itself(with_manifest(&multiplying_aliases()), "aliases expand past the limit of 32");
}

#[test]
fn a_file_past_a_limit_is_refused_by_its_name() {
    let hrtop = Hrtop::offline();
    std::fs::File::create(hrtop.home().join("huge")).unwrap().set_len(2 << 30).unwrap();
    save(&hrtop, "small.gz", inflating("a: ", b"a", 2000));
    save(&hrtop, "aliases.yaml", multiplying_aliases());
    save(&hrtop, "deep.yaml", "- ".repeat(100_000));
    save(&hrtop, "many.json", format!("[{}0]", "{\"a\":1},".repeat(3_000_000)));
    for (flag, file, limit) in [
        ("--from-file", "huge", "limit of 512"),
        ("--from-file", "small.gz", "limit of 512"),
        ("--from-file", "aliases.yaml", "limit of 32"),
        ("--from-file", "deep.yaml", "limit of 100 levels"),
        ("--from-file", "many.json", "limit of 30000000 values"),
        ("--config", "huge", "limit of 1"),
        ("--kubeconfig", "huge", "limit of 16"),
        ("--kubeconfig", "aliases.yaml", "limit of 32"),
    ] {
        run_capped(&hrtop, &format!("list {flag} {file}")).exits(2).says(file).says(limit);
    }
}
