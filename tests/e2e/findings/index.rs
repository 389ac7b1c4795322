//! Keeps docs/findings true to the binary and to the checks.

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::Path;

use regex::Regex;

use crate::support::*;

fn read(path: &str) -> String {
    read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

#[test]
fn the_index_lists_every_code_with_its_severities_and_a_page_that_explains_it() {
    let refusal = Hrtop::offline().run("fix web nonsense --demo").exits(2).stderr;
    let listed = refusal.split_once("possible values: ").unwrap().1.split_once(']').unwrap().0;
    let codes: BTreeSet<&str> = listed.split(',').map(str::trim).collect();

    let index = read("docs/findings/README.md");
    let rows = Regex::new(r"(?m)^\| \[`([a-z-]+)`\]\(([a-z-]+\.md)#([a-z-]+)\) \|([^|]+)\|").unwrap();
    let rows: Vec<[&str; 4]> = rows.captures_iter(&index).map(|row| row.extract().1).collect();
    assert_eq!(rows.iter().map(|[code, ..]| *code).collect::<BTreeSet<_>>(), codes);
    for [code, page, anchor, severities] in rows {
        assert!(code == anchor && read(&format!("docs/findings/{page}")).contains(&format!("\n## {code}\n")), "{code}");
        let source = read(&format!("src/diagnose/checks/{}.rs", code.replace('-', "_")));
        // What follows the description of the check has to bear it out.
        let check = source.split_once("..Check::of(").unwrap().1.split("#[cfg(test)]").next().unwrap();
        let shared = if check.contains("Broken::finding(") { read("src/diagnose/broken.rs") } else { String::new() };
        for severity in ["Critical", "Warning", "Info"] {
            let is_used = [check, &shared].iter().any(|code| code.contains(&format!("Severity::{severity}")));
            assert_eq!(severities.contains(&severity.to_lowercase()), is_used, "{code} {severity}");
        }
    }
}
