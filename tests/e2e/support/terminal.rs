//! A program in a pseudo-terminal: press keys, and read the screen as a person would see it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::poll;

pub mod keys {
    pub const ENTER: &str = "\r";
    /// Wait for its effect before the next key, or the two are read as one Alt chord.
    pub const ESC: &str = "\x1b";
    pub const TAB: &str = "\t";
    pub const BACKSPACE: &str = "\x7f";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const RIGHT: &str = "\x1b[C";
    pub const LEFT: &str = "\x1b[D";
    pub const PAGE_UP: &str = "\x1b[5~";
    pub const PAGE_DOWN: &str = "\x1b[6~";
    pub const CTRL_C: &str = "\x03";
    pub const CTRL_Z: &str = "\x1a";
}

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    display: Arc<Mutex<Display>>,
    reader: JoinHandle<()>,
}

struct Display {
    parser: vt100::Parser,
    bytes: Vec<u8>,
    /// How many of the bytes are on screen. The rest are an unfinished frame.
    shown: usize,
}

const FRAME_START: &[u8] = b"\x1b[?2026h";
const FRAME_END: &[u8] = b"\x1b[?2026l";

impl Terminal {
    /// Runs `command` with exactly the environment variables that were set on it.
    pub fn spawn(command: &Command, columns: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        for (variable, value) in command.get_envs() {
            builder.env(variable, value.unwrap_or_default());
        }
        if let Some(folder) = command.get_current_dir() {
            builder.cwd(folder);
        }
        let pty = native_pty_system().openpty(size(columns, rows)).unwrap();
        let child = pty.slave.spawn_command(builder).unwrap();
        let keyboard = Arc::new(Mutex::new(pty.master.take_writer().unwrap()));
        let display = Arc::new(Mutex::new(Display::new(columns, rows)));
        let mut output = pty.master.try_clone_reader().unwrap();
        let (shown, replies) = (display.clone(), keyboard.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let reply = shown.lock().unwrap().show(&buffer[..count]);
                let _ = replies.lock().unwrap().write_all(reply.as_bytes());
            }
        });
        Self { child, master: pty.master, keyboard, display, reader }
    }

    /// Types text, or one of [`keys`].
    pub fn press(&self, keys: &str) -> &Self {
        let mut keyboard = self.keyboard.lock().unwrap();
        keyboard.write_all(keys.as_bytes()).unwrap();
        keyboard.flush().unwrap();
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        let mut display = self.display.lock().unwrap();
        display.parser.screen_mut().set_size(nonzero(rows), nonzero(columns));
        self.master.resize(size(columns, rows)).unwrap();
        self
    }

    /// The cells, cursor and modes: `alternate_screen()`, `hide_cursor()`, `cell(row, column)`.
    pub fn screen(&self) -> vt100::Screen {
        self.display.lock().unwrap().parser.screen().clone()
    }

    /// The screen's text, a line per row.
    pub fn text(&self) -> String {
        let screen = self.screen();
        let rows: Vec<String> = screen.rows(0, screen.size().1.get()).collect();
        rows.join("\n")
    }

    /// Everything that the program has written, control sequences included.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.display.lock().unwrap().bytes).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, needle: &str) -> &Self {
        self.wait_until(&format!("{needle:?}"), |text| text.contains(needle))
    }

    #[track_caller]
    pub fn wait_for_absence(&self, needle: &str) -> &Self {
        self.wait_until(&format!("{needle:?} to go"), |text| !text.contains(needle))
    }

    /// Waits until the screen's text passes `check`, and shows the screen if it never does.
    #[track_caller]
    pub fn wait_until(&self, what: &str, check: impl Fn(&str) -> bool) -> &Self {
        let passed = poll(|| {
            let ended = self.reader.is_finished();
            let passed = check(&self.text());
            (passed || ended).then_some(passed)
        });
        assert!(passed == Some(true), "gave up waiting for {what}:\n{}", self.text());
        self
    }

    /// Whether line editing and echo are on, as a shell expects to find them.
    pub fn is_cooked(&self) -> bool {
        // portable-pty does not export the flags' type, but it does print their names.
        let flags = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        flags.contains("ICANON")
    }

    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    pub fn signal(&self, name: &str) {
        super::process::signal(self.pid(), name);
    }

    /// Waits for the program to end and its last output to show, and returns its exit code.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> u32 {
        let Some(status) = poll(|| self.child.try_wait().unwrap()) else {
            panic!("still running:\n{}", self.text());
        };
        super::wait_until("the last output", || self.reader.is_finished());
        status.exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

impl Display {
    fn new(columns: u16, rows: u16) -> Self {
        Self { parser: vt100::Parser::new(nonzero(rows), nonzero(columns), 0), bytes: Vec::new(), shown: 0 }
    }

    /// Takes in output, and returns what a real terminal would answer to the queries in it.
    fn show(&mut self, output: &[u8]) -> String {
        self.bytes.extend_from_slice(output);
        // A frame appears whole, or a test could take what is left of the last screen for a part of the next.
        let last = |mark: &[u8]| self.bytes.windows(mark.len()).rposition(|bytes| bytes == mark);
        let unfinished = last(FRAME_START).filter(|start| last(FRAME_END) < Some(*start));
        let end = unfinished.unwrap_or(self.bytes.len()).max(self.shown);
        self.parser.process(&self.bytes[self.shown..end]);
        self.shown = end;
        let asks = |query: &[u8]| output.windows(query.len()).any(|bytes| bytes == query);
        let mut reply = String::new();
        if asks(b"\x1b[6n") {
            let (row, column) = self.parser.screen().cursor_position();
            reply += &format!("\x1b[{};{}R", row + 1, column + 1);
        }
        if asks(b"\x1b[c") {
            reply += "\x1b[?62c";
        }
        reply
    }
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

fn nonzero(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap()
}

#[test]
fn a_frame_appears_whole_however_its_bytes_arrive() {
    let mut display = Display::new(10, 1);
    let mut screens = Vec::new();
    for byte in [FRAME_START, b"old", FRAME_END, FRAME_START, b"\rnew", FRAME_END, b"!"].concat() {
        display.show(&[byte]);
        screens.push(display.parser.screen().contents());
    }
    screens.dedup();
    assert_eq!(screens, ["", "old", "new", "new!"]);
}
