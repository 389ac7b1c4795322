//! Shows a credential plugin's prompt in place of the dashboard, and passes on what the user types.

use std::io::{self, Write};
use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::cluster::LoginPrompt;
use crate::text::visible;

/// Returns when the plugin has ended or the user has given up. The terminal must have been set aside.
pub async fn converse(mut prompt: LoginPrompt, input: &mut UnboundedReceiver<(Event, Instant)>) -> io::Result<()> {
    let context = visible(&prompt.context);
    show(format!("\r\nThe login to {context} needs your input. Press Esc to cancel it.\r\n\r\n").as_bytes())?;
    loop {
        tokio::select! {
            printed = prompt.output.recv() => {
                let Some(printed) = printed else { return Ok(()) };
                show(&printed)?;
            }
            read = input.recv() => {
                let Some((event, _)) = read else { return Ok(()) };
                match keystroke(event) {
                    // Sending fails only if the plugin has just ended.
                    Keystroke::Text(text) => prompt.input.send(text.into_bytes()).unwrap_or_default(),
                    Keystroke::GiveUp => return Ok(()),
                    Keystroke::Other => {}
                }
            }
        }
    }
}

fn show(text: &[u8]) -> io::Result<()> {
    let mut screen = io::stdout();
    screen.write_all(text)?;
    screen.flush()
}

enum Keystroke {
    Text(String),
    GiveUp,
    Other,
}

fn keystroke(event: Event) -> Keystroke {
    if let Event::Paste(text) = event {
        return Keystroke::Text(text);
    }
    let Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. }) = event else {
        return Keystroke::Other;
    };
    let has_control = modifiers.contains(KeyModifiers::CONTROL);
    match code {
        KeyCode::Esc => Keystroke::GiveUp,
        KeyCode::Char('c') if has_control => Keystroke::GiveUp,
        KeyCode::Char('u') if has_control => Keystroke::Text("\x15".into()),
        KeyCode::Char(character) if !has_control => Keystroke::Text(character.into()),
        KeyCode::Enter => Keystroke::Text("\r".into()),
        KeyCode::Backspace => Keystroke::Text("\x7f".into()),
        KeyCode::Up => Keystroke::Text("\x1b[A".into()),
        KeyCode::Down => Keystroke::Text("\x1b[B".into()),
        _ => Keystroke::Other,
    }
}
