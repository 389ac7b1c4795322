//! Writes the reference from the code, and keeps the examples true. To accept a change, set `INSTA_UPDATE=always`.

use std::path::Path;

use clap::{Arg, Command, FromArgMatches};

use super::args::Args;
use super::help::{EXAMPLES, command, examples_of, parser};
use crate::view::Subject;

const INTRODUCTION: &str = "\
# Reference

This page is generated from the code. `hrtop COMMAND --help`, `hrtop explain` and the keys `?` and `I` show the same texts.

[Commands](#commands) · [Keys](#keys) · [States](#states) · [Objects](#objects) · [Incidents](#incidents) ·
[Filter](#filter) · [Findings](#findings)
";

const ABOUT_KEYS: &str = "\
The name in the last column is the one to use in the [settings](setup.md#settings). `Ctrl-C` quits from any screen, and
`Ctrl-Z` puts hrtop in the background.
";

fn argument_row(argument: &Arg) -> String {
    let value =
        argument.get_value_names().and_then(|names| names.first()).filter(|_| argument.get_action().takes_values());
    let mut spellings = Vec::from_iter(argument.get_short().map(|short| format!("-{short}")));
    spellings.extend(argument.get_long_and_visible_aliases().into_iter().flatten().map(|long| format!("--{long}")));
    let usage = format!("{} {}", spellings.join(", "), value.map_or("", |name| name.as_str()));
    let mut help = argument.get_help().unwrap().to_string().replace('|', "\\|").replace('<', "\\<").replace('*', "\\*");
    if value.is_some() {
        let choices = Vec::from_iter(argument.get_possible_values().iter().map(|choice| choice.get_name().to_owned()));
        if !choices.is_empty() && !argument.is_hide_possible_values_set() {
            help += &format!(": {}", choices.join(", "));
        }
        if let Some(default) = argument.get_default_values().first().filter(|default| !default.is_empty()) {
            help += &format!(" [default: {}]", default.display());
        }
    }
    format!("| `{}` | {help} |\n", usage.trim())
}

fn argument_table(command: &Command, is_global: bool) -> String {
    let own = command.get_arguments().filter(|argument| argument.is_global_set() == is_global);
    let rows = String::from_iter(own.map(argument_row));
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn commands() -> String {
    let root = command();
    let mut text = String::from("`hrtop` without a command opens the dashboard, and takes the flags of `open`.\n");
    for subcommand in root.get_subcommands() {
        let name = subcommand.get_name();
        let examples =
            String::from_iter(examples_of(name).iter().map(|(words, purpose)| format!("hrtop {words}  # {purpose}\n")));
        let (about, arguments) = (subcommand.get_about().unwrap(), argument_table(subcommand, false));
        text += &format!("\n### hrtop {name}\n\n{about}.\n\n```sh\n{examples}```\n{arguments}");
    }
    text + "\n### Flags of every command\n" + &argument_table(&root, true)
}

fn reference() -> String {
    let mut text =
        format!("{INTRODUCTION}\n## Commands\n\n{}\n## Keys\n\n{ABOUT_KEYS}{}", commands(), crate::tui::reference());
    for topic in Subject::TOPICS {
        let (initial, rest) = topic.name().split_at(1);
        text += &format!("\n## {}{rest}\n\n{}", initial.to_uppercase(), topic.text());
    }
    let findings = || Subject::all().filter(|subject| matches!(subject, Subject::Finding(_)));
    text += "\n## Findings\n\n";
    text.extend(findings().map(|it| format!("- [`{0}`](#{0}): {1}\n", it.name(), it.summary())));
    text.extend(findings().map(|finding| format!("\n#{}", finding.markdown())));
    text
}

#[test]
fn the_reference_is_what_the_code_says() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md");
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        std::fs::write(&path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "run the tests with INSTA_UPDATE=always");
}

#[test]
fn the_flags_do_not_clash() {
    parser().debug_assert();
}

#[test]
fn each_commands_help_has_an_example_and_no_global_flag() {
    for subcommand in command().get_subcommands() {
        let name = subcommand.get_name();
        let help = parser().try_get_matches_from(["hrtop", name, "--help"]).unwrap_err().to_string();
        assert!(help.contains(&format!("\n  hrtop {name}")) && !help.contains("--kubeconfig"), "{help}");
    }
}

#[test]
fn every_example_is_accepted() {
    for (words, _) in EXAMPLES {
        // Quoted text is one argument.
        let arguments = words.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
            0 => Vec::from_iter(part.split_whitespace()),
            _ => vec![part],
        });
        let parsed = parser().try_get_matches_from(["hrtop"].into_iter().chain(arguments));
        assert!(parsed.is_ok(), "{words}: {}", parsed.unwrap_err());
    }
}

#[test]
fn a_global_flag_counts_before_and_after_the_command() {
    for words in [["hrtop", "-n", "shop", "list", "-o", "json"], ["hrtop", "-o", "json", "list", "-n", "shop"]] {
        let Args { global, .. } = Args::from_arg_matches(&parser().get_matches_from(words)).unwrap();
        assert!(global.namespace == ["shop"] && global.output == super::args::Format::Json);
    }
}

#[test]
fn the_manuals_example_settings_are_valid() {
    let example = include_str!("../../docs/setup.md").split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    let config = crate::config::Config::parse(Path::new("example"), example.into()).unwrap();
    assert!(crate::tui::Look::new(&config).is_ok() && config.is_readonly("prod-eu"));
}
