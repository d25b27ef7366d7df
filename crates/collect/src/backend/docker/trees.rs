//! Sizes directory trees of the image, before the container has touched them.

use std::path::PathBuf;

use agent::{AgentCommand, FoundTree, SizeTrees, TreeSize, View};
use units::Bytes;

use super::api::{DockerContainer, EngineError};
use super::helper::{Program, ServiceHelpers};
use super::paths::resolve;
use crate::backend::Tree;
use crate::backend::inspector::CALLS_PER_WALK;

/// Sizes each of `paths`, without what lies under `mounts`.
///
/// Our agent program walks them in an extra container of the same image. Where that fails, they are
/// downloaded through the engine.
pub async fn size_all(
    container: &DockerContainer,
    helpers: &ServiceHelpers<'_>,
    paths: &[PathBuf],
    mounts: &[PathBuf],
    say: impl Fn(&str),
) -> Result<Vec<Option<Tree>>, EngineError> {
    let question =
        SizeTrees { paths: paths.into(), further_mounts: mounts.into(), view: View::Upper };
    let launch = helpers.launch(Program::Agent(AgentCommand::Answer));
    let found = match launch.ask(question, container.engine.timeout * CALLS_PER_WALK).await {
        Ok(found) => found,
        Err(error) => {
            tracing::debug!("the agent cannot size trees: {error}");
            through_the_engine(container, paths, mounts, say).await?
        }
    };
    let with_size_rw = |found: FoundTree| {
        // On the containerd store SizeRw counts blocks, and elsewhere the lengths of files.
        let counts_blocks = container.engine.facts.record.containerd_store;
        let size_rw = if counts_blocks { found.size.allocated } else { found.size.lengths };
        let mut tree = Tree::from(found);
        tree.cost.size_rw = Some(Bytes(size_rw));
        tree
    };
    Ok(found.into_iter().map(|found| found.map(with_size_rw)).collect())
}

/// Downloads each tree. That is slow, since every byte is sent, but it works on any engine.
async fn through_the_engine(
    container: &DockerContainer,
    paths: &[PathBuf],
    mounts: &[PathBuf],
    say: impl Fn(&str),
) -> Result<Vec<Option<FoundTree>>, EngineError> {
    let mut resolved_mounts = Vec::new();
    for mount in mounts {
        resolved_mounts.extend(resolve(container, mount).await?.map(PathBuf::from));
    }
    let mut trees = Vec::new();
    for path in paths {
        let Some(path) = resolve(container, path).await? else {
            trees.push(None);
            continue;
        };
        say(&format!("reading {path} through the engine"));
        let root = PathBuf::from(&path);
        let hidden = resolved_mounts.clone();
        let size_of = move |tar| TreeSize::of_archive(tar, &root, &hidden);
        trees.push(Some(FoundTree { size: container.download(&path, size_of).await?, path }));
    }
    Ok(trees)
}
