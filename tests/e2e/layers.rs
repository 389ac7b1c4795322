//! Each module uses only those below it, no files use each other in a circle, and front ends see no secrets.

mod imports;

use std::path::{Path, PathBuf};

use regex::Regex;

const TOP_DOWN: [&str; 23] = [
    "cli",
    "tui",
    "demo",
    "view",
    "app",
    "redact",
    "query",
    "workspace",
    "session",
    "action",
    "diagnose",
    "render",
    "diff",
    "store",
    "flux",
    "helm",
    "k8s",
    "cluster",
    "config",
    "secrets",
    "yaml",
    "json",
    "text",
];
/// Crates that only these modules may name.
const CONFINED: [(&str, &[&str]); 3] = [("ratatui", &["tui"]), ("crossterm", &["tui", "cli"]), ("kube", &["cluster"])];

/// The modules that show things to people.
const FRONT_ENDS: [&str; 3] = ["cli", "tui", "view"];
/// Each is a way to get at data that has not been through a `Redactor`, or to pass data off as redacted. The compiler
/// keeps an `App` from leading to any of them. This keeps a front end from opening a connection of its own.
const DOORS: [&str; 7] = [
    r"\w*unredacted\w*",
    r"\b(Secrets|Mask|Redact|vouch)\b",
    r"\bsecrets::|\.secrets\(",
    r"\b(Workspace|Session|Snapshot|Diagnosed|Fleet|Client|Journal::)\b",
    r"\.(home_)?sessions?\(",
    r"\.(reader|client|snapshots?)\(",
    r"\baction::(plan|execute)\b",
];

struct SourceFile {
    path: PathBuf,
    /// The top-level module that it belongs to.
    module: String,
    text: String,
}

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            files.push(path);
        }
    }
    files
}

/// All but `main.rs`, which is above every module.
fn source_files() -> Vec<SourceFile> {
    let mut files = Vec::new();
    for full_path in rust_files(&source_folder()) {
        let path = full_path.strip_prefix(source_folder()).unwrap().to_owned();
        let module = path.iter().next().unwrap().to_str().unwrap().to_owned();
        if module != "main.rs" {
            files.push(SourceFile { path, module, text: std::fs::read_to_string(full_path).unwrap() });
        }
    }
    files
}

fn rank(module: &str) -> usize {
    let rank = TOP_DOWN.iter().position(|known| *known == module);
    rank.unwrap_or_else(|| panic!("{module} has no place in the order"))
}

#[test]
fn each_module_uses_only_those_below_it() {
    let paths = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    let words = Regex::new(r"\w+").unwrap();
    for SourceFile { path, module, text } in source_files() {
        for found in paths.captures_iter(&text) {
            for used in words.find_iter(&found[1]).map(|word| word.as_str()).filter(|word| TOP_DOWN.contains(word)) {
                assert!(rank(used) >= rank(&module), "{} uses {used}, which is above it", path.display());
            }
        }
        for (name, allowed) in CONFINED {
            let is_named = text.contains(&format!("{name}::"));
            assert!(!is_named || allowed.contains(&module.as_str()), "{} uses {name}", path.display());
        }
    }
}

#[test]
fn no_files_use_each_other_in_a_circle() {
    let graph = imports::graph(&source_folder());
    assert!(graph[Path::new("tui/runtime.rs")].contains(Path::new("tui/draw/frame.rs")), "imports were not followed");
    let mut report = String::new();
    for circle in imports::circles(&graph) {
        for file in &circle {
            let within: Vec<&PathBuf> = graph[*file].iter().filter(|used| circle.contains(used)).collect();
            report += &format!("{} uses {within:?}\n", file.display());
        }
        report.push('\n');
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn front_ends_get_data_only_from_a_redactor() {
    let doors = Regex::new(&DOORS.join("|")).unwrap();
    let graph = imports::graph(&source_folder());
    let mut opened = Vec::new();
    // Tests are not in the graph. They may make up data of their own.
    for SourceFile { path, module, text } in source_files().iter().filter(|file| graph.contains_key(&file.path)) {
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for line in code.filter(|line| FRONT_ENDS.contains(&module.as_str()) && doors.is_match(line)) {
            opened.push(format!("{}: {}", path.display(), line.trim()));
        }
    }
    assert!(opened.is_empty(), "{}", opened.join("\n"));
}

/// A field that an implementation does not name would be shown as it is, and the compiler would not say so.
#[test]
fn every_redact_implementation_names_all_the_fields_of_its_type() {
    let implementation = Regex::new(r"(?ms)^impl Redact for (\S+) \{$(.*?)^\}").unwrap();
    let has_rest = Regex::new(r"\.\.\s*[})]").unwrap();
    // These have no fields, or are made anew, or list their fields where the private ones can be seen.
    let whole = ["String", "Value", "Arc<Value>", "Sentence", "Step"];
    let mut checked = 0;
    for SourceFile { text, .. } in source_files() {
        for (_, [name, body]) in implementation.captures_iter(&text).map(|found| found.extract()) {
            let takes_apart = body.contains(" = self;") || body.contains("match self {");
            assert!(
                (takes_apart || whole.contains(&name)) && !has_rest.is_match(body),
                "{name} does not name its fields"
            );
            checked += 1;
        }
        // The macro takes no `..`, so the compiler checks these.
        checked += text.matches("\nredact!(").count();
    }
    assert!(checked > 40, "the implementations were not found");
}

/// A renamed door would otherwise drop out of the test above without anyone noticing.
#[test]
fn every_way_to_see_inside_a_read_is_a_known_door() {
    let loaded = std::fs::read_to_string(source_folder().join("secrets/loaded.rs")).unwrap();
    let methods = Regex::new(r"pub fn (\w+)").unwrap();
    let doors = Regex::new(&DOORS.join("|")).unwrap();
    let names = methods.captures_iter(&loaded).map(|found| found[1].to_owned());
    let others: Vec<String> = names.filter(|name| !doors.is_match(&format!(".{name}("))).collect();
    // Neither can be called without a `Secrets`.
    assert_eq!(others, ["open", "new"]);
}
