//! Child processes that see none of the user's settings, cannot hang a test, and die with it.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A command whose environment holds only PATH and a home of its own: no proxy, no kubeconfig.
pub fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", home).current_dir(home);
    command
}

/// Sends a signal, such as `TERM`, to a process that the test started.
pub fn signal(pid: u32, name: &str) {
    let sent = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(sent.unwrap().success(), "could not signal {pid}");
}

pub struct Process {
    child: Child,
    command: String,
    streams: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let streams = TempDir::new().unwrap();
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.collect::<Vec<_>>().join(" ".as_ref());
        let child = command
            .stdin(Stdio::null())
            .stdout(File::create(streams.path().join("out")).unwrap())
            .stderr(File::create(streams.path().join("err")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", line.display()));
        Self { child, command: line.to_string_lossy().into_owned(), streams }
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    /// What it has printed so far.
    pub fn output(&self) -> Output {
        let read = |name| String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned();
        Output { command: self.command.clone(), code: None, stdout: read("out"), stderr: read("err") }
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let Some(status) = super::poll(|| self.child.try_wait().unwrap()) else {
            panic!("still running: {}", self.output());
        };
        Output { code: status.code(), ..self.output() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Output {
    command: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that either stream holds `needle`, in any case.
    #[track_caller]
    pub fn says(self, needle: &str) -> Self {
        let said = self.text().to_lowercase().contains(&needle.to_lowercase());
        assert!(said, "expected {needle:?} from {self}");
        self
    }

    /// Both streams together.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (exit {:?})\n{}", self.command, self.code, self.text())
    }
}
