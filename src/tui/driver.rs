//! Carries out what the state asks for: loads, actions and a change of context. It knows nothing of the terminal.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::launch::Launch;
use super::load::{Loader, Offer};
use super::message::{Effect, Message, TerminalEffect};
use super::state::App;
use super::want::{Slot, Want};
use crate::action::Plan;
use crate::cluster::{self, Login};
use crate::redact::{ListFeed, Redacted};
use crate::session::{ClusterId, Selection};
use crate::text::{Line, Tone};
use crate::workspace::Workspace;

/// Everything that belongs to one context. Switching drops it whole, so no late reply can reach the next.
pub struct Driver {
    pub app: App,
    loader: Arc<Loader>,
    login: Option<Login>,
    feed: ListFeed,
    outbox: Outbox,
    inbox: mpsc::UnboundedReceiver<Message>,
    loads: HashMap<Slot, Load>,
    tasks: JoinSet<()>,
    /// Dropping one of these stops its run.
    stops: HashMap<u64, oneshot::Sender<()>>,
}

/// What a slot last started.
struct Load {
    want: Want,
    /// `None` once it has ended.
    task: Option<AbortHandle>,
}

#[derive(Clone)]
struct Outbox(mpsc::UnboundedSender<Message>);

impl Outbox {
    fn send(&self, message: Message) {
        // Sending fails only once the driver is gone, and then nobody is waiting.
        self.0.send(message).ok();
    }
}

impl Driver {
    pub fn new(launch: Launch) -> Self {
        let (outbox, inbox) = mpsc::unbounded_channel();
        let contexts = launch.login.as_ref().map(cluster::context_names).unwrap_or_default();
        let app = App::new(&launch, contexts);
        let loader = Arc::new(Loader::new(launch.workspace));
        Self {
            app,
            feed: loader.redactor.follow_list(&loader.workspace),
            loader,
            login: launch.login,
            outbox: Outbox(outbox),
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
            Ok(()) = self.feed.lists.changed() => Message::Releases(self.feed.lists.borrow_and_update().clone()),
        }
    }

    pub fn handle(&mut self, message: Message) -> Vec<TerminalEffect> {
        if self.app.running.is_empty()
            && let Message::Connected(Ok(connected)) = message
        {
            let (workspace, login) = *connected;
            self.switch_to(workspace, login);
            return Vec::new();
        }
        if let Message::Loaded(slot, want, _) = &message
            && let Some(load) = self.loads.get_mut(slot)
            && load.want == **want
        {
            load.task = None;
        }
        self.app.now = self.loader.workspace.now();
        let mut for_terminal = Vec::new();
        for effect in self.app.update(message) {
            match effect {
                Effect::Refresh(id) => self.loader.workspace.refresh(&id),
                Effect::Stop(run) => {
                    self.stops.remove(&run);
                }
                Effect::Execute(run, cluster, plan) => self.execute(run, cluster, *plan),
                Effect::Save(path, text) => self.save(path, text),
                Effect::Connect(context, selection) => self.connect(context, selection),
                Effect::Terminal(effect) => for_terminal.push(effect),
            }
        }
        self.loader.workspace.look_at(self.app.interest());
        self.start_loads();
        for_terminal
    }

    #[cfg(test)]
    pub fn is_idle(&self) -> bool {
        let releases = &self.app.releases;
        self.loads.values().all(|load| load.task.is_none())
            && self.app.running.is_empty()
            && releases.is_settled
            && releases.interest == self.app.interest()
    }

    fn switch_to(&mut self, workspace: Workspace, login: Login) {
        let look = self.app.look.clone();
        let reveal = self.app.always_reveals;
        *self = Self::new(Launch { workspace, look, login: Some(login), is_demo: false, open: None, reveal });
    }

    /// One load runs in each slot and only the newest waits, unless the user has moved on to something else.
    fn start_loads(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        for slot in [Slot::History, Slot::Pane, Slot::Plan] {
            let wanted = self.app.wanted(slot);
            if let (Some(load), Some(want)) = (self.loads.get(&slot), &wanted)
                && (load.want == *want || (load.task.is_some() && load.want.is_like(want)))
            {
                continue;
            }
            if let Some(Load { task: Some(task), .. }) = self.loads.remove(&slot) {
                task.abort();
            }
            if let Some(want) = wanted {
                self.start_load(slot, want);
            }
        }
    }

    fn start_load(&mut self, slot: Slot, want: Want) {
        let loader = self.loader.clone();
        let outbox = self.outbox.clone();
        let own = Box::new(want.clone());
        let task = self.tasks.spawn(async move {
            let result = loader.load(&own).await;
            outbox.send(Message::Loaded(slot, own, result));
        });
        self.loads.insert(slot, Load { want, task: Some(task) });
    }

    fn execute(&mut self, run: u64, cluster: ClusterId, plan: Redacted<Plan>) {
        let (stop, stopped) = oneshot::channel();
        self.stops.retain(|_, stop| !stop.is_closed());
        self.stops.insert(run, stop);
        let loader = self.loader.clone();
        let outbox = self.outbox.clone();
        // This is not among `tasks`, because nothing may abort an action halfway through a write.
        tokio::spawn(async move {
            let cancel = Box::pin(async move { stopped.await.unwrap_or_default() });
            let progress = |plan| outbox.send(Message::Progress(run, Box::new(plan)));
            let report = loader.redactor.execute(&loader.workspace, &cluster, plan, None, cancel, progress).await;
            let replanned = report.part(|report| report.replanned.as_deref().cloned()).transpose();
            outbox.send(Message::Ended(run, Box::new(report), replanned.map(Offer::new).map(Box::new)));
        });
    }

    fn save(&mut self, path: String, text: String) {
        let outbox = self.outbox.clone();
        self.tasks.spawn_blocking(move || {
            let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
            let outcome = match file.and_then(|mut file| file.write_all(text.as_bytes())) {
                Ok(()) => Line::of(Tone::Good, format!("saved {path}")),
                Err(error) => Line::of(Tone::Bad, format!("cannot save {path}: {error}")),
            };
            outbox.send(Message::Said(outcome));
        });
    }

    fn connect(&mut self, context: String, selection: Selection) {
        let Some(login) = self.login.clone() else { return };
        let login = Login { context: Some(context), may_prompt: false, ..login };
        let mut options = self.loader.workspace.options().clone();
        options.interest.selection = selection;
        let redactor = self.loader.redactor.clone();
        let outbox = self.outbox.clone();
        self.tasks.spawn(async move {
            let connected = match cluster::connect(&login).await {
                Ok(connection) => Ok(Box::new((Workspace::start(connection, options), login))),
                Err(error) => Err(redactor.error(&error)),
            };
            outbox.send(Message::Connected(connected));
        });
    }
}
