//! The loop: sleep until something happens, take input first, and draw once.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use crossterm::event::Event;
use tokio::signal::unix::{SignalKind, signal};

use super::draw;
use super::driver::Driver;
use super::launch::Launch;
use super::message::{Message, TerminalEffect};
use super::terminal::{Terminal, read_input};

/// Ages count in seconds.
const TICK: Duration = Duration::from_secs(1);
/// A plan shows its key as soon as that counts.
const DIALOG_TICK: Duration = Duration::from_millis(250);
/// News from the cluster is drawn no more often than this. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
const LONGEST_BATCH: usize = 64;

pub async fn run(launch: Launch) -> anyhow::Result<()> {
    let [mut terminate, mut interrupt, mut hangup] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let mut stop = signal(SignalKind::from_raw(signal_hook::consts::SIGTSTP))?;
    let mut terminal = Terminal::enter(launch.look.uses_mouse)?;
    let (mut driver, mut input, mut frame_log) = (Driver::new(launch), read_input(), FrameLog::open());
    let (mut drawn, mut is_dirty, mut has_terminal) = (Instant::now(), true, true);
    loop {
        let (mut events, mut pressed, mut effects) = (Vec::new(), Vec::new(), Vec::new());
        let tick = if driver.app.overlay.is_some() { DIALOG_TICK } else { TICK };
        let wake = drawn + if is_dirty { FRAME } else { tick };
        let message = tokio::select! {
            biased;
            read = input.recv_many(&mut events, LONGEST_BATCH), if has_terminal => {
                for (event, came) in events {
                    pressed.extend(matches!(event, Event::Key(_)).then_some(came));
                    effects.extend(driver.handle(Message::Input(event)));
                }
                has_terminal = read > 0;
                if has_terminal { Message::Tick } else { Message::Terminate }
            }
            _ = terminate.recv() => Message::Terminate,
            _ = interrupt.recv() => Message::Terminate,
            _ = hangup.recv() => Message::Terminate,
            _ = stop.recv() => {
                effects.push(TerminalEffect::Pause);
                Message::Tick
            }
            () = tokio::time::sleep_until(wake.into()) => Message::Tick,
            message = driver.next() => message,
        };
        let is_urgent = matches!(message, Message::Tick | Message::Loaded(..)) || drawn.elapsed() >= FRAME;
        effects.extend(driver.handle(message));
        if is_urgent && input.is_empty() && driver.app.overlay.is_some() {
            driver.handle(Message::Quiet(Instant::now()));
        }
        for effect in effects {
            match effect {
                TerminalEffect::Copy(text) => terminal.copy(&text)?,
                TerminalEffect::Pause => terminal.pause()?,
            }
        }
        if driver.app.can_exit() {
            return Ok(());
        }
        is_dirty = !is_urgent;
        if is_urgent {
            // Without a terminal, running actions still get to end cleanly.
            if has_terminal && terminal.draw(|frame| draw::draw(frame, &mut driver.app)).is_err() {
                has_terminal = false;
                driver.handle(Message::Terminate);
            }
            drawn = Instant::now();
            frame_log.note("key", pressed);
            frame_log.note("diff", driver.app.records_arrived.take());
        }
    }
}

/// For the benchmark: how long keys and diffs took to reach the screen.
struct FrameLog(Option<File>);

impl FrameLog {
    fn open() -> Self {
        Self(
            std::env::var_os("HRTOP_FRAME_LOG")
                .and_then(|path| File::options().append(true).create(true).open(path).ok()),
        )
    }

    fn note(&mut self, what: &str, since: impl IntoIterator<Item = Instant>) {
        if let Some(file) = &mut self.0 {
            let lines: String =
                since.into_iter().map(|since| format!("{what} {}\n", since.elapsed().as_micros())).collect();
            file.write_all(lines.as_bytes()).ok();
        }
    }
}
