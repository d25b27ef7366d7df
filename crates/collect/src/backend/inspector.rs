//! Looks into a container, and puts files there.
//!
//! A backend that can run our agent program inside the container implements only [`AgentLink`], and
//! gets the rest. The Docker backend asks nothing of an agent in the measured container, so it has
//! its own [`Inspector`].

use std::path::PathBuf;
use std::time::Duration;

use agent::{
    Accounts, AwaitPort, FindProgram, FoundTree, LeftRunning, Question, ReadAccounts,
    RemovedButOpen, SizeTrees, Unpack, View,
};
use model::record::{Failure, PerFigure};
use units::Bytes;

use crate::backend::Payload;

/// The time allowed for sizing directory trees, as a multiple of `--engine-timeout`. It is long
/// because the walk may meet a million files that are not cached.
pub(super) const CALLS_PER_WALK: u32 = 20;

/// What it takes to put files into a container: reading its users and groups, and unpacking a tar.
pub trait FileAccess {
    async fn accounts(&self) -> Result<Accounts, Failure>;

    /// Unpacks `tar` in one of the container's directories.
    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure>;
}

pub trait Inspector: FileAccess {
    /// Sizes directory trees of the image, before the container's work starts. A path that the
    /// image lacks gives `None`.
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure>;

    /// Tries a port until it answers or the time is up. The inner error is that of the last try.
    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure>;

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure>;

    /// Returns the names of the processes that steps have left running.
    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure>;

    /// Returns the size of the removed files that are still open, or `None` if it cannot be known.
    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure>;
}

/// A directory tree of the image, with the cost of rewriting it.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The tree's path, with its symlinks resolved.
    pub path: String,
    /// What rewriting all of the tree would add to the layer.
    pub cost: PerFigure<Bytes>,
    pub has_files: bool,
}

impl From<FoundTree> for Tree {
    fn from(FoundTree { path, size }: FoundTree) -> Self {
        let cost = PerFigure { size_rw: None, on_disk: Some(Bytes(size.allocated)) };
        Self { path, cost, has_files: size.files > 0 }
    }
}

/// A way to put questions to our agent program, where it runs inside the measured container.
pub trait AgentLink {
    fn container_name(&self) -> &str;

    /// Returns how the writable layer is told from the image, when both are seen from inside the
    /// container.
    fn view(&self) -> &View;

    /// Returns the time limit of one question. Those that are known to be slow get longer.
    fn timeout(&self) -> Duration;

    /// Sends `question`, followed by the contents of `file`, and waits up to `limit` for the answer.
    async fn ask_with<Q: Question>(
        &self,
        question: Q,
        file: Option<&Payload>,
        limit: Duration,
    ) -> Result<Q::Answer, Failure>;

    async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Answer, Failure> {
        self.ask_with(question, None, self.timeout()).await
    }
}

impl<Link: AgentLink> FileAccess for Link {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        self.ask(ReadAccounts).await
    }

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure> {
        let question = Unpack { directory: directory.into(), length: tar.length };
        self.ask_with(question, Some(tar), self.timeout()).await
    }
}

impl<Link: AgentLink> Inspector for Link {
    async fn size_trees(&self, paths: &[PathBuf]) -> Result<Vec<Option<Tree>>, Failure> {
        let view = self.view().clone();
        let question = SizeTrees { paths: paths.into(), further_mounts: Vec::new(), view };
        let found = self.ask_with(question, None, self.timeout() * CALLS_PER_WALK).await?;
        Ok(found.into_iter().map(|tree| tree.map(Tree::from)).collect())
    }

    async fn await_port(&self, question: AwaitPort) -> Result<Result<(), String>, Failure> {
        let limit = question.limit + self.timeout();
        self.ask_with(question, None, limit).await
    }

    async fn find_program(&self, question: FindProgram) -> Result<bool, Failure> {
        self.ask(question).await
    }

    async fn left_running(&self, is_idle: bool) -> Result<Vec<String>, Failure> {
        self.ask(LeftRunning { container: self.container_name().to_owned(), is_idle }).await
    }

    async fn removed_but_open(&self, question: RemovedButOpen) -> Result<Option<Bytes>, Failure> {
        // gVisor keeps the whole layer in one file, so the measured size includes the removed files
        // already.
        if *self.view() == View::Gvisor {
            return Ok(None);
        }
        self.ask(question).await.map(Some)
    }
}
