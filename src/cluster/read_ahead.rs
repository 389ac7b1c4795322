//! Asks questions before their answers are needed, so that a chain of reads costs one round trip.
//!
//! A plan that is made again asks what it asked the first time, one question after another. Asking them all at once
//! gives answers that are just as fresh. Each answer is used once, and any other question goes to the cluster.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;

use super::api::{Cluster, Listing, LogStream, RawHttp, ServedKind, ServedVersion, WatchStream};
use super::error::Result;
use super::limits;
use super::request::{Address, Query, Read, Write};

/// A request that changes nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question(Ask);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Ask {
    Versions,
    Get(Address, Read),
    List(Query),
    /// A dry run or an access review.
    Harmless(Write),
}

impl Question {
    /// Which kinds the cluster serves.
    pub const DISCOVERY: Self = Self(Ask::Versions);

    pub fn list(query: Query) -> Self {
        Self(Ask::List(query))
    }
}

enum Answer {
    Versions(Result<Vec<ServedVersion>>),
    Get(Result<Bytes>),
    List(Result<Listing>),
    Harmless(Result<Value>),
}

/// Dropping it cancels the questions that are still open.
pub struct ReadAhead {
    cluster: Arc<dyn Cluster>,
    permits: Arc<Semaphore>,
    state: Mutex<Questions>,
}

#[derive(Default)]
struct Questions {
    tasks: JoinSet<()>,
    early: HashMap<Question, Vec<oneshot::Receiver<Answer>>>,
    /// All whose answers were needed, in that order.
    needed: Vec<Question>,
}

impl ReadAhead {
    pub(super) fn new(cluster: Arc<dyn Cluster>) -> Self {
        Self { cluster, permits: Arc::new(Semaphore::new(limits::READ_AHEAD)), state: Mutex::default() }
    }

    pub fn ask(&self, question: Question) {
        let (sender, receiver) = oneshot::channel();
        let cluster = self.cluster.clone();
        let permits = self.permits.clone();
        let mut state = self.state.lock();
        state.early.entry(question.clone()).or_default().push(receiver);
        state.tasks.spawn(async move {
            let _permit = permits.acquire().await;
            let answer = match &question.0 {
                Ask::Versions => Answer::Versions(cluster.group_versions().await),
                Ask::Get(address, read) => Answer::Get(cluster.get(address, read).await),
                Ask::List(query) => Answer::List(cluster.list(query).await),
                Ask::Harmless(write) => Answer::Harmless(cluster.write(write).await),
            };
            // Sending fails only if nobody needs the answer any more.
            sender.send(answer).ok();
        });
    }

    /// The questions whose answers have been needed so far.
    pub fn needed(&self) -> Vec<Question> {
        self.state.lock().needed.clone()
    }

    async fn early_answer(&self, ask: Ask) -> Option<Answer> {
        let question = Question(ask);
        let early = self.state.lock().early.get_mut(&question).and_then(Vec::pop);
        self.state.lock().needed.push(question);
        early?.await.ok()
    }
}

#[async_trait]
impl Cluster for ReadAhead {
    async fn group_versions(&self) -> Result<Vec<ServedVersion>> {
        if let Some(Answer::Versions(answer)) = self.early_answer(Ask::Versions).await {
            return answer;
        }
        self.cluster.group_versions().await
    }

    async fn resources(&self, group_version: &str) -> Result<Vec<ServedKind>> {
        self.cluster.resources(group_version).await
    }

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes> {
        if let Some(Answer::Get(answer)) = self.early_answer(Ask::Get(address.clone(), read.clone())).await {
            return answer;
        }
        self.cluster.get(address, read).await
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        if let Some(Answer::List(answer)) = self.early_answer(Ask::List(query.clone())).await {
            return answer;
        }
        self.cluster.list(query).await
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream> {
        self.cluster.watch(query, version, seconds).await
    }

    async fn log(&self, pod: &Address, container: &str, previous: bool, lines: usize) -> Result<String> {
        self.cluster.log(pod, container, previous, lines).await
    }

    async fn follow_log(&self, pod: &Address, container: &str, lines: usize) -> Result<LogStream> {
        self.cluster.follow_log(pod, container, lines).await
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        if write.changes_nothing()
            && let Some(Answer::Harmless(answer)) = self.early_answer(Ask::Harmless(write.clone())).await
        {
            return answer;
        }
        self.cluster.write(write).await
    }

    fn http(&self) -> Option<&dyn RawHttp> {
        self.cluster.http()
    }

    fn stored_artifact(&self, url: &str) -> Option<Bytes> {
        self.cluster.stored_artifact(url)
    }

    fn is_dump(&self) -> bool {
        self.cluster.is_dump()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::cluster::{Client, Memory, Mutation, Resource, Write};
    use crate::json::Json;

    #[tokio::test]
    async fn an_early_answer_serves_once_and_a_real_write_is_never_repeated() {
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "n"}});
        let client = Client::new(std::sync::Arc::new(Memory::new(vec![object])), false);
        let address = Resource::CONFIG_MAP.at("n", "a");
        let set = |value: &str| Write::new(&address, Mutation::MergePatch(json!({"data": {"x": value}})));
        let read = async |client: &Client| client.get(&address).await.unwrap().unwrap().text("data.x").to_owned();

        let first = client.read_ahead();
        client.through(first.clone()).write(&set("first")).await.unwrap();
        assert_eq!(read(&client.through(first.clone())).await, "first");
        client.write(&set("second")).await.unwrap();

        let again = client.read_ahead();
        first.needed().into_iter().for_each(|question| again.ask(question));
        tokio::task::yield_now().await;
        client.write(&set("third")).await.unwrap();
        assert_eq!(read(&client.through(again.clone())).await, "second");
        assert_eq!(read(&client.through(again)).await, "third");
    }
}
