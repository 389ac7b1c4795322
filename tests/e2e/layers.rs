//! Each module uses only those below it.

use std::path::{Path, PathBuf};

use regex::Regex;

const TOP_DOWN: [&str; 21] = [
    "cli",
    "tui",
    "demo",
    "view",
    "redact",
    "query",
    "workspace",
    "session",
    "action",
    "diagnose",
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

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|ending| ending == "rs"))
        .collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |module: &str| {
        TOP_DOWN
            .iter()
            .position(|known| *known == module)
            .unwrap_or_else(|| panic!("{module} has no place in the order"))
    };
    let (paths, words) = (Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap(), Regex::new(r"[{,]?\s*(\w+)").unwrap());
    for file in sources(&root).into_iter().filter(|file| *file != root.join("main.rs")) {
        let module = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().to_owned();
        let text = std::fs::read_to_string(&file).unwrap();
        for path in paths.captures_iter(&text) {
            for used in words
                .captures_iter(&path[1])
                .map(|word| word[1].to_owned())
                .filter(|word| TOP_DOWN.contains(&word.as_str()))
            {
                assert!(rank(&used) >= rank(&module), "{} uses {used}, which is above it", file.display());
            }
        }
        for (name, allowed) in CONFINED {
            assert!(
                allowed.contains(&module.as_str()) || !text.contains(&format!("{name}::")),
                "{} uses {name}",
                file.display()
            );
        }
    }
}
