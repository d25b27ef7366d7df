//! A container that we created: starts, follows, pauses and removes it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::query_parameters::{
    EventsOptions, InspectContainerOptions, KillContainerOptions, StartContainerOptions, TopOptions,
};
use futures_util::StreamExt;
use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::error::EngineFault;
use super::view::{Attachment, ContainerView, State};
use super::{Engine, Result};
use crate::retry;

/// The time allowed for pausing a container, as a multiple of `--engine-timeout`. It is long
/// because a pause that we stop waiting for may still take hold, in the middle of a step.
const PAUSE_FACTOR: u32 = 4;

const RECONNECT_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct DockerContainer {
    pub engine: Engine,
    pub id: String,
    pub(super) pause_lock: Arc<PauseLock>,
}

#[derive(Clone, Debug)]
pub struct Mounted {
    pub source: MountSource,
    /// The path inside the container.
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug)]
pub enum MountSource {
    /// A new, empty volume, which is removed with the container.
    Scratch,
    Volume(String),
    /// A path on the engine's host.
    Host(String),
}

impl Mounted {
    pub fn scratch(path: &str) -> Self {
        Self { source: MountSource::Scratch, path: path.to_owned(), is_read_only: false }
    }
}

/// A process in a container. Docker gives its ids as they are on the engine's host, and Podman as
/// they are inside the container.
pub struct ListedProcess {
    pub pid: i64,
    pub session: i64,
    pub name: String,
}

impl DockerContainer {
    pub fn view(&self) -> ContainerView {
        ContainerView { engine: self.engine.clone(), id: self.id.clone() }
    }

    /// Returns the container's state, or `None` if someone has removed the container.
    pub async fn state(&self) -> Result<Option<State>> {
        self.view().state().await
    }

    /// Connects to the container's input and output. Call it before the container starts, so that
    /// no output is missed.
    pub async fn attach(&self) -> Result<Attachment> {
        self.view().attach(true).await
    }

    pub async fn start(&self) -> Result<()> {
        let start = || self.engine.docker.start_container(&self.id, None::<StartContainerOptions>);
        self.engine.call("start the container", start).await
    }

    /// Lists the container's processes, except zombies, which have ended and only wait to be
    /// reaped.
    pub async fn processes(&self) -> Result<Vec<ListedProcess>> {
        let process = |row: Vec<String>| {
            let [pid, session, state, name] = <[String; 4]>::try_from(row).ok()?;
            let process =
                ListedProcess { pid: pid.parse().ok()?, session: session.parse().ok()?, name };
            (!state.starts_with('Z')).then_some(process)
        };
        // Without `ax`, Podman's `ps` lists only root's processes.
        Ok(self.top("ax -o pid,sid,stat,comm").await?.into_iter().filter_map(process).collect())
    }

    /// Returns the pids of the processes whose command line and environment, as one text, pass
    /// `test`.
    pub async fn pids_where(&self, test: impl Fn(&str) -> bool) -> Result<Vec<i64>> {
        let pid = |row: Vec<String>| {
            let (pid, text) = row.split_first()?;
            let pid = pid.parse().ok()?;
            test(&text.join(" ")).then_some(pid)
        };
        Ok(self.top("axeww -o pid,args").await?.into_iter().filter_map(pid).collect())
    }

    async fn top(&self, ps_args: &str) -> Result<Vec<Vec<String>>> {
        let options = TopOptions { ps_args: ps_args.to_owned() };
        let top = || self.engine.docker.top_processes(&self.id, Some(options.clone()));
        let listed = self.engine.call("list the container's processes", top).await?;
        Ok(listed.processes.unwrap_or_default())
    }

    /// Kills the container and ignores any error, since it may have stopped already.
    pub async fn kill(&self) {
        let kill = self.engine.docker.kill_container(&self.id, None::<KillContainerOptions>);
        let _ = retry::once::<EngineFault, _>(self.engine.timeout, kill).await;
    }

    pub async fn remove(self) -> Result<()> {
        self.engine.remove_container(&self.id).await
    }
}

impl DockerContainer {
    /// Runs `work` with the container paused. Where it cannot be paused, `work` runs all the same.
    pub async fn paused_if_possible<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(_guard) = self.pause_lock.for_a_pause().await else { return Ok(work.await) };
        let docker = &self.engine.docker;
        let limit = self.engine.timeout * PAUSE_FACTOR;
        let _ = retry::once::<EngineFault, _>(limit, docker.pause_container(&self.id)).await;
        let output = work.await;
        // A lost reply leaves it unknown whether the pause took, so the state decides.
        let unpause = || async {
            let state =
                docker.inspect_container(&self.id, None::<InspectContainerOptions>).await?.state;
            match state.and_then(|state| state.paused) {
                Some(true) => docker.unpause_container(&self.id).await,
                _ => Ok(()),
            }
        };
        self.engine.call("unpause the container", unpause).await?;
        Ok(output)
    }

    /// Returns whether the container is paused, other than for a moment by `paused_if_possible`.
    pub async fn is_left_paused(&self) -> Result<bool> {
        let state = self.pause_lock.between_pauses(self.state()).await?;
        Ok(state.is_some_and(|state| state.paused))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OomNews {
    /// It is not known whether a process was killed: the engine's event stream is not connected, or
    /// may have missed something.
    Unknown,
    NoKill,
    Kill,
}

/// Hears when the kernel kills one of a container's processes for want of memory.
///
/// Older engines set `OOMKilled` only when the whole container ends; all of them send an event.
pub struct OomWatch {
    news: watch::Receiver<OomNews>,
    _task: AbortOnDropHandle<()>,
}

impl DockerContainer {
    pub fn watch_for_oom(&self) -> OomWatch {
        let filters = HashMap::from([
            ("container".to_owned(), vec![self.id.clone()]),
            ("event".to_owned(), vec!["start".to_owned(), "oom".to_owned()]),
        ]);
        // The engine replays the past events that it still has. A stream that holds the
        // container's start has therefore missed nothing since.
        let options =
            EventsOptions { since: Some("1".to_owned()), until: None, filters: Some(filters) };
        let docker = self.engine.docker.clone();
        let (sender, news) = watch::channel(OomNews::Unknown);
        let task = tokio::spawn(async move {
            loop {
                let mut events = docker.events(Some(options.clone())).boxed();
                while let Some(Ok(event)) = events.next().await {
                    match event.action.as_deref() {
                        Some("oom") => {
                            sender.send_modify(|news| *news = OomNews::Kill);
                            return;
                        }
                        Some("start") => sender.send_modify(|news| *news = OomNews::NoKill),
                        _ => {}
                    }
                }
                sender.send_replace(OomNews::Unknown);
                sleep(RECONNECT_AFTER).await;
            }
        });
        OomWatch { news, _task: AbortOnDropHandle::new(task) }
    }
}

impl OomWatch {
    pub fn news(&self) -> OomNews {
        *self.news.borrow()
    }
}

/// Keeps a container from being paused while one of its commands is starting.
///
/// A command that is paused as it starts keeps one of the engine's locks. Docker 20.10 can then
/// neither unpause nor remove the container. Once it has started, a pause does no harm.
#[derive(Default)]
pub struct PauseLock {
    /// Pausing the container takes this lock alone, so that it overlaps no other call to the
    /// engine. Those calls, such as the start of a command, share the lock.
    lock: RwLock<()>,
    /// Whether we gave up on a command that the engine may yet start. No pause is safe after that.
    has_lost_a_start: AtomicBool,
}

/// Holds pauses off while one command starts.
pub struct StartGuard<'a> {
    pause_lock: &'a PauseLock,
    held: Option<RwLockReadGuard<'a, ()>>,
}

impl PauseLock {
    pub async fn for_a_start(&self) -> StartGuard<'_> {
        StartGuard { pause_lock: self, held: Some(self.lock.read().await) }
    }

    /// Waits until no command is starting, and holds new ones off until the returned guard is
    /// dropped. Returns `None` if no pause is safe any more.
    async fn for_a_pause(&self) -> Option<impl Drop> {
        let guard = self.lock.write().await;
        (!self.has_lost_a_start.load(Ordering::SeqCst)).then_some(guard)
    }

    async fn between_pauses<T>(&self, call: impl Future<Output = T>) -> T {
        let _guard = self.lock.read().await;
        call.await
    }
}

impl StartGuard<'_> {
    /// Allows pauses again. Call it once the command is known to have started, or known never to
    /// start. A guard that is dropped without this call forbids every later pause.
    pub fn release(&mut self) {
        self.held = None;
    }
}

impl Drop for StartGuard<'_> {
    fn drop(&mut self) {
        if self.held.is_some() {
            self.pause_lock.has_lost_a_start.store(true, Ordering::SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn starts_share_the_lock_and_a_pause_holds_it_alone() {
        let pause_lock = PauseLock::default();
        for mut start in [pause_lock.for_a_start().await, pause_lock.for_a_start().await] {
            assert!(pause_lock.for_a_pause().now_or_never().is_none());
            start.release();
        }
        let pause = pause_lock.for_a_pause().await.unwrap();
        assert!(pause_lock.for_a_start().now_or_never().is_none());
        assert!(pause_lock.between_pauses(ready(())).now_or_never().is_none());
        drop(pause);
        assert!(pause_lock.between_pauses(ready(())).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_start_that_was_given_up_forbids_every_later_pause() {
        let pause_lock = PauseLock::default();
        drop(pause_lock.for_a_start().await);
        pause_lock.for_a_start().await.release();
        assert!(pause_lock.for_a_pause().await.is_none());
    }
}
