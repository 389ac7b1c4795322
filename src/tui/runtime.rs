//! The loop: sleep until something happens, take input first, and draw once.

use std::fs::File;
use std::io::{self, Write};
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use anyhow::bail;
use crossterm::event::Event;
use futures::FutureExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::draw;
use super::launch::Launch;
use super::login_screen::converse;
use super::message::{Message, TerminalEffect};
use super::runner::EffectRunner;
use super::terminal::{Terminal, read_input};
use crate::cluster::{LoginPrompt, Prompts};
use crate::text::{Line, Tone};

/// Ages count in seconds.
const TICK: Duration = Duration::from_secs(1);
/// A plan shows its key as soon as that counts.
const DIALOG_TICK: Duration = Duration::from_millis(250);
/// News from the cluster is drawn no more often than this. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
const LONGEST_BATCH: usize = 64;

/// `signals` asks the dashboard to quit. However the loop ends, running actions end their records and are journalled.
pub async fn run(launch: Launch, prompts: Prompts, signals: &mut UnboundedReceiver<()>) -> anyhow::Result<()> {
    let mut event_loop = EventLoop::start(launch, prompts, signals)?;
    let outcome = AssertUnwindSafe(event_loop.run()).catch_unwind().await;
    let EventLoop { terminal, runner, mut interruptions, prompts, .. } = event_loop;
    drop((terminal, prompts));
    runner.stop_actions().await;
    match (outcome, interruptions.panics.try_recv()) {
        (Ok(outcome), _) => Ok(outcome?),
        (Err(_), place) => bail!("the dashboard failed because of a bug in hrtop, at {}", place.unwrap_or_default()),
    }
}

struct EventLoop<'a> {
    interruptions: Interruptions<'a>,
    terminal: Terminal,
    /// Once the terminal is gone, the loop goes on only so that running actions can end cleanly.
    has_terminal: bool,
    runner: EffectRunner,
    input: UnboundedReceiver<(Event, Instant)>,
    prompts: Prompts,
    frame_log: FrameLog,
    drawn_at: Instant,
    /// Something has changed that is not on screen yet.
    is_dirty: bool,
}

/// Why the loop woke up.
enum Wakeup {
    /// Each event comes with the moment at which it was read.
    Input(Vec<(Event, Instant)>),
    TerminalGone,
    Pause,
    Prompt(LoginPrompt),
    Message(Message),
}

impl<'a> EventLoop<'a> {
    fn start(launch: Launch, prompts: Prompts, signals: &'a mut UnboundedReceiver<()>) -> io::Result<Self> {
        Ok(Self {
            interruptions: Interruptions::listen(signals)?,
            terminal: Terminal::enter(launch.look.uses_mouse)?,
            has_terminal: true,
            runner: EffectRunner::new(launch),
            input: read_input(),
            prompts,
            frame_log: FrameLog::open(),
            drawn_at: Instant::now(),
            is_dirty: true,
        })
    }

    async fn run(&mut self) -> io::Result<()> {
        while !self.runner.ui.can_exit() {
            self.turn().await?;
        }
        Ok(())
    }

    async fn turn(&mut self) -> io::Result<()> {
        let mut keys_read_at = Vec::new();
        let message = match self.sleep().await {
            Wakeup::Input(events) => {
                for (event, read_at) in events {
                    if matches!(event, Event::Key(_)) {
                        keys_read_at.push(read_at);
                    }
                    self.handle(Message::Input(event))?;
                }
                Message::Tick
            }
            Wakeup::TerminalGone => {
                self.has_terminal = false;
                Message::Terminate
            }
            Wakeup::Pause => {
                self.terminal.pause()?;
                Message::Tick
            }
            Wakeup::Prompt(prompt) => self.show_prompt(prompt).await,
            Wakeup::Message(message) => message,
        };
        let draws_now = matches!(message, Message::Tick | Message::Loaded(..)) || self.drawn_at.elapsed() >= FRAME;
        self.handle(message)?;
        self.is_dirty = !draws_now;
        if !draws_now || self.runner.ui.can_exit() {
            return Ok(());
        }
        if self.input.is_empty() && self.runner.ui.overlay.is_some() {
            self.handle(Message::Quiet(Instant::now()))?;
        }
        self.draw()?;
        let shows_diff = self.runner.ui.screens.last().is_some_and(|screen| screen.pane().diff.is_some());
        self.frame_log.note_frame(&keys_read_at, shows_diff);
        Ok(())
    }

    async fn sleep(&mut self) -> Wakeup {
        let next_frame = self.drawn_at + self.time_between_frames();
        let mut events = Vec::new();
        tokio::select! {
            biased;
            read = self.input.recv_many(&mut events, LONGEST_BATCH), if self.has_terminal => {
                if read == 0 { Wakeup::TerminalGone } else { Wakeup::Input(events) }
            }
            wakeup = self.interruptions.next() => wakeup,
            Some(prompt) = self.prompts.next(), if self.has_terminal => Wakeup::Prompt(prompt),
            () = tokio::time::sleep_until(next_frame.into()) => Wakeup::Message(Message::Tick),
            message = self.runner.next() => Wakeup::Message(message),
        }
    }

    /// Watches and running actions go on meanwhile. Returns the message to go on with.
    async fn show_prompt(&mut self, prompt: LoginPrompt) -> Message {
        let conversation = async {
            self.terminal.step_aside()?;
            converse(prompt, &mut self.input).await
        };
        let message = tokio::select! {
            _ = conversation => Message::Tick,
            Wakeup::Message(message) = self.interruptions.next() => message,
        };
        // If the terminal is gone, drawing the next frame finds that out.
        self.terminal.come_back().ok();
        message
    }

    fn time_between_frames(&self) -> Duration {
        if self.is_dirty {
            FRAME
        } else if self.runner.ui.overlay.is_some() {
            DIALOG_TICK
        } else {
            TICK
        }
    }

    fn handle(&mut self, message: Message) -> io::Result<()> {
        for effect in self.runner.handle(message) {
            match effect {
                TerminalEffect::Copy(text) => self.terminal.copy(&text)?,
                TerminalEffect::Pause => self.terminal.pause()?,
                // If the terminal is gone, drawing the next frame finds that out.
                TerminalEffect::Alert(notification) => drop(self.terminal.alert(notification.as_deref())),
            }
        }
        Ok(())
    }

    fn draw(&mut self) -> io::Result<()> {
        if self.has_terminal {
            let drawn = self.terminal.draw(|frame| draw::draw(frame, &mut self.runner.ui));
            if drawn.and_then(|()| self.terminal.set_title(draw::title(&self.runner.ui))).is_err() {
                self.has_terminal = false;
                self.handle(Message::Terminate)?;
            }
        }
        self.drawn_at = Instant::now();
        Ok(())
    }
}

/// What comes from neither the keyboard nor the cluster.
struct Interruptions<'a> {
    quit: &'a mut UnboundedReceiver<()>,
    pause: Signal,
    /// Where in the code each panic happened.
    panics: UnboundedReceiver<String>,
}

impl<'a> Interruptions<'a> {
    fn listen(quit: &'a mut UnboundedReceiver<()>) -> io::Result<Self> {
        let (sender, panics) = unbounded_channel();
        // The usual hook would print over the screen. Only the place is passed on, since the text may quote a secret.
        std::panic::set_hook(Box::new(move |panic| {
            let place = panic.location().map(ToString::to_string).unwrap_or_default();
            tracing::error!(place, "panic");
            sender.send(place).ok();
        }));
        Ok(Self { quit, pause: signal(SignalKind::from_raw(signal_hook::consts::SIGTSTP))?, panics })
    }

    async fn next(&mut self) -> Wakeup {
        tokio::select! {
            biased;
            _ = self.quit.recv() => Wakeup::Message(Message::Terminate),
            _ = self.pause.recv() => Wakeup::Pause,
            Some(place) = self.panics.recv() => {
                let said = format!("a bug in hrtop at {place} may have left this screen out of date; restart hrtop");
                Wakeup::Message(Message::Status(Line::of(Tone::Bad, said)))
            }
        }
    }
}

/// For the benchmark: how long each key took to reach the screen, and each diff after the key that opened it.
struct FrameLog {
    file: Option<File>,
    last_key: Option<Instant>,
    showed_diff: bool,
}

impl FrameLog {
    fn open() -> Self {
        let path = std::env::var_os("HRTOP_FRAME_LOG");
        let file = path.and_then(|path| File::options().append(true).create(true).open(path).ok());
        Self { file, last_key: None, showed_diff: false }
    }

    fn note_frame(&mut self, keys_read_at: &[Instant], shows_diff: bool) {
        let Some(file) = &mut self.file else { return };
        let line = |what: &str, start: &Instant| format!("{what} {}\n", start.elapsed().as_micros());
        let mut lines: String = keys_read_at.iter().map(|start| line("key", start)).collect();
        self.last_key = keys_read_at.last().copied().or(self.last_key);
        if shows_diff && !self.showed_diff {
            lines.extend(self.last_key.map(|start| line("diff", &start)));
        }
        self.showed_diff = shows_diff;
        file.write_all(lines.as_bytes()).ok();
    }
}
