//! A container's files, through the engine's archive calls, which need nothing of the image.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use bollard::query_parameters::{
    ContainerArchiveInfoOptions, DownloadFromContainerOptions, UploadToContainerOptions,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};

use super::engine::call_within;
use super::error::{Fault, found};
use super::{Container, EngineError, Result};
use crate::backend::retry;

/// Bits of Go's `os.FileMode`.
const MODE_DIRECTORY: u32 = 1 << 31;
const MODE_SYMLINK: u32 = 1 << 27;
/// An upload gets a second more for each of these.
const SLOWEST_UPLOAD: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub enum PathKind {
    Directory,
    /// With its target, which the engine has resolved in full inside the container.
    Symlink(String),
    Other,
}

impl Container {
    /// `None` if there is no such path.
    pub async fn path_kind(&self, path: &str) -> Result<Option<PathKind>> {
        let options = ContainerArchiveInfoOptions { path: path.to_owned() };
        let stat =
            || self.engine.docker.get_container_archive_info(&self.id, Some(options.clone()));
        Ok(found(self.engine.call("look at a path in the container", stat).await)?.map(
            |stat| match (stat.file_mode & MODE_SYMLINK, stat.file_mode & MODE_DIRECTORY) {
                (1.., _) => PathKind::Symlink(stat.link_target),
                (_, 1..) => PathKind::Directory,
                _ => PathKind::Other,
            },
        ))
    }

    /// Unpacks the local `tar` in `directory`.
    pub async fn upload(&self, directory: &str, tar: &Path) -> Result<()> {
        let options = UploadToContainerOptions {
            path: directory.to_owned(),
            no_overwrite_dir_non_dir: Some("true".to_owned()),
            copy_uidgid: None,
        };
        let upload = || async {
            let file = tokio::fs::File::open(tar).await?;
            let body = bollard::body_try_stream(ReaderStream::with_capacity(file, 1 << 20));
            self.engine.docker.upload_to_container(&self.id, Some(options.clone()), body).await
        };
        let length = tar.metadata().map_or(0, |metadata| metadata.len());
        let limit = self.engine.timeout + Duration::from_secs(length / SLOWEST_UPLOAD);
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
                let chunk = retry::once::<Fault, _>(silence, chunks.try_next())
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
        // A large tree takes as long as it takes, so only silence is timed.
        let outcome = match attempt().await {
            Err(_) => attempt().await,
            done => done,
        };
        let fault = |error: io::Error| Fault::Connection { kind: None, message: error.to_string() };
        outcome.map_err(fault).map_err(EngineError::call("read files from the container"))
    }
}
