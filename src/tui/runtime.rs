//! The loop: sleep until something happens, take input first, and draw once.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use crossterm::event::Event;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::UnboundedReceiver;

use super::draw;
use super::launch::Launch;
use super::login_screen::converse;
use super::message::{Message, TerminalEffect};
use super::runner::EffectRunner;
use super::terminal::{Terminal, read_input};
use crate::cluster::{LoginPrompt, Prompts};

/// Ages count in seconds.
const TICK: Duration = Duration::from_secs(1);
/// A plan shows its key as soon as that counts.
const DIALOG_TICK: Duration = Duration::from_millis(250);
/// News from the cluster is drawn no more often than this. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
const LONGEST_BATCH: usize = 64;

pub async fn run(launch: Launch) -> anyhow::Result<()> {
    let prompts = Prompts::take_over().await;
    let mut event_loop = EventLoop::start(launch, prompts)?;
    while !event_loop.runner.ui.can_exit() {
        event_loop.turn().await?;
    }
    Ok(())
}

struct EventLoop {
    signals: Signals,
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

impl EventLoop {
    fn start(launch: Launch, prompts: Prompts) -> io::Result<Self> {
        Ok(Self {
            signals: Signals::listen()?,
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
        self.frame_log.note("key", keys_read_at);
        self.frame_log.note("diff", self.runner.ui.records_arrived.take());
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
            wakeup = self.signals.next() => wakeup,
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
            Wakeup::Message(message) = self.signals.next() => message,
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
            }
        }
        Ok(())
    }

    fn draw(&mut self) -> io::Result<()> {
        if self.has_terminal {
            let drawn = self.terminal.draw(|frame| draw::draw(frame, &mut self.runner.ui));
            if drawn.is_err() {
                self.has_terminal = false;
                self.handle(Message::Terminate)?;
            }
        }
        self.drawn_at = Instant::now();
        Ok(())
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    stop: Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            stop: signal(SignalKind::from_raw(signal_hook::consts::SIGTSTP))?,
        })
    }

    async fn next(&mut self) -> Wakeup {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => Wakeup::Message(Message::Terminate),
            _ = self.interrupt.recv() => Wakeup::Message(Message::Terminate),
            _ = self.hangup.recv() => Wakeup::Message(Message::Terminate),
            _ = self.stop.recv() => Wakeup::Pause,
        }
    }
}

/// For the benchmark: how long keys and diffs took to reach the screen.
struct FrameLog(Option<File>);

impl FrameLog {
    fn open() -> Self {
        let Some(path) = std::env::var_os("HRTOP_FRAME_LOG") else { return Self(None) };
        Self(File::options().append(true).create(true).open(path).ok())
    }

    fn note(&mut self, what: &str, starts: impl IntoIterator<Item = Instant>) {
        let Some(file) = &mut self.0 else { return };
        let lines: String =
            starts.into_iter().map(|start| format!("{what} {}\n", start.elapsed().as_micros())).collect();
        file.write_all(lines.as_bytes()).ok();
    }
}
