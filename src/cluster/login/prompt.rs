//! Decides who has the terminal when logins need the user. They take turns, across all connections.

use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// There is one terminal, so there is one queue for it.
static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
static DASHBOARD: Mutex<Option<UnboundedSender<LoginPrompt>>> = Mutex::new(None);

/// The right to show a prompt and to read the answer.
pub type Turn = tokio::sync::MutexGuard<'static, ()>;

pub async fn take_turn() -> Turn {
    TURN.lock().await
}

/// Where to send prompts, if the dashboard has the terminal.
pub fn dashboard() -> Option<UnboundedSender<LoginPrompt>> {
    let sender = DASHBOARD.lock().clone()?;
    if sender.is_closed() { None } else { Some(sender) }
}

/// A credential plugin that is waiting for the user. Dropping this gives up the login.
pub struct LoginPrompt {
    pub context: String,
    /// What the plugin prints for the user. It closes when the plugin has ended.
    pub output: UnboundedReceiver<Vec<u8>>,
    /// Takes what the user types.
    pub input: UnboundedSender<Vec<u8>>,
}

/// For as long as this lives, no plugin is given the terminal. Their prompts arrive here, one at a time.
pub struct Prompts(UnboundedReceiver<LoginPrompt>);

impl Prompts {
    /// Waits for the plugins that have the terminal, or are in the queue for it.
    pub async fn take_over() -> Self {
        let _turn = take_turn().await;
        let (sender, receiver) = mpsc::unbounded_channel();
        *DASHBOARD.lock() = Some(sender);
        Self(receiver)
    }

    pub async fn next(&mut self) -> Option<LoginPrompt> {
        self.0.recv().await
    }
}
