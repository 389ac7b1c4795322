//! Keeps the manual true to the program. To rewrite its transcripts, set `INSTA_UPDATE=always`.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))).collect()
}

fn output_of(command: &str) -> String {
    let (words, lines) = command.split_once(" | head -n ").map_or((command, None), |(a, b)| (a, b.parse().ok()));
    let output = Hrtop::offline().run(words);
    assert!(words.contains("--demo") && matches!(output.code, Some(0 | 1)), "{output}");
    output.stdout.lines().take(lines.unwrap_or(usize::MAX)).map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The demo's clock is the real one, and a slow machine makes its events older.
fn without_times(text: &str) -> String {
    Regex::new(r"[\dT:-]*\d\d:\d\dZ| +\d+[sm]\b").unwrap().replace_all(text, "").into_owned()
}

#[test]
fn every_transcript_is_what_the_demo_prints() {
    let transcript = Regex::new(r"(?ms)^```console\n\$ hrtop ([^\n]*)\n(.*?)^```").unwrap();
    let mut count = 0;
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        assert_eq!(text.matches("```console").count(), transcript.find_iter(&text).count(), "{page:?}");
        let rewritten = transcript.replace_all(&text, |found: &Captures| {
            count += 1;
            let (whole, [command, written]) = found.extract();
            let printed = output_of(command);
            if without_times(written) == without_times(&printed) {
                return whole.to_owned();
            }
            assert_eq!(std::env::var("INSTA_UPDATE").as_deref(), Ok("always"), "{command} now prints:\n{printed}");
            format!("```console\n$ hrtop {command}\n{printed}```")
        });
        if rewritten != text {
            fs::write(&page, &*rewritten).unwrap();
        }
    }
    assert!(count > 0);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{page:?}: {}", &found[0]);
            let Some(wanted) = found.get(2) else { continue };
            let text = fs::read_to_string(target).unwrap();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(headings.any(|heading| anchor(heading) == wanted.as_str()), "{page:?}: {}", &found[0]);
        }
    }
}

#[test]
fn every_finding_is_explained_with_the_severities_that_its_check_gives() {
    let hrtop = Hrtop::offline();
    let read = |path: &str| fs::read_to_string(root().join(path)).unwrap();
    let refusal = hrtop.run("fix web nonsense --demo").exits(2).stderr;
    let listed = refusal.split_once("possible values: ").unwrap().1.split_once(']').unwrap().0;
    for code in listed.split(',').map(str::trim) {
        let explanation = hrtop.run(&format!("explain {code}")).ok().stdout;
        let severities = explanation.split_once("Severity: ").unwrap().1.split('.').next().unwrap();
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
