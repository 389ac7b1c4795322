//! What one run of a plan carries from step to step, and how it carries out one operation.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::action::apply::Apply;
use crate::action::context::Context;
use crate::action::op::Op;
use crate::action::version::Outdated;
use crate::cluster::{Address, Error};
use crate::helm::StorageKey;
use crate::json::Json;
use crate::text::{exact_span, hex};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Run<'a> {
    pub context: &'a Context,
    pub id: String,
    /// How long each wait may take.
    pub timeout: Duration,
    /// The user gave the timeout, so it also replaces the longer one that some waits have.
    pub is_timeout_chosen: bool,
    /// What the running step is waiting for.
    pub waiting: watch::Sender<String>,
    /// The pending record that must not be left pending.
    pub record: Option<OpenRecord>,
    /// The hooks' objects that this run has made.
    pub made: HashSet<Address>,
    /// Hooks to delete once the event's last one has ended.
    pub finished_hooks: Vec<Address>,
    pub last_seen: LastSeen,
}

pub struct OpenRecord {
    pub key: StorageKey,
    pub address: Address,
    pub manager: String,
    pub body: Value,
}

#[derive(Debug)]
pub enum Progress<T> {
    Done(T),
    /// What it is waiting for, to say if the time runs out.
    Waiting(String),
}

impl<'a> Run<'a> {
    pub fn new(context: &'a Context, chosen_timeout: Option<Duration>, default_timeout: Duration) -> Self {
        let mut random = [0; 8];
        let id = match getrandom::fill(&mut random) {
            Ok(()) => hex(&random),
            Err(_) => Timestamp::now().as_nanosecond().to_string(),
        };
        Self {
            context,
            id,
            timeout: chosen_timeout.unwrap_or(default_timeout),
            is_timeout_chosen: chosen_timeout.is_some(),
            waiting: watch::Sender::default(),
            record: None,
            made: HashSet::new(),
            finished_hooks: Vec::new(),
            last_seen: LastSeen::default(),
        }
    }

    /// Reads an object that a wait cannot do without.
    pub async fn existing(&self, address: &Address) -> anyhow::Result<Value> {
        self.context.reader.object(address).await?.ok_or_else(|| anyhow!("{address} was deleted"))
    }

    pub async fn poll<T, F: Future<Output = anyhow::Result<Progress<T>>>>(
        &self,
        look: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        self.poll_for(self.timeout, look).await
    }

    /// A read that fails for a moment does not end the wait.
    pub async fn poll_for<T, F: Future<Output = anyhow::Result<Progress<T>>>>(
        &self,
        timeout: Duration,
        look: impl Fn() -> F,
    ) -> anyhow::Result<T> {
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let waiting = match look().await {
                Ok(Progress::Done(result)) => return Ok(result),
                Ok(Progress::Waiting(waiting)) => waiting,
                Err(error) if error.downcast_ref().is_some_and(Error::is_passing) => error.to_string(),
                Err(error) => return Err(error),
            };
            if started.elapsed() >= timeout {
                bail!("timed out after {}: {waiting}", exact_span(timeout));
            }
            if *self.waiting.borrow() != waiting {
                self.waiting.send_replace(waiting);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    /// Returns what came of it, when there is more to say than the plan did.
    pub async fn perform(&mut self, op: &Op) -> anyhow::Result<Option<String>> {
        match op {
            Op::Nothing | Op::Collected(_) => {}
            Op::Patch(patch) => self.patch(patch).await?,
            Op::Disown { address, manager } => self.disown(address, manager).await?,
            Op::Unprotect { address, protection } => return self.unprotect(address, protection).await,
            Op::Reattach { address, saved } => self.reattach(address, saved).await?,
            Op::Rebind { volume, claim } => self.rebind(volume, claim).await?,
            Op::Restore { address, object } => return self.restore(address, object).await,
            Op::Apply(apply) => return self.apply(apply).await,
            Op::Delete { address, version, leaves_dependents } => {
                self.delete(address, version, *leaves_dependents).await?
            }
            Op::Hook(hook) => self.run_hook(hook).await?,
            Op::OpenRecord(record) => self.open_record(record).await?,
            Op::CloseRecord(_) => self.close_record().await?,
            Op::SetStatus { record, status, description, manager } => {
                self.set_status(record, *status, description.as_deref(), manager).await?
            }
            Op::Wait(wait) => return self.wait(wait).await,
        }
        Ok(None)
    }

    pub async fn apply(&self, apply: &Apply) -> anyhow::Result<Option<String>> {
        match apply.run(self.context.client()).await {
            Ok(()) => Ok(None),
            // Nothing was going to change, so there is nothing to lose by leaving it.
            Err(error) if apply.is_unchanged() && error.is::<Outdated>() => Ok(Some(format!("left alone: {error}"))),
            Err(error) => Err(error),
        }
    }
}

/// By API version, kind, namespace and name.
#[derive(Default)]
pub struct LastSeen(Mutex<HashMap<[String; 4], Value>>);

impl LastSeen {
    pub fn note(&self, object: Value) {
        // Without a version, the server could not tell that the object has changed since.
        if object.resource_version().is_empty() {
            return;
        }
        let key = [object.text("apiVersion"), object.kind(), object.namespace(), object.name()].map(str::to_owned);
        self.0.lock().insert(key, object);
    }

    /// A version serves for one write, which replaces it.
    pub fn take(&self, address: &Address) -> Option<Value> {
        let Address { resource, namespace, name } = address;
        let key = [&*resource.api_version, &*resource.kind, namespace.as_str(), name.as_str()].map(str::to_owned);
        self.0.lock().remove(&key)
    }
}
