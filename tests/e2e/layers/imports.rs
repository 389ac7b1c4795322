//! Works out which source file uses which. A name that a module only passes on counts for the file that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, Macro, Meta, UseTree, Visibility};

/// The names on the way to a module or an item. For a module, it starts below the crate's root.
type NamePath = Vec<String>;

/// For each file, the files whose items it uses. The paths are relative to the source folder.
pub type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

/// Test modules are left out.
pub fn graph(source_folder: &Path) -> Graph {
    let mut tree = ModuleTree::default();
    tree.read(source_folder, NamePath::new(), "main.rs".into());
    let mut graph = Graph::new();
    for (name, module) in &tree.modules {
        let mut used = BTreeSet::new();
        for path in &module.used {
            if let Some(Resolved::ItemIn(owner)) = tree.resolve(name, path, Position::End)
                && owner != *name
            {
                used.insert(tree.modules[&owner].file.clone());
            }
        }
        graph.insert(module.file.clone(), used);
    }
    graph
}

/// Each group holds files that can all reach each other.
pub fn circles(graph: &Graph) -> BTreeSet<BTreeSet<&PathBuf>> {
    let reach: BTreeMap<&PathBuf, BTreeSet<&PathBuf>> =
        graph.keys().map(|file| (file, reachable(graph, file))).collect();
    let mut circles = BTreeSet::new();
    for (file, reached) in &reach {
        if reached.contains(file) {
            circles.insert(reached.iter().copied().filter(|other| reach[other].contains(file)).collect());
        }
    }
    circles
}

fn reachable<'a>(graph: &'a Graph, start: &PathBuf) -> BTreeSet<&'a PathBuf> {
    let mut reached = BTreeSet::new();
    let mut waiting: Vec<&PathBuf> = graph[start].iter().collect();
    while let Some(file) = waiting.pop() {
        let is_new = reached.insert(file);
        if is_new {
            waiting.extend(&graph[file]);
        }
    }
    reached
}

#[derive(Default)]
struct ModuleTree {
    modules: BTreeMap<NamePath, Module>,
}

#[derive(Default)]
struct Module {
    file: PathBuf,
    children: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, NamePath>,
    /// Every path that its own code names, as it is written.
    used: Vec<NamePath>,
}

enum Resolved {
    Module(NamePath),
    ItemIn(NamePath),
}

/// A module and a function can share a name. At the end of a path, it means the function.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    End,
    Inside,
}

impl ModuleTree {
    fn read(&mut self, source_folder: &Path, name: NamePath, file: PathBuf) {
        let syntax = syn::parse_file(&std::fs::read_to_string(source_folder.join(&file)).unwrap()).unwrap();
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syntax);
        for child in &module.children {
            let child_name = [name.as_slice(), std::slice::from_ref(child)].concat();
            let stem = PathBuf::from_iter(&child_name);
            let flat = stem.with_extension("rs");
            let child_file = if source_folder.join(&flat).exists() { flat } else { stem.join("mod.rs") };
            self.read(source_folder, child_name, child_file);
        }
        self.modules.insert(name, module);
    }

    /// Returns `None` for a path that leads into another crate.
    fn resolve(&self, from: &NamePath, path: &[String], end: Position) -> Option<Resolved> {
        let mut current = from.clone();
        for (index, name) in path.iter().enumerate() {
            let position = if index + 1 == path.len() { end } else { Position::Inside };
            match self.step(&current, name, position)? {
                Resolved::Module(next) => current = next,
                Resolved::ItemIn(owner) => return Some(Resolved::ItemIn(owner)),
            }
        }
        Some(Resolved::Module(current))
    }

    fn step(&self, from: &NamePath, name: &str, position: Position) -> Option<Resolved> {
        let module = &self.modules[from];
        // `use anyhow::anyhow` gives a name to something in a crate of the same name.
        let import = module.imports.get(name).filter(|path| position == Position::End || path[0] != name);
        if name == "crate" {
            Some(Resolved::Module(NamePath::new()))
        } else if name == "self" {
            Some(Resolved::Module(from.clone()))
        } else if name == "super" {
            Some(Resolved::Module(from.split_last()?.1.to_vec()))
        } else if module.children.contains(name) && (position == Position::Inside || import.is_none()) {
            Some(Resolved::Module([from.as_slice(), &[name.to_owned()]].concat()))
        } else if let Some(path) = import.filter(|path| **path != [name]) {
            self.resolve(from, path, position)
        } else {
            Some(Resolved::ItemIn(from.clone()))
        }
    }
}

impl Module {
    fn add_imports(&mut self, prefix: &[String], tree: &UseTree, is_passed_on: bool) {
        let extended = |name: String| [prefix, &[name]].concat();
        let (name, path) = match tree {
            UseTree::Path(step) => {
                return self.add_imports(&extended(step.ident.to_string()), &step.tree, is_passed_on);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(prefix, tree, is_passed_on);
                }
                return;
            }
            UseTree::Name(last) if last.ident == "self" => (prefix.last().unwrap().clone(), prefix.to_vec()),
            UseTree::Name(last) => (last.ident.to_string(), extended(last.ident.to_string())),
            UseTree::Rename(last) => (last.rename.to_string(), extended(last.ident.to_string())),
            UseTree::Glob(_) => {
                let is_ours = ["crate", "super", "self"].contains(&prefix[0].as_str());
                assert!(!is_ours, "{} hides what it uses behind a glob", self.file.display());
                return;
            }
        };
        if !is_passed_on {
            self.used.push(path.clone());
        }
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Use(import) if is_for_tests(&import.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.insert(module.ident.to_string());
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_use(&mut self, import: &ItemUse) {
        self.add_imports(&[], &import.tree, !matches!(import.vis, Visibility::Inherited));
    }

    /// The path in `pub(super)` uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no syntax tree, so their paths are found in the text.
    fn visit_macro(&mut self, call: &Macro) {
        static PATHS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+(?: :: \w+)+").unwrap());
        for path in PATHS.find_iter(&call.tokens.to_string()) {
            self.used.push(path.as_str().split(" :: ").map(str::to_owned).collect());
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        Meta::Path(_) | Meta::NameValue(_) => false,
    })
}

#[test]
fn a_circle_is_found_through_a_re_export_and_a_macro_but_not_through_tests() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("main.rs", "mod shop;"),
        ("shop/mod.rs", "mod cart; mod item; mod till; pub use cart::{Cart, cart}; pub use till::Till;"),
        ("shop/cart.rs", "use super::item; pub struct Cart(item::Item); pub fn cart() {}"),
        ("shop/item.rs", "pub struct Item; m!(super::cart()); #[cfg(test)] mod t { use crate::shop::Till; }"),
        ("shop/till.rs", "use crate::shop::Cart; pub struct Till(Cart);"),
    ];
    std::fs::create_dir(folder.path().join("shop")).unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(format!("{:?}", circles(&graph(folder.path()))), r#"{{"shop/cart.rs", "shop/item.rs"}}"#);
}
