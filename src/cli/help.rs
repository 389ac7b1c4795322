//! The examples in `--help`, and the help of each command without the flags that all of them take.

use clap::{Command, CommandFactory};

use super::args::Args;

/// The words after `hrtop`, and what they do.
pub type Example = (&'static str, &'static str);

const FIRST_STEPS: &[Example] = &[
    ("--demo", "Try hrtop on a built-in demo cluster"),
    ("", "Open the dashboard, with the worst release first"),
    ("doctor", "List every problem, with its evidence and a next step"),
    ("explain upgrade-loop", "Say what a finding means"),
    ("--contexts 'prod-*'", "Show every production cluster in one list"),
];

const AFTER_FIRST_STEPS: &str = "\
NAME is a HelmRelease or Helm release. If the name is ambiguous, prefix it with hr/ (Flux),
legacy/ (the legacy Helm Operator), helm/ or helm2/.
Exit status: 0 if all is well, 1 if differences or problems were found, 2 on an error or a refusal.";

/// Each belongs to the command that it begins with.
pub const EXAMPLES: &[Example] = &[
    ("open checkout -n shop", "Open one release"),
    ("open deployment/checkout", "Open the release that a workload belongs to"),
    ("list --filter state:down", "List the releases that are down"),
    ("list --filter image:redis", "List the releases that run an image"),
    ("history checkout -n shop", "Show what each revision changed"),
    ("diff manifest checkout", "Show what the newest revision changed"),
    ("diff values checkout --from 15", "Show every change of the values since revision 15"),
    ("diff git vault", "Compare the HelmRelease with Git"),
    ("preview checkout", "Show what Flux would deploy next"),
    ("preview catalog --set image.tag=2.0.0", "Try out a value"),
    ("preview --checkout .", "Show what pushing this clone would do"),
    ("compare storefront --contexts prod-eu,staging", "Compare it in two clusters"),
    ("get values checkout --revision 17", "Print the values of one revision"),
    ("doctor", "Check every release"),
    ("doctor checkout", "Check one release, and its live objects too"),
    ("explain retries-exhausted", "Say what this finding means"),
    ("explain filter", "Say how to write a filter"),
    ("trace cert-manager", "Show why a commit has not reached this release"),
    ("timeline --since 6h", "Show what happened in the last six hours"),
    ("report --since 8h", "Write the report for a shift"),
    ("report checkout", "Write a report on one release"),
    ("reconcile payments", "Apply values that have changed"),
    ("reconcile checkout --reset", "Try again after Flux has given up"),
    ("suspend search --reason 'upgrade loop'", "Stop Flux, and say why"),
    ("resume keycloak --dry-run", "Show what a resume would deploy"),
    ("resume --commit 5d2e9ab", "Resume all that was rolled back from a commit"),
    ("rollback checkout", "Go back to the last revision that worked"),
    ("rollback checkout 17 -n shop --yes", "Roll back from a script"),
    ("rollback --commit 5d2e9ab", "Undo a commit in every release"),
    ("restart mysql", "Replace all its pods"),
    ("restart checkout deployment/checkout", "Replace the pods of one workload"),
    ("cleanup airflow-airflow --dry-run", "Show what would be deleted and what is kept"),
    ("unlock metabase", "Let Helm upgrade again after it was killed"),
    ("fix mysql config-not-rolled", "Run the fix that doctor names"),
    ("restore BACKUP", "Put back what a cleanup deleted"),
    ("completions zsh", "Print the script for zsh"),
    ("man", "Print the page, to save as hrtop.1"),
];

pub fn examples_of(command: &str) -> Vec<Example> {
    EXAMPLES.iter().copied().filter(|(words, _)| words.split(' ').next() == Some(command)).collect()
}

/// The command line, with its examples.
pub fn command() -> Command {
    Args::command().after_help(format!("{}\n{AFTER_FIRST_STEPS}", example_text(FIRST_STEPS)))
}

/// The same for reading arguments. Completions and the manual page keep the flags that this hides.
pub fn parser() -> Command {
    let command = command();
    let shared = command.get_arguments().filter(|argument| argument.is_global_set());
    let hidden = Vec::from_iter(shared.map(|argument| argument.clone().hide(true)));
    command.mut_subcommands(|subcommand| {
        let examples = example_text(&examples_of(subcommand.get_name()));
        let help =
            format!("{examples}\n`hrtop --help` lists the flags of every command, such as -n, -o and --context.");
        // clap passes a global flag down only to a command that does not have it yet.
        subcommand.args(hidden.clone()).after_help(help)
    })
}

fn example_text(examples: &[Example]) -> String {
    let lines =
        examples.iter().map(|(words, purpose)| format!("  # {purpose}\n  {}\n", format!("hrtop {words}").trim_end()));
    format!("Examples:\n{}", String::from_iter(lines))
}
