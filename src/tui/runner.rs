//! Carries out what the state asks for: loads, actions and a change of context. It knows nothing of the terminal.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use strum::IntoEnumIterator;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinHandle, JoinSet};

use super::contexts::Contexts;
use super::launch::Launch;
use super::load::{Loader, Offer};
use super::message::{Effect, Message, TerminalEffect};
use super::state::UiState;
use super::tab::Pending;
use super::want::{Slot, Want};
use crate::action::Plan;
use crate::app::{App, ListFeed};
use crate::query::Naming;
use crate::redact::Redacted;
use crate::render::WorkTree;
use crate::session::{ClusterId, Selection};
use crate::text::{Line, Tone};

/// Everything that belongs to the open contexts. Switching drops it whole, so no late reply can reach the next.
pub struct EffectRunner {
    pub ui: UiState,
    pub loader: Arc<Loader>,
    contexts: Option<Contexts>,
    feed: ListFeed,
    sender: MessageSender,
    inbox: mpsc::UnboundedReceiver<Message>,
    loads: HashMap<Slot, SlotLoad>,
    tasks: JoinSet<()>,
    /// Dropping one of these stops its run.
    stops: HashMap<u64, oneshot::Sender<()>>,
    /// These are not among `tasks`, because nothing may abort an action halfway through a write.
    actions: Vec<JoinHandle<()>>,
}

/// The load that a slot last started.
struct SlotLoad {
    want: Want,
    task: AbortHandle,
    /// A log goes on after its first answer.
    has_answered: bool,
}

impl SlotLoad {
    /// A load that is nearly right may finish first. Otherwise a release that keeps changing would never show.
    fn will_do_for(&self, want: &Want) -> bool {
        self.want == *want || (!self.has_answered && self.want.is_like(want))
    }
}

#[derive(Clone)]
struct MessageSender(mpsc::UnboundedSender<Message>);

impl MessageSender {
    fn send(&self, message: Message) {
        // Sending fails only once the runner is gone, and then nobody is waiting.
        self.0.send(message).ok();
    }
}

impl EffectRunner {
    pub fn new(launch: Launch) -> Self {
        let (sender, inbox) = mpsc::unbounded_channel();
        let contexts = launch.contexts.as_ref().map(Contexts::names).unwrap_or_default();
        let ui = UiState::new(&launch, contexts);
        let loader = Arc::new(Loader::new(launch.app));
        let sender = MessageSender(sender);
        let mut tasks = JoinSet::new();
        if let Some((folder, _)) = launch.checkout {
            tasks.spawn(watch_checkout(folder, sender.clone()));
        }
        if let Some(name) = launch.sought {
            tasks.spawn(seek(loader.app.clone(), ui.selection.clone(), name, sender.clone()));
        }
        Self {
            ui,
            feed: loader.app.follow_list(),
            loader,
            contexts: launch.contexts,
            sender,
            inbox,
            loads: HashMap::new(),
            tasks,
            stops: HashMap::new(),
            actions: Vec::new(),
        }
    }

    /// The next thing to happen that is not the user's doing.
    pub async fn next(&mut self) -> Message {
        tokio::select! {
            Some(message) = self.inbox.recv() => message,
            Ok(()) = self.feed.lists.changed() => Message::Releases(self.feed.lists.borrow_and_update().clone()),
        }
    }

    pub fn handle(&mut self, message: Message) -> Vec<TerminalEffect> {
        if self.ui.running.is_empty()
            && let Message::Connected(app) = message
        {
            self.switch_to(*app);
            return Vec::new();
        }
        if let Message::Loaded(slot, want, _) = &message
            && let Some(load) = self.loads.get_mut(slot)
            && load.want == **want
        {
            load.has_answered = true;
        }
        self.ui.now = self.loader.app.clusters().now();
        let mut for_terminal = Vec::new();
        for effect in self.ui.update(message) {
            match effect {
                Effect::Refresh(id) => self.loader.app.clusters().refresh(&id),
                Effect::Stop { run } => {
                    self.stops.remove(&run);
                }
                Effect::Execute { run, cluster, plan } => self.execute(run, cluster, *plan),
                Effect::SaveNewFile { path, text } => self.save(path, text),
                Effect::SwitchContext { contexts, selection } => self.connect(contexts, selection),
                Effect::Terminal(effect) => for_terminal.push(effect),
            }
        }
        self.loader.app.clusters().look_at(self.ui.interest());
        self.start_loads();
        for_terminal
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        let releases = &self.ui.releases;
        self.loads.values().all(|load| load.has_answered)
            && self.ui.running.is_empty()
            && releases.is_settled
            && releases.interest == self.ui.interest()
    }

    fn switch_to(&mut self, app: App) {
        let list = self.ui.list.for_other_clusters();
        *self = Self::new(Launch {
            app,
            look: self.ui.look.clone(),
            contexts: self.contexts.clone(),
            filter: String::new(),
            open: None,
            sought: None,
            reveal: self.ui.always_reveals,
            checkout: self.ui.checkout.clone(),
        });
        self.ui.list = list;
    }

    /// One load runs in each slot and only the newest waits, unless the user has moved on to something else.
    fn start_loads(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        let verdicts = Pending::iter().map(Slot::Verdict);
        for slot in [Slot::History, Slot::Pane, Slot::EditorSide, Slot::Plan].into_iter().chain(verdicts) {
            let wanted = self.ui.wanted(slot);
            if let Some(want) = &wanted
                && self.loads.get(&slot).is_some_and(|load| load.will_do_for(want))
            {
                continue;
            }
            if let Some(SlotLoad { task, .. }) = self.loads.remove(&slot) {
                task.abort();
            }
            if let Some(want) = wanted {
                self.start_load(slot, want);
            }
        }
    }

    fn start_load(&mut self, slot: Slot, want: Want) {
        let loader = self.loader.clone();
        let sender = self.sender.clone();
        let asked = Box::new(want.clone());
        let task = self.tasks.spawn(async move {
            let progress = |progress| sender.send(Message::Progressed(progress));
            loader.load(&asked, &progress, &|result| sender.send(Message::Loaded(slot, asked.clone(), result))).await;
        });
        self.loads.insert(slot, SlotLoad { want, task, has_answered: false });
    }

    fn execute(&mut self, run: u64, cluster: ClusterId, plan: Redacted<Plan>) {
        let (stop, stopped) = oneshot::channel();
        self.stops.retain(|_, stop| !stop.is_closed());
        self.stops.insert(run, stop);
        let loader = self.loader.clone();
        let sender = self.sender.clone();
        self.actions.retain(|action| !action.is_finished());
        self.actions.push(tokio::spawn(async move {
            let cancel = Box::pin(async move { stopped.await.unwrap_or_default() });
            let progress = |report| sender.send(Message::Progress { run, report: Box::new(report) });
            let report = loader.app.execute(&cluster, plan, None, cancel, progress).await;
            let new_plan = report.part(|report| report.replanned.as_deref().cloned()).transpose();
            let replanned = new_plan.map(|plan| Box::new(Offer::new(plan)));
            sender.send(Message::Ended { run, report: Box::new(report), replanned });
        }));
    }

    /// Returns once every running action has stopped and has been journalled.
    pub async fn stop_actions(self) {
        drop(self.stops);
        futures::future::join_all(self.actions).await;
    }

    fn save(&mut self, path: String, text: String) {
        let sender = self.sender.clone();
        self.tasks.spawn_blocking(move || {
            let outcome = match write_new_file(&path, &text) {
                Ok(()) => Line::of(Tone::Good, format!("saved {path}")),
                Err(error) => Line::of(Tone::Bad, format!("cannot save {path}: {error}")),
            };
            sender.send(Message::Status(outcome));
        });
    }

    fn connect(&mut self, words: Vec<String>, selection: Selection) {
        let Some(contexts) = self.contexts.clone() else { return };
        let mut options = self.loader.app.clusters().options().clone();
        options.interest.selection = selection;
        let earlier = self.loader.app.clone();
        let sender = self.sender.clone();
        self.tasks.spawn(async move {
            let message = match contexts.switch(&words, options).await {
                Ok(app) => Message::Connected(Box::new(app.following(&earlier))),
                Err(error) => Message::Status(Line::of(Tone::Bad, earlier.error(&error).as_str())),
            };
            sender.send(message);
        });
    }
}

/// A cluster that stays silent is waited for only if no other has the release.
async fn seek(app: App, selection: Selection, name: String, sender: MessageSender) {
    let resolve = || app.resolve(&selection, &name, Naming::Reading);
    let in_all = async {
        app.clusters().loaded().await?;
        resolve().await
    };
    let in_others = async {
        app.clusters().delayed_by_silence().await;
        resolve().await
    };
    let found = tokio::select! {
        found = in_all => found,
        Ok(id) = in_others => Ok(id),
    };
    sender.send(match found {
        Ok(id) => Message::Found(id),
        Err(error) => Message::Status(Line::of(Tone::Bad, app.error(&error).as_str())),
    });
}

fn write_new_file(path: &str, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())
}

/// It asks git, which knows what counts, and does not watch each folder.
async fn watch_checkout(folder: PathBuf, sender: MessageSender) {
    const PAUSE: Duration = Duration::from_millis(700);
    let mut last = WorkTree::stamp(&folder).await.ok();
    loop {
        tokio::time::sleep(PAUSE).await;
        let stamp = WorkTree::stamp(&folder).await.ok();
        if std::mem::replace(&mut last, stamp) != stamp {
            sender.send(Message::CheckoutSaved);
        }
    }
}
