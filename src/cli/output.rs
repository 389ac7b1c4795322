//! Printing: coloured on a terminal, plain in a pipe, and never a control character from the cluster.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use crossterm::style::{ContentStyle, Stylize};
use indicatif::ProgressBar;
use serde_json::Value;

use super::args::Format;
use crate::cluster::BlindSpot;
use crate::json::Json;
use crate::redact::Redacted;
use crate::text::{Line, Tone, is_unsafe, visible};
use crate::view::blind_spot_lines;
use crate::yaml;

/// Exit status 0, 1 and 2. An error or a refusal is 2 as well.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandOutcome {
    Fine,
    /// `diff` found differences, or `doctor` something above a note.
    Found,
    /// The upgrade would fail or cannot be previewed, or the server failed `doctor`. The output has said why.
    Failed,
}

/// A closed pipe means that the reader has what it wanted.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// A line on standard error. If that fails there is nowhere left to say so.
pub fn say(text: &str) {
    writeln!(std::io::stderr(), "{}", visible(text)).ok();
}

pub fn say_error(error: &Redacted<String>) {
    say(&format!("hrtop: {error}"));
}

/// Prints what another crate writes, such as the manual page.
pub fn generated(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> anyhow::Result<CommandOutcome> {
    let mut bytes = Vec::new();
    write(&mut bytes)?;
    print(&String::from_utf8_lossy(&bytes))?;
    Ok(CommandOutcome::Fine)
}

fn painted(line: &Line, is_terminal: bool) -> String {
    if !is_terminal || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        return line.text();
    }
    let plain = ContentStyle::new();
    let style = |tone: Tone| match tone {
        Tone::Plain | Tone::Literal => plain,
        Tone::Dim => plain.dim(),
        Tone::Strong => plain.bold(),
        Tone::Accent | Tone::Key => plain.dark_cyan(),
        Tone::Good => plain.dark_green(),
        Tone::Warn => plain.dark_yellow(),
        Tone::Bad => plain.dark_red(),
        Tone::Masked => plain.dark_magenta(),
    };
    line.spans.iter().map(|span| style(span.tone).apply(&span.text).to_string()).collect()
}

pub fn print_lines(lines: impl IntoIterator<Item = Line>) -> anyhow::Result<()> {
    let is_terminal = std::io::stdout().is_terminal();
    print(&lines.into_iter().map(|line| painted(&line, is_terminal) + "\n").collect::<String>())
}

pub fn say_lines(lines: impl IntoIterator<Item = Line>) {
    let is_terminal = std::io::stderr().is_terminal();
    for line in lines {
        writeln!(std::io::stderr(), "{}", painted(&line, is_terminal)).ok();
    }
}

impl Format {
    /// In a table, what could not be read goes to standard error, so that it does not pass for a row.
    pub fn print(
        self,
        blind_spots: &[BlindSpot],
        data: impl FnOnce() -> Value,
        lines: impl FnOnce() -> Vec<Line>,
    ) -> anyhow::Result<()> {
        let encode: fn(&Value) -> String = match self {
            Format::Json => json_text,
            Format::Yaml => yaml::to_string,
            Format::Table | Format::Markdown => {
                print_lines(lines())?;
                say_lines(blind_spot_lines(blind_spots));
                return Ok(());
            }
        };
        let mut data = data();
        data.put(&["blindSpots"], serde_json::to_value(blind_spots)?);
        print(&encode(&data))
    }
}

/// JSON requires escapes only below the space, and a terminal obeys more than that.
fn json_text(data: &Value) -> String {
    let mut text = String::new();
    for character in format!("{data:#}\n").chars() {
        if is_unsafe(character) && character != '\n' {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}

/// Shows on a terminal's standard error until it is dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn new(message: &'static str) -> Self {
        let bar = ProgressBar::new_spinner().with_message(message);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }

    pub fn say(&self, message: String) {
        self.0.set_message(visible(&message).into_owned());
    }

    /// Runs something that prints, with the spinner out of its way.
    pub fn pause(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
