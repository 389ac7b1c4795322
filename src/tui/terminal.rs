//! Takes the terminal over, and gives it back however the program ends.

use std::io::{BufWriter, Stdout, stdout};

use crossterm::event::{DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode,
    enable_raw_mode,
};
use crossterm::{cursor, execute, queue};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;

/// Clicks and the wheel. crossterm's own command also asks for every movement, which would wake us for nothing.
const REPORT_BUTTONS: &str = "\x1b[?1000h\x1b[?1006h";

pub struct Terminal {
    inner: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    uses_mouse: bool,
}

impl Terminal {
    pub fn enter(uses_mouse: bool) -> std::io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report_panic(panic);
            // A panic in a task would otherwise leave the dashboard drawing on a terminal that it has given back.
            std::process::exit(101);
        }));
        let terminal = Self {
            inner: ratatui::Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout())))?,
            uses_mouse,
        };
        terminal.take_over()?;
        Ok(terminal)
    }

    fn take_over(&self) -> std::io::Result<()> {
        enable_raw_mode()?;
        // Pasted text then arrives as text, and cannot press keys.
        execute!(
            stdout(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            Print(if self.uses_mouse { REPORT_BUTTONS } else { "" })
        )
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
        self.take_over()?;
        let size = self.inner.size()?;
        self.inner.resize(size.into())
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

/// If the terminal is gone, there is nothing to restore and no one to tell.
fn restore() {
    execute!(
        stdout(),
        EndSynchronizedUpdate,
        DisableMouseCapture,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    )
    .ok();
    disable_raw_mode().ok();
}
