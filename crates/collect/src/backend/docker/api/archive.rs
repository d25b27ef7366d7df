//! Reads and writes a container's files through the engine's archive calls, which need no program
//! in the image.

use std::io::{self, Read};
use std::time::Duration;

use bollard::query_parameters::{
    ContainerArchiveInfoOptions, DownloadFromContainerOptions, UploadToContainerOptions,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::engine::call_within;
use super::error::{EngineFault, found};
use super::{DockerContainer, EngineError, Result};
use crate::payload::Payload;
use crate::retry;

/// The bits of Go's `os.FileMode` with which the engine marks a directory and a symlink.
const MODE_DIRECTORY: u32 = 1 << 31;
const MODE_SYMLINK: u32 = 1 << 27;
/// The slowest upload that is allowed for, in bytes a second. It sets an upload's time limit.
const SLOWEST_UPLOAD: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum PathKind {
    Directory,
    /// A symlink and its target, which the engine has resolved in full inside the container.
    Symlink(String),
    Other,
}

impl DockerContainer {
    /// Returns what is at `path` in the container, or `None` if there is no such path.
    pub async fn path_kind(&self, path: &str) -> Result<Option<PathKind>> {
        let options = ContainerArchiveInfoOptions { path: path.to_owned() };
        let stat =
            || self.engine.docker.get_container_archive_info(&self.id, Some(options.clone()));
        let Some(stat) = found(self.engine.call("look at a path in the container", stat).await)?
        else {
            return Ok(None);
        };
        let kind = if stat.file_mode & MODE_SYMLINK != 0 {
            PathKind::Symlink(stat.link_target)
        } else if stat.file_mode & MODE_DIRECTORY != 0 {
            PathKind::Directory
        } else {
            PathKind::Other
        };
        Ok(Some(kind))
    }

    /// Unpacks `tar` into the container's `directory`.
    pub async fn upload(&self, directory: &str, tar: &Payload) -> Result<()> {
        let options = UploadToContainerOptions {
            path: directory.to_owned(),
            no_overwrite_dir_non_dir: Some("true".to_owned()),
            // Unless told not to, Podman gives every file to the container's user.
            copy_uidgid: Some("false".to_owned()),
        };
        let upload = || async {
            let body = bollard::body_try_stream(stream::iter(tar.chunks()));
            self.engine.docker.upload_to_container(&self.id, Some(options.clone()), body).await
        };
        let limit = self.engine.timeout + Duration::from_secs(tar.length / SLOWEST_UPLOAD);
        call_within(limit, "copy files into the container", upload).await
    }

    /// Streams `path` as a tar through `read`, which runs off the async thread.
    pub async fn download<T: Send + 'static>(
        &self,
        path: &str,
        read: impl Fn(tar::Archive<Box<dyn Read + Send>>) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let silence = self.engine.timeout;
        let attempt = || async {
            let options = DownloadFromContainerOptions { path: path.to_owned() };
            let chunks =
                self.engine.docker.download_from_container(&self.id, Some(options)).boxed();
            let chunks = stream::try_unfold(chunks, move |mut chunks| async move {
                let chunk = retry::once::<EngineFault, _>(silence, chunks.try_next())
                    .await
                    .map_err(io::Error::other)?;
                io::Result::Ok(chunk.map(|chunk| (chunk, chunks)))
            });
            let reader = Box::new(SyncIoBridge::new(StreamReader::new(chunks.boxed())));
            let read = read.clone();
            let outcome =
                tokio::task::spawn_blocking(move || read(tar::Archive::new(reader))).await;
            outcome.map_err(io::Error::other).flatten()
        };
        // A large tree may take any time to download, so only the wait for each chunk has a limit.
        let outcome = match attempt().await {
            Err(_) => attempt().await,
            done => done,
        };
        let fault =
            |error: io::Error| EngineFault::Connection { kind: None, message: error.to_string() };
        outcome.map_err(fault).map_err(EngineError::call("read files from the container"))
    }
}
