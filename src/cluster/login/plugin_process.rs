//! Runs a credential plugin once, and lets the user see and answer it if it turns out to need them.

use std::io::{self, IsTerminal, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

use super::prompt::{LoginPrompt, Turn, dashboard, take_turn};
use crate::text::{clip, one_line};

/// A plugin that has printed something and is still running after this long is taken to be waiting for the user.
const PROMPT_DELAY: Duration = Duration::from_secs(1);
/// How long a plugin may take while there is someone to answer it.
const ATTENDED_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long to wait for the last output of a plugin that has ended. A browser that it started may keep the pipe open.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(200);
const MESSAGE_COLUMNS: usize = 400;
const CTRL_C: u8 = 3;
/// A shell gives these statuses to a command that it cannot start.
const NOT_EXECUTABLE: &[u8] = b"126";
const NOT_FOUND: &[u8] = b"127";
/// Runs a plugin in a pseudo-terminal, but keeps its answer off it until it has ended. Then come the status and the
/// answer, each after a NUL byte. Hang-ups are ignored, so that a browser which the plugin starts outlives it.
const WRAPPER: &str = r#"trap '' HUP; answer=$("$@" <"$0"); printf '\0%s\0%s\0' "$?" "$answer""#;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Invocation {
    pub command: String,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Whether it has been told that it may read standard input.
    pub is_interactive: bool,
}

impl Invocation {
    fn command(&self) -> Command {
        let mut command = Command::new(&self.command);
        command.args(&self.arguments).envs(self.variables.iter().cloned()).stdout(Stdio::piped());
        command
    }
}

pub enum Ending {
    /// With its standard output.
    Answered(Vec<u8>),
    NotStarted(String),
    /// With what it printed for the user.
    Failed(String),
    TimedOut,
    Dismissed,
}

/// Gives the plugin the terminal, as kubectl does. The caller holds the turn.
pub async fn run_attached(invocation: &Invocation) -> anyhow::Result<Ending> {
    let process = match invocation.command().spawn() {
        Ok(child) => Process(child),
        Err(error) => return Ok(Ending::NotStarted(error.to_string())),
    };
    let Ok(answer) = tokio::time::timeout(ATTENDED_TIMEOUT, process.answer()).await else {
        return Ok(Ending::TimedOut);
    };
    Ok(answer?.map_or(Ending::Failed(String::new()), Ending::Answered))
}

/// Runs a plugin that reads no input. It may still print a code for the user to enter elsewhere.
pub async fn run_detached(invocation: &Invocation, context: &str, timeout: Duration) -> anyhow::Result<Ending> {
    let mut child = match invocation.command().stdin(Stdio::null()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Ending::NotStarted(error.to_string())),
    };
    let mut printed = read_in_thread(child.stderr.take());
    let mut relay = PromptRelay::new(context, true, timeout);
    let mut answer = std::pin::pin!(Process(child).answer());
    let answer = loop {
        tokio::select! {
            answer = &mut answer => break answer?,
            Some(chunk) = printed.recv() => relay.print(&chunk),
            event = relay.next() => match event {
                RelayEvent::Typed(_) => {}
                RelayEvent::Ended(ending) => return Ok(ending),
            },
        }
    };
    if let Some(answer) = answer {
        return Ok(Ending::Answered(answer));
    }
    while let Ok(Some(chunk)) = tokio::time::timeout(LAST_OUTPUT_WAIT, printed.recv()).await {
        relay.print(&chunk);
    }
    Ok(Ending::Failed(relay.message()))
}

/// Gives the plugin a terminal of its own, so that it cannot draw over the dashboard or take its keys, not even
/// through `/dev/tty`.
pub async fn run_behind_dashboard(
    invocation: &Invocation,
    context: &str,
    may_prompt: bool,
    timeout: Duration,
) -> anyhow::Result<Ending> {
    let mut process = TerminalProcess::start(invocation)?;
    let mut printed = read_in_thread(Some(process.terminal.try_clone_reader()?));
    let mut relay = PromptRelay::new(context, may_prompt, timeout);
    // Everything from the first NUL byte on. It holds the token, so it is never shown.
    let mut trailer = Vec::new();
    loop {
        tokio::select! {
            chunk = printed.recv() => {
                let Some(chunk) = chunk else { return Ok(Ending::Failed(relay.message())) };
                let visible = if trailer.is_empty() { memchr::memchr(0, &chunk).unwrap_or(chunk.len()) } else { 0 };
                let (for_user, rest) = chunk.split_at(visible);
                relay.print(for_user);
                trailer.extend_from_slice(rest);
            }
            event = relay.next() => match event {
                RelayEvent::Typed(keys) => process.keyboard.write_all(&keys)?,
                RelayEvent::Ended(ending) => return Ok(ending),
            },
        }
        let parts: Vec<&[u8]> = trailer.split(|byte| *byte == 0).collect();
        if let [_, status, answer, _, ..] = parts.as_slice() {
            process.has_ended = true;
            return Ok(match *status {
                b"0" => Ending::Answered(answer.to_vec()),
                NOT_EXECUTABLE | NOT_FOUND => Ending::NotStarted(relay.message()),
                _ => Ending::Failed(relay.message()),
            });
        }
    }
}

/// A plugin that is ended if nobody waits for it any more.
struct Process(Child);

impl Process {
    /// Its standard output, or `None` if it failed.
    async fn answer(mut self) -> io::Result<Option<Vec<u8>>> {
        let mut output = read_in_thread(self.0.stdout.take());
        let mut answer = Vec::new();
        while let Some(chunk) = output.recv().await {
            answer.extend(chunk);
        }
        loop {
            if let Some(status) = self.0.try_wait()? {
                return Ok(if status.success() { Some(answer) } else { None });
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A plugin in a pseudo-terminal.
struct TerminalProcess {
    terminal: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    has_ended: bool,
}

impl TerminalProcess {
    fn start(invocation: &Invocation) -> anyhow::Result<Self> {
        let input = if invocation.is_interactive { "/dev/tty" } else { "/dev/null" };
        let mut command = CommandBuilder::new("/bin/sh");
        command.args(["-c", WRAPPER, input, &invocation.command]);
        command.args(&invocation.arguments);
        command.cwd(std::env::current_dir()?);
        for (name, value) in &invocation.variables {
            command.env(name, value);
        }
        let pair = native_pty_system().openpty(PtySize::default())?;
        let mut child = pair.slave.spawn_command(command)?;
        std::thread::spawn(move || child.wait().ok());
        Ok(Self { keyboard: pair.master.take_writer()?, terminal: pair.master, has_ended: false })
    }
}

impl Drop for TerminalProcess {
    fn drop(&mut self) {
        if !self.has_ended {
            // This reaches the plugin's own children too. It fails only if they have all ended.
            self.keyboard.write_all(&[CTRL_C]).ok();
        }
    }
}

/// Holds back what a plugin prints until it is clear that it waits for the user, and that it is its turn.
struct PromptRelay {
    context: String,
    may_prompt: bool,
    printed: Vec<u8>,
    first_printed_at: Option<Instant>,
    deadline: Instant,
    shown: Option<(Turn, PromptScreen)>,
}

enum PromptScreen {
    StandardError,
    Dashboard { output: UnboundedSender<Vec<u8>>, input: UnboundedReceiver<Vec<u8>> },
}

enum RelayEvent {
    Typed(Vec<u8>),
    Ended(Ending),
}

impl PromptRelay {
    fn new(context: &str, may_prompt: bool, timeout: Duration) -> Self {
        // A plugin may open a browser without printing anything.
        let is_attended = may_prompt && (dashboard().is_some() || io::stderr().is_terminal());
        let deadline = Instant::now() + if is_attended { ATTENDED_TIMEOUT } else { timeout };
        Self { context: context.into(), may_prompt, printed: Vec::new(), first_printed_at: None, deadline, shown: None }
    }

    fn print(&mut self, chunk: &[u8]) {
        if chunk.is_empty() {
            return;
        }
        self.printed.extend_from_slice(chunk);
        self.first_printed_at.get_or_insert_with(Instant::now);
        if let Some((_, screen)) = &self.shown {
            screen.show(chunk);
        }
    }

    fn message(&self) -> String {
        clip(&one_line(&String::from_utf8_lossy(&self.printed)), MESSAGE_COLUMNS).into_owned()
    }

    /// This may be cancelled and called again.
    async fn next(&mut self) -> RelayEvent {
        if self.may_prompt
            && self.shown.is_none()
            && let Some(first_printed_at) = self.first_printed_at
        {
            sleep_until(first_printed_at + PROMPT_DELAY).await;
            let turn = take_turn().await;
            let screen = PromptScreen::open(&self.context);
            screen.show(&self.printed);
            self.shown = Some((turn, screen));
            self.deadline = Instant::now() + ATTENDED_TIMEOUT;
        }
        let Some((_, PromptScreen::Dashboard { input, .. })) = &mut self.shown else {
            sleep_until(self.deadline).await;
            return RelayEvent::Ended(Ending::TimedOut);
        };
        match tokio::time::timeout_at(self.deadline, input.recv()).await {
            Ok(Some(keys)) => RelayEvent::Typed(keys),
            Ok(None) => RelayEvent::Ended(Ending::Dismissed),
            Err(_) => RelayEvent::Ended(Ending::TimedOut),
        }
    }
}

impl PromptScreen {
    fn open(context: &str) -> Self {
        let Some(dashboard) = dashboard() else { return Self::StandardError };
        let (output, from_plugin) = mpsc::unbounded_channel();
        let (to_plugin, input) = mpsc::unbounded_channel();
        // If the dashboard has just closed, the prompt is dropped, and that ends the login.
        dashboard.send(LoginPrompt { context: context.into(), output: from_plugin, input: to_plugin }).ok();
        Self::Dashboard { output, input }
    }

    /// If the screen is gone, there is no one to tell.
    fn show(&self, text: &[u8]) {
        match self {
            Self::StandardError => io::stderr().write_all(text).unwrap_or_default(),
            Self::Dashboard { output, .. } => output.send(text.to_vec()).unwrap_or_default(),
        }
    }
}

/// The chunks of a pipe or a terminal, until it closes.
fn read_in_thread(source: Option<impl Read + Send + 'static>) -> UnboundedReceiver<Vec<u8>> {
    let (sender, chunks) = mpsc::unbounded_channel();
    let Some(mut source) = source else { return chunks };
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            // Reading goes on without a receiver, because a closed pipe could end a browser that the plugin started.
            sender.send(buffer.iter().take(count).copied().collect()).ok();
        }
    });
    chunks
}
