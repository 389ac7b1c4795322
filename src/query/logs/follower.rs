//! Follows one log across restarts of its container and breaks in the connection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::select_all;
use tokio::time::sleep;

use super::controller::{line_about, pods_of_controller};
use super::source::LogSource;
use super::tail::{LineStream, Tail, lines_of};
use crate::cluster::{Client, Error};
use crate::flux::HelmRelease;
use crate::k8s::Pod;
use crate::query::target::Target;
use crate::secrets::{Loaded, Secrets};
use crate::session::ReleaseRef;
use crate::store::Freshness;
use crate::workspace::Workspace;

/// The whole tail is masked each time that it is shown, so lines are gathered for this long first.
const GATHERING: Duration = Duration::from_millis(400);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerRun {
    /// Between two runs, the kubelet gives the one that has ended.
    Current,
    Previous,
}

#[derive(Clone)]
pub enum LogState {
    Following,
    /// The output has ended, and the container may run again.
    Waiting,
    Interrupted(String),
    Ended,
    Gone,
    Refused(String),
}

impl LogState {
    pub fn is_final(&self) -> bool {
        match self {
            Self::Ended | Self::Gone | Self::Refused(_) => true,
            Self::Following | Self::Waiting | Self::Interrupted(_) => false,
        }
    }

    fn after(error: &Error) -> Self {
        match error {
            _ if error.is_not_found() => Self::Gone,
            _ if error.is_forbidden() || matches!(error, Error::NotInFile) => Self::Refused(error.to_string()),
            _ => Self::Interrupted(error.to_string()),
        }
    }
}

pub struct Log {
    pub source: LogSource,
    pub run: ContainerRun,
    pub text: String,
    /// How many lines came before those in `text`.
    pub dropped_lines: usize,
    pub state: LogState,
}

/// Whose lines these are.
enum Writer {
    /// The pod is as it was at first, which is what the oldest lines can quote.
    Pod { pod: Box<Pod>, container: String, restarts: i64 },
    /// The rest of its log is about other releases, and is not shown.
    Controller(Arc<HelmRelease>),
}

pub struct LogFollower {
    workspace: Workspace,
    id: ReleaseRef,
    source: LogSource,
    run: ContainerRun,
    writer: Writer,
    tail: Tail,
    stream: Option<LineStream>,
    /// The wait before the next connection.
    pause: Duration,
    /// The tail can still quote a secret that has been replaced since.
    earlier_secrets: Secrets,
}

impl LogFollower {
    pub async fn start(
        workspace: Workspace,
        id: ReleaseRef,
        source: Option<LogSource>,
        run: ContainerRun,
    ) -> anyhow::Result<Self> {
        let target = Target::with_live_objects(&workspace, &id).await?;
        let likeliest = LogSource::all(target.row()).into_iter().next();
        let (source, writer) =
            find_writer(&target, source.or(likeliest).context("it has no pod whose log could be read")?)?;
        Ok(Self {
            workspace,
            id,
            source,
            run,
            writer,
            tail: Tail::default(),
            stream: None,
            pause: Duration::ZERO,
            earlier_secrets: Secrets::default(),
        })
    }

    /// Waits until the log has grown or its state has changed.
    pub async fn next(&mut self) -> anyhow::Result<Loaded<Log>> {
        // A container that has just started may have been given a Secret that no cache has seen.
        let freshness = if self.stream.is_some() { Freshness::Cached } else { Freshness::Fresh };
        let state = match self.stream.take() {
            Some(stream) => self.read_more(stream).await,
            None => {
                sleep(self.pause).await;
                self.pause = (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                self.connect().await?
            }
        };
        let target = Target::reading(&self.workspace, &self.id, freshness)?;
        let mut text = Vec::from_iter(self.tail.lines()).join("\n");
        match &self.writer {
            Writer::Pod { pod, .. } => {
                if let Some((_, log)) = remembered(&target, &pod.address.name)
                    .filter(|_| text.is_empty() && matches!(state, LogState::Gone))
                {
                    text = log.into();
                }
                target.reader.note_pod(pod, &text);
            }
            Writer::Controller(_) => text.lines().for_each(|line| target.reader.note_controller_line(line)),
        }
        let log = Log { source: self.source.clone(), run: self.run, text, dropped_lines: self.tail.dropped, state };
        let (log, mut secrets) = target.reader.finish(log).await.into_unredacted();
        secrets.add(&self.earlier_secrets);
        self.earlier_secrets = secrets.certain();
        Ok(Loaded::new(log, secrets))
    }

    async fn connect(&mut self) -> anyhow::Result<LogState> {
        let target = Target::of(&self.workspace, &self.id)?;
        let client = target.reader.client();
        let mut has_ended = self.run == ContainerRun::Previous;
        let mut has_restarted = false;
        let containers = match &mut self.writer {
            Writer::Controller(hr) => match pods_of_controller(&target, hr).await {
                Ok(pods) => pods.into_iter().map(|pod| (pod.container.clone(), pod)).collect(),
                Err(error) => return Ok(LogState::Interrupted(format!("{error:#}"))),
            },
            Writer::Pod { pod, container, restarts } => {
                // Without the right to read the pod, its log is still worth trying.
                let now = client.get(&pod.address).await.ok().map(|found| found.as_ref().map(Pod::new));
                let Some(now) = now.unwrap_or(Some(Pod::clone(pod))) else { return Ok(LogState::Gone) };
                has_ended |= now.has_ended;
                has_restarted = now.restarts > *restarts;
                vec![(container.clone(), now)]
            }
        };
        let streams = containers.iter().map(|(container, pod)| open(client, pod, container, self.run));
        let stream = match try_join_all(streams).await {
            Ok(streams) => select_all(streams).boxed(),
            Err(error) if has_ended && !error.is_not_found() => return Ok(LogState::Refused(error.to_string())),
            Err(error) => return Ok(LogState::after(&error)),
        };
        if let (Writer::Pod { restarts, .. }, Some((_, now))) = (&mut self.writer, containers.first()) {
            *restarts = now.restarts;
        }
        if has_restarted && self.tail.lines().next().is_some() {
            self.tail.begin_run();
            self.pause = SHORTEST_PAUSE;
        } else {
            self.tail.forget_newest_run();
        }
        Ok(match self.gather(stream).await {
            LogState::Waiting if has_ended => LogState::Ended,
            state => state,
        })
    }

    async fn read_more(&mut self, mut stream: LineStream) -> LogState {
        loop {
            match stream.next().await {
                Some(Ok(lines)) => {
                    if self.keep(lines) {
                        self.pause = SHORTEST_PAUSE;
                        return self.gather(stream).await;
                    }
                }
                Some(Err(error)) => return LogState::after(&error),
                None => return LogState::Waiting,
            }
        }
    }

    async fn gather(&mut self, stream: LineStream) -> LogState {
        let mut timed = stream.take_until(Box::pin(sleep(GATHERING)));
        while let Some(lines) = timed.next().await {
            match lines {
                Ok(lines) => self.keep(lines),
                Err(error) => return LogState::after(&error),
            };
        }
        if timed.take_result().is_none() {
            return LogState::Waiting;
        }
        self.stream = Some(timed.into_inner());
        LogState::Following
    }

    /// Returns whether any of the lines is kept.
    fn keep(&mut self, mut lines: Vec<String>) -> bool {
        if let Writer::Controller(hr) = &self.writer {
            lines = lines.iter().filter_map(|line| line_about(hr, line)).collect();
        }
        let has_any = !lines.is_empty();
        lines.into_iter().for_each(|line| self.tail.push(line));
        has_any
    }
}

/// Also returns the source with an object replaced by its pod.
fn find_writer(target: &Target, source: LogSource) -> anyhow::Result<(LogSource, Writer)> {
    let live = target.diagnosed.seen().and_then(|seen| seen.live.as_ref());
    let mut pods = live.into_iter().flat_map(|live| live.pods());
    let (pod, container) = match source {
        LogSource::Controller => {
            let hr = target.release().required_hr("no controller has a log of it")?;
            return Ok((source, Writer::Controller(hr.clone())));
        }
        LogSource::Pod { name, container } => {
            let pod = pods.find(|pod| pod.address.name == name).or(remembered(target, &name).map(|(pod, _)| pod));
            (pod.context("that pod is gone")?, container)
        }
        LogSource::Object(object) => {
            let pod = if object.is_pod() {
                pods.find(|pod| pod.address.name == object.name && pod.address.namespace == object.namespace)
            } else {
                let own =
                    live.iter().flat_map(|live| &live.objects).filter(|it| it.id == object).flat_map(|it| &it.pods);
                let owned = live.iter().flat_map(|live| &live.owned_pods).filter(|it| it.owners.contains(&object));
                own.chain(owned.map(|owned| &owned.pod)).min_by_key(|pod| pod.fault.is_none())
            };
            let pod = pod.with_context(|| format!("{object} has no pod whose log could be read"))?;
            (pod, (!pod.other_containers.is_empty()).then(|| pod.container.clone()))
        }
    };
    let writer = Writer::Pod {
        container: container.clone().unwrap_or_else(|| pod.container.clone()),
        restarts: pod.restarts,
        pod: Box::new(pod.clone()),
    };
    Ok((LogSource::Pod { name: pod.address.name.clone(), container }, writer))
}

/// A pod and its log as they were last read, before the pod was deleted.
fn remembered<'a>(target: &'a Target, name: &str) -> Option<(&'a Pod, &'a str)> {
    target.diagnosed.seen()?.remembered_logs().find(|(pod, _)| pod.address.name == name)
}

async fn open(client: &Client, pod: &Pod, container: &str, run: ContainerRun) -> Result<LineStream, Error> {
    Ok(lines_of(match run {
        ContainerRun::Current => client.follow_log(&pod.address, container).await?,
        ContainerRun::Previous => {
            let log = client.log(&pod.address, container, true).await?;
            futures::stream::iter([Ok(log.into())]).boxed()
        }
    }))
}
