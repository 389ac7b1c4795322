//! Takes the terminal over, and gives it back however the program ends.

use std::io::{BufWriter, Stdout, stdout};
use std::mem::ManuallyDrop;
use std::time::Instant;

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, Event};
use crossterm::style::Print;
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, SetTitle,
    disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use tokio::sync::mpsc;

use crate::text::visible;

/// Clicks and the wheel. crossterm's own command also asks for every movement, which would wake us for nothing.
const REPORT_BUTTONS: &str = "\x1b[?1000h\x1b[?1006h";
/// A terminal keeps its titles on a stack.
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";
/// Enough for a whole frame to go out in one write.
const FRAME_BUFFER_BYTES: usize = 1 << 16;

pub struct Terminal {
    /// Dropping it would print an error if the terminal is gone, and that printing would panic.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    uses_mouse: bool,
    /// As it was last set.
    title: String,
}

impl Terminal {
    pub fn enter(uses_mouse: bool) -> std::io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BUFFER_BYTES, stdout()));
        let terminal =
            Self { inner: ManuallyDrop::new(ratatui::Terminal::new(backend)?), uses_mouse, title: String::new() };
        terminal.take_over()?;
        Ok(terminal)
    }

    fn take_over(&self) -> std::io::Result<()> {
        enable_raw_mode()?;
        // Pasted text then arrives as text, and cannot press keys.
        execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(SAVE_TITLE))?;
        if self.uses_mouse {
            execute!(stdout(), Print(REPORT_BUTTONS))?;
        }
        Ok(())
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> std::io::Result<()> {
        queue!(self.inner.backend_mut(), BeginSynchronizedUpdate)?;
        self.inner.draw(draw)?;
        execute!(self.inner.backend_mut(), EndSynchronizedUpdate)
    }

    /// Stops the process until the shell resumes it.
    pub fn pause(&mut self) -> std::io::Result<()> {
        restore();
        signal_hook::low_level::raise(signal_hook::consts::SIGSTOP)?;
        self.come_back()
    }

    /// Shows the ordinary screen, where text can be selected. Keys still arrive as events.
    pub fn step_aside(&mut self) -> std::io::Result<()> {
        execute!(stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show, Print(RESTORE_TITLE))
    }

    /// The next frame is drawn whole.
    pub fn come_back(&mut self) -> std::io::Result<()> {
        self.take_over()?;
        self.title.clear();
        let size = self.inner.size()?;
        self.inner.resize(size.into())
    }

    pub fn set_title(&mut self, title: String) -> std::io::Result<()> {
        if title != self.title {
            execute!(self.inner.backend_mut(), SetTitle(&title))?;
            self.title = title;
        }
        Ok(())
    }

    pub fn alert(&mut self, notification: Option<&str>) -> std::io::Result<()> {
        let notification = notification.map(|text| format!("\x1b]9;{}\x1b\\", visible(text))).unwrap_or_default();
        execute!(self.inner.backend_mut(), Print(notification), Print('\x07'))
    }

    pub fn copy(&mut self, text: &str) -> std::io::Result<()> {
        execute!(self.inner.backend_mut(), crossterm::clipboard::CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

/// Each event with the moment it came, until the terminal is gone.
///
/// crossterm's own stream wakes only the first task to poll it, so draining it can leave the next key waiting.
pub fn read_input() -> mpsc::UnboundedReceiver<(Event, Instant)> {
    let (sender, input) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        while let Ok(event) = crossterm::event::read() {
            if sender.send((event, Instant::now())).is_err() {
                break;
            }
        }
    });
    input
}

/// If the terminal is gone, there is nothing to restore and no one to tell.
fn restore() {
    execute!(
        stdout(),
        EndSynchronizedUpdate,
        DisableMouseCapture,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show,
        // A terminal without a stack of titles must not go on saying that something is down.
        SetTitle(""),
        Print(RESTORE_TITLE)
    )
    .ok();
    disable_raw_mode().ok();
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// The test runs itself again in a pseudo-terminal, which it then takes over.
    #[test]
    fn a_panic_gives_the_terminal_back() {
        if std::env::var_os("HRTOP_TEST_PANICS").is_some() {
            let _terminal = Terminal::enter(true).unwrap();
            panic!("on purpose");
        }
        let mut again = CommandBuilder::new(std::env::current_exe().unwrap());
        again.args(["--nocapture", "a_panic_gives_the_terminal_back"]);
        again.env("HRTOP_TEST_PANICS", "1");
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut child = pty.slave.spawn_command(again).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        pty.master.try_clone_reader().unwrap().read_to_end(&mut output).ok();

        let output = String::from_utf8_lossy(&output);
        let places = ["\x1b[?1049h", "\x1b[?1049l"].map(|text| output.find(text).expect(&output));
        assert!(places.is_sorted(), "{output}");
        assert!(format!("{:?}", pty.master.get_termios().unwrap().local_flags).contains("ICANON"));
        assert_eq!(child.wait().unwrap().exit_code(), 101);
    }
}
