//! Runs helm or kustomize on untrusted input, in a private folder, with a deadline and a cap on what it may print.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::{Notify, RwLock};

use crate::text::size;

const DEADLINE: Duration = Duration::from_secs(30);
const MOST_OUTPUT: usize = 32 << 20;
/// Nothing listens on this port, so a request that goes by way of it fails at once.
const NO_PROXY_THERE: &str = "http://127.0.0.1:0";

/// Each running program holds this for reading.
static RUNNING: RwLock<()> = RwLock::const_new(());
static ENDING: Notify = Notify::const_new();

pub struct Output {
    pub has_succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// A command that knows nothing of the user's clusters. It keeps PATH and HOME, which version managers need.
pub fn without_clusters(program: &str, scratch: &Scratch) -> Command {
    let mut command = Command::new(program);
    remove_variables(&mut command, |name| name.starts_with("KUBE") || name.starts_with("HELM_KUBE"));
    command
        .current_dir(scratch.path())
        .env("TMPDIR", scratch.path())
        .env("KUBECONFIG", scratch.path().join("kubeconfig"))
        .env("KUBECACHEDIR", scratch.path().join("cache"))
        .env("KUBERC", "off");
    command
}

/// `is_removed` gets each name in upper case.
pub fn remove_variables(command: &mut Command, is_removed: impl Fn(&str) -> bool) {
    for (name, _) in std::env::vars_os() {
        if is_removed(&name.to_string_lossy().to_uppercase()) {
            command.env_remove(name);
        }
    }
}

/// The same, without the user's settings for Helm, and with no way to the network.
pub fn confined(program: &str, scratch: &Scratch) -> Command {
    let mut command = without_clusters(program, scratch);
    remove_variables(&mut command, |name| name.starts_with("HELM_") || name.ends_with("_PROXY"));
    command
        .env("HELM_NO_PLUGINS", "1")
        .envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|name| (name, scratch.path().join("helm"))))
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, NO_PROXY_THERE)))
        .env("GIT_ALLOW_PROTOCOL", "none");
    command
}

/// Whether running a program failed because there is none of that name.
pub fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Ends every running program, removes the scratch folders, and lets no new ones come.
pub async fn clean_up_before_exit() {
    let mut exclusive = std::pin::pin!(RUNNING.write());
    // The request is queued first, so that no program can start after the others have been told to end.
    let granted = futures::poll!(&mut exclusive);
    ENDING.notify_waiters();
    let guard = match granted {
        Poll::Ready(guard) => guard,
        Poll::Pending => exclusive.await,
    };
    std::mem::forget(guard);
    remove_scratch_folders();
}

/// Dropping the future ends the program. After `clean_up_before_exit`, the future never completes.
pub async fn run(command: Command, input: &str) -> anyhow::Result<Output> {
    let ending = ENDING.notified();
    let running = RUNNING.read().await;
    tokio::select! {
        biased;
        () = ending => {}
        output = run_to_end(command, input) => return output,
    }
    drop(running);
    // Given an error, the caller could report it and exit before hrtop exits with the status of the signal.
    std::future::pending().await
}

async fn run_to_end(mut command: Command, input: &str) -> anyhow::Result<Output> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let started = std::time::Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        bail!("cannot talk to {program}");
    };
    let write = async move {
        // A program that fails early does not read its input, and its own error says more.
        stdin.write_all(input.as_bytes()).await.ok();
        Ok(())
    };
    let exchange = async {
        let ((), stdout, stderr) = tokio::try_join!(write, read_all(stdout, &program), read_all(stderr, &program))?;
        anyhow::Ok(Output { has_succeeded: child.wait().await?.success(), stdout, stderr })
    };
    let output = tokio::time::timeout(DEADLINE, exchange).await;
    tracing::debug!(program, ms = started.elapsed().as_millis(), "program ran");
    output.map_err(|_| anyhow!("{program} was stopped, because it ran for more than {} seconds", DEADLINE.as_secs()))?
}

async fn read_all(pipe: impl AsyncRead + Unpin, program: &str) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    pipe.take(MOST_OUTPUT as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > MOST_OUTPUT {
        bail!("{program} was stopped, because it printed more than {}", size(MOST_OUTPUT));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Output {
    /// The error without the warnings before it, and without advice about flags that the user did not choose.
    pub fn error(&self) -> String {
        let start = ["Error: ", "error: "].into_iter().find_map(|lead| Some(self.stderr.find(lead)? + lead.len()));
        let error = self.stderr.get(start.unwrap_or(0)..).unwrap_or_default();
        error.split("\n\nUse --debug flag").next().unwrap_or(error).trim().to_owned()
    }
}

/// The folders that exist now. A task that holds one is not always dropped before the program ends.
static FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// A private temporary folder, which is removed however the program ends.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let mut folders = FOLDERS.lock();
        let folder = tempfile::Builder::new().prefix("hrtop-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        folders.insert(folder.path().to_owned());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut folders = FOLDERS.lock();
        // This is done under the lock, so that the program cannot end between forgetting the folder and removing it.
        std::fs::remove_dir_all(self.0.path()).ok();
        folders.remove(self.0.path());
    }
}

/// For the last moment before the program ends. Whoever wants a folder afterwards waits for ever.
pub fn remove_scratch_folders() {
    let folders = FOLDERS.lock();
    for folder in folders.iter() {
        // There is nobody left to tell if this fails.
        std::fs::remove_dir_all(folder).ok();
    }
    std::mem::forget(folders);
}
