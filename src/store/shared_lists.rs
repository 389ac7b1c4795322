//! Lists of pods and events that the releases in trouble share. In a session that lasts, a watch keeps each current.
//!
//! A release starts with the narrowest list that has what it needs. Once the narrow lists cost as much as one that
//! covers them all, that one takes their place. So what is downloaded stays in proportion to the trouble.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::access::Access;
use super::feed::{Freshness, Listable, Update};
use crate::cluster::{Client, Error, Query, Resource, Result};
use crate::json::Json;
use crate::k8s::parse_listed;

/// One more list and its watch cost the server about as much as this many objects.
pub const COST_OF_A_LIST: usize = 20;
/// A wide list is given up once it is this many times larger than what is wanted of it.
const MOST_WASTE: usize = 4;
/// A list that nobody wants is kept for this long, because the next examination is likely to.
const KEPT_FOR: Duration = Duration::from_secs(30);
/// How long a list serves if it may not be watched.
const UNWATCHED_FOR: Duration = Duration::from_secs(10);

/// What is kept of a listed object.
pub trait Kept: Clone + Send + Sync + 'static {
    fn of(object: &Value) -> Option<Self>;
}

/// Something that one reader wants from one namespace.
pub struct Wanted<'a, T> {
    pub namespace: &'a str,
    /// The lists that have it, from the narrowest to the widest.
    pub lists: Vec<Query>,
    /// About how many objects a list has.
    pub size: &'a (dyn Fn(&Query) -> usize + Sync),
    pub matches: Box<dyn Fn(&T) -> bool + Send + Sync>,
}

/// Tells whether anything that a reader was given has changed since. The lists last for as long as this does.
#[derive(Default)]
pub struct Subscriptions {
    news: Arc<News>,
    held: Vec<Arc<dyn Any + Send + Sync>>,
}

#[derive(Default)]
struct News {
    has_changed: AtomicBool,
    is_unwatched: AtomicBool,
}

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn has_changed(&self) -> bool {
        self.news.has_changed.load(Ordering::Relaxed)
    }

    /// Whether a change could go unnoticed.
    pub fn is_unwatched(&self) -> bool {
        self.news.is_unwatched.load(Ordering::Relaxed)
    }
}

struct Subscription<T> {
    namespace: String,
    matches: Box<dyn Fn(&T) -> bool + Send + Sync>,
    /// What a list of its own would cost.
    cost: usize,
    news: Arc<News>,
}

pub struct SharedLists<T> {
    access: Access,
    watches: bool,
    lists: Mutex<HashMap<Query, Running<T>>>,
    /// The wide lists that the user may not make.
    refused: Mutex<HashSet<Query>>,
}

struct Running<T> {
    list: Arc<SharedList<T>>,
    size: usize,
    /// The lists that could take its place.
    wider: Vec<Query>,
    wanted_at: Instant,
    _task: JoinSet<()>,
}

struct SharedList<T> {
    contents: watch::Sender<Contents<T>>,
    subscriptions: Mutex<Vec<Weak<Subscription<T>>>>,
}

struct Contents<T> {
    /// By namespace and name. It is `None` until the first list is in.
    objects: Option<BTreeMap<(String, String), T>>,
    failure: Option<Error>,
    /// When it stopped being kept current.
    ended: Option<Instant>,
}

impl<T: Kept> SharedLists<T> {
    pub fn new(client: Client, watches: bool) -> Self {
        // A refusal leads to a narrower list, and not to other namespaces.
        let access = Access { client, fallback_namespaces: Vec::new(), tiller_namespace: String::new() };
        Self { access, watches, lists: Mutex::default(), refused: Mutex::default() }
    }

    pub async fn read(&self, wanted: Wanted<'_, T>, subscriptions: &Mutex<Subscriptions>) -> Result<Vec<T>> {
        let Wanted { namespace, mut lists, size, matches } = wanted;
        let cost = lists.first().map_or(0, size) + COST_OF_A_LIST;
        let news = subscriptions.lock().news.clone();
        let subscription = Arc::new(Subscription { namespace: namespace.into(), matches, cost, news });
        subscriptions.lock().held.push(subscription.clone());
        loop {
            let narrowest = lists.first().cloned();
            lists.retain(|query| Some(query) == narrowest.as_ref() || !self.refused.lock().contains(query));
            let Some((query, list)) = self.choose(&lists, size) else { return Ok(Vec::new()) };
            let answer = list.read(&subscription).await;
            let is_refused = answer.as_ref().is_err_and(Error::is_forbidden);
            if Some(&query) == narrowest.as_ref() || !is_refused {
                return answer;
            }
            self.refused.lock().insert(query);
        }
    }

    /// The widest list that is running or is worth starting.
    fn choose(&self, queries: &[Query], size: &dyn Fn(&Query) -> usize) -> Option<(Query, Arc<SharedList<T>>)> {
        let mut lists = self.lists.lock();
        let serves_for = if self.watches { UNWATCHED_FOR } else { KEPT_FOR };
        let is_spent = |it: &Running<T>| it.list.contents.borrow().ended.is_some_and(|at| at.elapsed() > serves_for);
        for query in queries.iter().rev() {
            if let Some(running) = lists.get_mut(query).filter(|running| !is_spent(running)) {
                if Some(query) == queries.first() {
                    running.wanted_at = Instant::now();
                }
                return Some((query.clone(), running.list.clone()));
            }
        }
        // A list that has to be polled keeps its place, until a sweep finds that little of it is wanted.
        let polled = queries.iter().rposition(|query| lists.contains_key(query)).unwrap_or(0);
        let (mut place, mut own_size) = (polled, size(queries.get(polled)?));
        for (wider_place, wider) in queries.iter().enumerate().skip(polled + 1) {
            let covered = lists.values().filter(|running| running.wider.contains(wider));
            let cost = covered.map(|running| running.size + COST_OF_A_LIST).sum::<usize>() + own_size + COST_OF_A_LIST;
            let wider_size = size(wider);
            if cost >= wider_size {
                (place, own_size) = (wider_place, wider_size);
            }
        }
        let (query, wider) = queries.get(place..)?.split_first()?;
        // Their subscribers move over when they are examined next.
        for narrower in lists.values().filter(|running| running.wider.contains(query)) {
            narrower.list.notify(|_| true);
        }
        let mut running = self.start(query, own_size, wider.to_vec());
        if let Some(spent) = lists.get(query).filter(|_| place > 0) {
            running.wanted_at = spent.wanted_at;
            running.list.subscriptions.lock().extend(spent.list.subscribers().iter().map(Arc::downgrade));
        }
        let list = running.list.clone();
        lists.insert(query.clone(), running);
        Some((query.clone(), list))
    }

    fn start(&self, query: &Query, size: usize, wider: Vec<Query>) -> Running<T> {
        let contents = watch::Sender::new(Contents { objects: None, failure: None, ended: None });
        let list = Arc::new(SharedList { contents, subscriptions: Mutex::default() });
        let mut task = JoinSet::new();
        task.spawn(list.clone().fill(self.access.clone(), Typed(query.clone(), PhantomData), self.watches));
        Running { list, size, wider, wanted_at: Instant::now(), _task: task }
    }

    /// Ends the lists that are no longer wanted, or of which little is.
    pub fn sweep(&self) {
        self.lists.lock().retain(|_, running| {
            let wanted: usize = running.list.subscribers().iter().map(|subscription| subscription.cost).sum();
            let is_awaited = running.list.contents.receiver_count() > 0;
            if is_awaited || wanted * MOST_WASTE > running.size {
                running.wanted_at = Instant::now();
            }
            running.wanted_at.elapsed() < KEPT_FOR
        });
    }

    /// For after a write, which a list without a watch does not show.
    pub fn forget_unwatched(&self) {
        self.lists.lock().retain(|_, running| running.list.contents.borrow().ended.is_none());
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        self.list.contents.send_modify(|contents| {
            // Whoever relied on its watch has to look for another, and nobody may wait for it for ever.
            if contents.ended.is_none() {
                self.list.notify(|_| true);
            }
            if contents.objects.is_none() {
                contents.failure.get_or_insert(Error::Unreachable("the server has not answered".into()));
            }
        });
    }
}

impl<T> SharedList<T> {
    fn subscribers(&self) -> Vec<Arc<Subscription<T>>> {
        let mut subscriptions = self.subscriptions.lock();
        subscriptions.retain(|subscription| subscription.strong_count() > 0);
        subscriptions.iter().filter_map(Weak::upgrade).collect()
    }

    fn notify(&self, is_concerned: impl Fn(&Subscription<T>) -> bool) {
        for subscription in self.subscribers().iter().filter(|subscription| is_concerned(subscription)) {
            subscription.news.has_changed.store(true, Ordering::Relaxed);
        }
    }
}

impl<T: Kept> SharedList<T> {
    async fn read(&self, subscription: &Arc<Subscription<T>>) -> Result<Vec<T>> {
        // Waiting fails only without a sender, and `self` holds it.
        self.contents.subscribe().wait_for(|it| it.objects.is_some() || it.failure.is_some()).await.ok();
        // While this is borrowed no change is applied, so the subscription misses none.
        let contents = self.contents.borrow();
        self.subscriptions.lock().push(Arc::downgrade(subscription));
        subscription.news.is_unwatched.fetch_or(contents.ended.is_some(), Ordering::Relaxed);
        if let Some(error) = &contents.failure {
            return Err(error.clone());
        }
        let namespace = &subscription.namespace;
        let from = contents.objects.iter().flat_map(|objects| objects.range((namespace.clone(), String::new())..));
        let in_namespace = from.take_while(|((own, _), _)| own == namespace).map(|(_, object)| object);
        Ok(in_namespace.filter(|object| (subscription.matches)(object)).cloned().collect())
    }

    async fn fill(self: Arc<Self>, access: Access, subject: Typed<T>, watches: bool) {
        if watches {
            access.follow(&subject, |update| self.apply(update)).await;
        } else {
            let (items, reach) = access.read(&subject, Freshness::Cached).await;
            self.apply(Update::Listed(items, reach));
        }
        self.contents.send_modify(|contents| contents.ended = Some(Instant::now()));
        self.subscribers().iter().for_each(|it| it.news.is_unwatched.store(true, Ordering::Relaxed));
    }

    fn apply(&self, update: Update<Named<T>>) {
        self.contents.send_modify(|Contents { objects, failure, .. }| {
            let (key, new) = match update {
                Update::Applied(Named { key, object }) => (key, Some(object)),
                Update::Deleted(Named { key, .. }) => (key, None),
                Update::Listed(items, reach) => {
                    *objects = Some(items.into_iter().map(|named| (named.key, named.object)).collect());
                    *failure = reach.error().cloned();
                    return self.notify(|_| true);
                }
                // The list itself is good if only its watch is refused.
                Update::Failed(lost) if objects.is_some() && !lost.error.is_passing() => return *failure = None,
                Update::Failed(lost) if failure.is_some() => return *failure = Some(lost.error),
                Update::Failed(lost) => {
                    *failure = Some(lost.error);
                    return self.notify(|_| true);
                }
                Update::Resumed => {
                    *failure = None;
                    return self.notify(|_| true);
                }
                Update::Preview(_) => return,
            };
            let Some(objects) = objects else { return };
            let old = objects.remove(&key);
            self.notify(|it| it.namespace == key.0 && old.iter().chain(&new).any(|object| (it.matches)(object)));
            objects.extend(new.map(|object| (key, object)));
        });
    }
}

#[derive(Clone)]
struct Typed<T>(Query, PhantomData<T>);

struct Named<T> {
    key: (String, String),
    object: T,
}

impl<T: Kept> Listable for Typed<T> {
    type Item = Named<T>;
    const OUTLASTS_REFUSAL: bool = false;

    async fn query(&self, _: &Client, _: &str) -> Result<Query> {
        Ok(self.0.clone().cached())
    }

    fn parse(&self, resource: &Resource, text: &[u8]) -> Option<Named<T>> {
        let object = parse_listed(resource, text)?;
        Some(Named { key: (object.namespace().into(), object.name().into()), object: T::of(&object)? })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Memory, Mutation, Write};

    impl Kept for String {
        fn of(object: &Value) -> Option<Self> {
            Some(object.name().into())
        }
    }

    struct Pods {
        client: Client,
        lists: SharedLists<String>,
    }

    impl Pods {
        fn new() -> Self {
            let client = Client::new(Arc::new(Memory::new(Vec::new())), false);
            Self { lists: SharedLists::new(client.clone(), true), client }
        }

        async fn create(&self, app: &str) {
            let metadata = json!({"name": app, "namespace": "shop", "labels": {"app": app}});
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            self.client.write(&Write::new(&Resource::POD.at("shop", app), Mutation::Create(pod))).await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }

        /// Each app has 5 pods, and the namespace has 100.
        async fn read(&self, app: &str) -> (Vec<String>, Subscriptions) {
            let (all, name) = (Resource::POD.all().within("shop"), app.to_owned());
            let wanted = Wanted {
                namespace: "shop",
                lists: vec![all.clone().labelled(format!("app={app}")), all],
                size: &|query| if query.labels.is_empty() { 100 } else { 5 },
                matches: Box::new(move |pod| *pod == name),
            };
            let subscriptions = Mutex::default();
            (self.lists.read(wanted, &subscriptions).await.unwrap(), subscriptions.into_inner())
        }

        fn selectors(&self) -> Vec<String> {
            let mut selectors = Vec::from_iter(self.lists.lists.lock().keys().map(|query| query.labels.clone()));
            selectors.sort();
            selectors
        }

        async fn sweep_later(&self) {
            tokio::time::sleep(2 * KEPT_FOR).await;
            self.lists.sweep();
        }
    }

    #[tokio::test]
    async fn narrow_lists_give_way_to_a_wide_one_that_ends_with_the_trouble() {
        let pods = Pods::new();
        let mut held = Vec::new();
        for app in ["a", "b", "c"] {
            held.push(pods.read(app).await.1);
        }
        assert_eq!(pods.selectors(), ["app=a", "app=b", "app=c"]);
        let (_, fourth) = pods.read("d").await;
        assert!(held.iter().all(Subscriptions::has_changed) && !fourth.has_changed());
        held = vec![pods.read("a").await.1, fourth];
        tokio::time::pause();
        pods.sweep_later().await;
        assert_eq!(pods.selectors(), [""]);

        held.truncate(1);
        pods.sweep_later().await;
        assert!(pods.selectors().is_empty() && held[0].has_changed());
    }

    #[tokio::test]
    async fn a_change_is_news_only_to_those_who_would_have_read_it() {
        let pods = Pods::new();
        for app in ["a", "b", "c"] {
            pods.read(app).await;
        }
        let ((_, of_web), (_, of_db)) = (pods.read("web").await, pods.read("db").await);
        tokio::time::pause();
        pods.create("web").await;
        assert_eq!((of_web.has_changed(), of_db.has_changed()), (true, false));
        assert_eq!(pods.read("web").await.0, ["web"]);
    }
}
