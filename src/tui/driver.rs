//! Carries out what the state asks for: loads, actions and a change of context. It knows nothing of the terminal.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::load::{Slot, Want, load};
use super::state::App;
use super::update::{Effect, Message};
use super::{Launch, Look};
use crate::action;
use crate::cluster::{self, Login};
use crate::engine::{Interest, Options, Session, Snapshot};
use crate::text::{Line, Tone};

/// Everything that belongs to one context. Switching drops it whole, so no late reply can reach the next.
pub struct Driver {
    pub app: App,
    session: Arc<Session>,
    login: Option<Login>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    outbox: mpsc::UnboundedSender<Message>,
    inbox: mpsc::UnboundedReceiver<Message>,
    /// What each slot last started, and its task while that runs.
    loads: HashMap<Slot, (Want, Option<AbortHandle>)>,
    tasks: JoinSet<()>,
    stops: HashMap<u64, oneshot::Sender<()>>,
}

impl Driver {
    pub fn new(launch: Launch) -> Self {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let contexts = launch.login.as_ref().map(cluster::context_names).unwrap_or_default();
        let mut snapshots = launch.session.snapshots.clone();
        snapshots.mark_changed();
        Self {
            app: App::new(&launch, contexts),
            snapshots,
            session: Arc::new(launch.session),
            login: launch.login,
            outbox,
            inbox,
            loads: HashMap::new(),
            tasks: JoinSet::new(),
            stops: HashMap::new(),
        }
    }

    /// The next thing to happen that is not the user's doing.
    pub async fn next(&mut self) -> Message {
        tokio::select! {
            Some(message) = self.inbox.recv() => message,
            Ok(()) = self.snapshots.changed() => Message::Snapshot(self.snapshots.borrow_and_update().clone()),
        }
    }

    /// Returns the effects that need the terminal.
    pub fn handle(&mut self, message: Message) -> Vec<Effect> {
        let message = match message {
            Message::Connected(Ok(connected)) if self.app.running.is_empty() => {
                let (session, login) = *connected;
                let look: Look = self.app.look.clone();
                *self = Self::new(Launch {
                    session,
                    look,
                    login: Some(login),
                    is_demo: false,
                    open: None,
                    reveal: self.app.always_reveals,
                });
                return Vec::new();
            }
            Message::Loaded(slot, want, result) => {
                self.loads
                    .get_mut(&slot)
                    .filter(|(started, _)| *started == *want)
                    .into_iter()
                    .for_each(|(_, task)| *task = None);
                Message::Loaded(slot, want, result)
            }
            message => message,
        };
        self.app.now = self.session.now();
        let effects = self.app.update(message).into_iter().filter_map(|effect| self.carry_out(effect)).collect();
        self.session.look_at(self.app.interest());
        self.start_loads();
        effects
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        let snapshot = &self.app.snapshot;
        self.loads.values().all(|(_, task)| task.is_none())
            && self.app.running.is_empty()
            && snapshot.is_settled
            && snapshot.interest == self.app.interest()
    }

    /// One load runs in each slot and only the newest waits, unless the user has moved on to something else.
    fn start_loads(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        for slot in [Slot::History, Slot::Pane, Slot::Plan] {
            let wanted = self.app.wanted(slot);
            match (self.loads.get(&slot), &wanted) {
                (Some((started, None)), Some(want)) if started == want => continue,
                (Some((started, Some(_))), Some(want)) if started.is_like(want) => continue,
                _ => self.loads.remove(&slot).and_then(|(_, task)| task).inspect(AbortHandle::abort),
            };
            if let Some(want) = wanted {
                let (session, outbox, own) = (self.session.clone(), self.outbox.clone(), want.clone());
                let task = self.tasks.spawn(async move {
                    let result = load(&session, &own).await.map_err(|error| format!("{error:#}"));
                    outbox.send(Message::Loaded(slot, Box::new(own), result)).ok();
                });
                self.loads.insert(slot, (want, Some(task)));
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) -> Option<Effect> {
        let outbox = self.outbox.clone();
        // Sending fails only once this driver is gone, and then nobody is waiting.
        let send = move |message: Message| drop(outbox.send(message));
        match effect {
            Effect::Refresh(id) => self.session.refresh(id),
            Effect::Stop(run) => drop(self.stops.remove(&run)),
            Effect::Execute(run, plan) => {
                let ((stop, stopped), context) = (oneshot::channel(), self.session.actions.clone());
                self.stops.retain(|_, stop| !stop.is_closed());
                self.stops.insert(run, stop);
                // Not among `tasks`: nothing may abort an action halfway through a write.
                tokio::spawn(async move {
                    let cancel = Box::pin(async move { stopped.await.unwrap_or_default() });
                    let report = action::execute(&context, *plan, None, cancel, |report| {
                        send(Message::Progress(run, Box::new(report.clone())))
                    })
                    .await;
                    send(Message::Ended(run, Box::new(report)));
                });
            }
            Effect::Save(path, text) => drop(self.tasks.spawn_blocking(move || {
                let written = std::fs::OpenOptions::new()
                    .write(true)
                    .create_new(true)
                    .mode(0o600)
                    .open(&path)
                    .and_then(|mut file| file.write_all(text.as_bytes()));
                send(Message::Said(written.map_or_else(
                    |error| Line::of(Tone::Bad, format!("cannot save {path}: {error}")),
                    |()| Line::of(Tone::Good, format!("saved {path}")),
                )));
            })),
            Effect::Connect(context, view) => {
                let login = Login { context: Some(context), may_prompt: false, ..self.login.clone()? };
                let options = Options {
                    interest: Interest { view, ..self.session.options.interest.clone() },
                    ..self.session.options.clone()
                };
                self.tasks.spawn(async move {
                    let connected = cluster::connect(&login)
                        .await
                        .map(|connection| Box::new((Session::start(connection, options), login)));
                    send(Message::Connected(connected.map_err(|error| format!("{error:#}"))));
                });
            }
            for_terminal => return Some(for_terminal),
        }
        None
    }
}
