//! Sizes a service's `copy_up` trees in the untouched image.

use std::path::{Component, Path, PathBuf};

use super::diagnosis::fail;
use super::helper::{Launch, Program};
use super::{ProbeChoice, Subject};
use crate::engine::{Container, EngineError, PathKind};
use crate::layer::TreeSize;
use crate::record::{Both, Failure, FailureKind, ProbeKind, TailRecord};
use crate::units::Bytes;
use crate::workload::TailSource;

/// Walking a cold image of a million files takes far longer than an ordinary call.
const WALK_FACTOR: u32 = 20;

/// Fills in the `copy_up` entries of `records`. `container` must not have started.
pub async fn size_trees(
    subject @ Subject { run, service, image }: Subject<'_>,
    container: &Container,
    records: &mut [TailRecord],
) -> Result<(), Failure> {
    let workdir = Path::new("/").join(service.workdir.as_ref().unwrap_or(&image.workdir));
    let mut trees = Vec::new();
    for (tail, record) in service.tails.iter().zip(records) {
        if let TailSource::CopyUp(written) = &tail.source {
            record.path = resolve(container, &workdir.join(written)).await?;
            trees.push((tail, written, record));
        }
    }
    let paths: Vec<String> = trees.iter().filter_map(|(.., record)| record.path.clone()).collect();
    let mut sizes = sizes(subject, container, &paths).await?.into_iter();
    for (tail, written, record) in trees {
        let size = record.path.as_ref().and_then(|_| sizes.next());
        match size.filter(|size| size.files > 0) {
            Some(TreeSize { allocated, lengths, .. }) => {
                let size_rw =
                    if run.engine.facts.record.containerd_store { allocated } else { lengths };
                record.bytes =
                    Both { size_rw: Some(Bytes(size_rw)), on_disk: Some(Bytes(allocated)) };
            }
            None if tail.optional => record.absent = true,
            None => {
                let state = if size.is_some() { "empty" } else { "missing" };
                let message = format!(
                    "tail \"{}\": {written} is {state} in the image: mend the path, or set optional = true",
                    tail.name
                );
                return Err(fail(FailureKind::Setup, message));
            }
        }
    }
    Ok(())
}

/// `path` with every symlink followed inside the container. `None` if it leads nowhere.
pub async fn resolve(container: &Container, path: &Path) -> Result<Option<String>, EngineError> {
    let (mut resolved, mut kind) = (PathBuf::from("/"), Some(PathKind::Directory));
    for component in path.components() {
        match component {
            _ if kind != Some(PathKind::Directory) => return Ok(None),
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir => drop(resolved.pop()),
            _ => continue,
        }
        kind = container.path_kind(&resolved.to_string_lossy()).await?;
        if let Some(PathKind::Symlink(target)) = &kind {
            resolved = target.into();
            kind = container.path_kind(target).await?;
        }
    }
    Ok(kind.map(|_| resolved.to_string_lossy().into_owned()))
}

async fn sizes(
    Subject { run, service, image }: Subject<'_>,
    container: &Container,
    paths: &[String],
) -> Result<Vec<TreeSize>, EngineError> {
    let may_bundle =
        !matches!(run.options.probe, ProbeChoice::SizeRwOnly | ProbeChoice::Only(ProbeKind::Du));
    if may_bundle && !paths.is_empty() {
        let program = Program::Own([&["trees".to_owned()], paths].concat());
        let launch =
            Launch { service: &service.name, image, program, read_only: &[], pids_of: None };
        let lines = launch.lines(run, run.engine.patience * WALK_FACTOR).await.unwrap_or_default();
        let sizes: Vec<_> =
            lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
        if sizes.len() == paths.len() {
            return Ok(sizes);
        }
    }
    // Slower, since every byte is sent, but it works on any engine.
    let mut sizes = Vec::new();
    for path in paths {
        run.observer.event(&service.name, &format!("reading {path} through the engine"));
        sizes.push(container.download(path, TreeSize::of_archive).await?);
    }
    Ok(sizes)
}
