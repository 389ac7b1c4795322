//! Keeps the manual's tables true.

use clap::{Command, CommandFactory};

use super::args::Args;

const MANUAL: &str = include_str!("../../docs/commands.md");

/// The cells of each row in the first table under a heading.
fn table(heading: &str) -> Vec<Vec<&'static str>> {
    let section = MANUAL.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
    section
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').skip(1).map(str::trim).collect())
        .collect()
}

fn flags(command: &Command, is_global: bool) -> Vec<String> {
    let own = command.get_arguments().filter(|argument| argument.is_global_set() == is_global);
    own.filter_map(|argument| argument.get_long()).map(|long| format!("`--{long}`")).collect()
}

#[test]
fn the_flags_do_not_clash() {
    Args::command().debug_assert();
}

#[test]
fn the_manual_has_every_command_with_its_flags() {
    let documented =
        |row: Vec<&str>| (row[0].trim_matches('`').split(' ').next().unwrap().to_owned(), row[1].to_owned());
    let actual = |command: &Command| {
        let mut flags = flags(command, false);
        flags.retain(|flag| !["`--dry-run`", "`--yes`", "`--timeout`"].contains(&flag.as_str()));
        (command.get_name().to_owned(), flags.join(" "))
    };
    assert_eq!(
        table("# Commands").into_iter().map(documented).collect::<Vec<_>>(),
        Args::command().get_subcommands().map(actual).collect::<Vec<_>>()
    );
}

#[test]
fn the_manual_has_every_global_flag() {
    let rows = table("## Flags for every command");
    assert_eq!(
        rows.iter().map(|row| row[0].split(',').next().unwrap()).collect::<Vec<_>>(),
        flags(&Args::command(), true)
    );
}

#[test]
fn the_manuals_example_settings_are_valid() {
    let example = include_str!("../../docs/configuration.md").split("```").nth(1).unwrap().trim_start_matches("yaml");
    let config = crate::config::Config::parse(std::path::Path::new("example"), example.into()).unwrap();
    assert!(crate::tui::Look::new(&config).is_ok() && config.is_readonly("prod-eu"));
}
