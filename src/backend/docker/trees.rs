//! Sizes trees of the image, before the container has touched them.

use std::path::PathBuf;

use super::api::{Container, EngineError};
use super::helper::{Program, ServiceHelpers};
use super::paths::resolve;
use crate::agent::{AgentCommand, TreeSize};
use crate::backend::Tree;
use crate::record::Both;
use crate::units::Bytes;

/// In engine timeouts. Walking a cold image of a million files is no ordinary call.
const WALK_TIMEOUTS: u32 = 20;

/// Less what `mounts` hide. Our agent does the walking if there are `helpers`, and it can run there.
pub async fn size_all(
    container: &Container,
    paths: &[PathBuf],
    mounts: &[&String],
    helpers: Option<&ServiceHelpers<'_>>,
    progress: impl Fn(&str),
) -> Result<Vec<Option<Tree>>, EngineError> {
    let mut resolved = Vec::new();
    for path in paths {
        resolved.push(resolve(container, path).await?);
    }
    let present: Vec<_> = resolved.iter().flatten().map(PathBuf::from).collect();
    let mut hidden = Vec::new();
    for mount in mounts.iter().filter(|_| !present.is_empty()) {
        hidden.extend(resolve(container, mount.as_ref()).await?.map(PathBuf::from));
    }
    let mut walked = match helpers.filter(|_| !present.is_empty()) {
        Some(helpers) => {
            by_the_agent(
                container,
                helpers,
                AgentCommand::Trees { paths: present, mounts: hidden.clone() },
            )
            .await
        }
        None => Vec::new(),
    }
    .into_iter();
    let mut trees = Vec::new();
    for path in resolved {
        let Some(path) = path else {
            trees.push(None);
            continue;
        };
        let size = match walked.next() {
            Some(size) => size,
            None => {
                // Slower, since every byte is sent, but it works on any engine.
                progress(&format!("reading {path} through the engine"));
                let (root, hidden) = (PathBuf::from(&path), hidden.clone());
                container
                    .download(&path, move |tar| TreeSize::of_archive(tar, &root, &hidden))
                    .await?
            }
        };
        let counts_blocks = container.engine.facts.record.containerd_store;
        let size_rw = Bytes(if counts_blocks { size.allocated } else { size.lengths });
        let cost = Both { size_rw: Some(size_rw), on_disk: Some(Bytes(size.allocated)) };
        trees.push(Some(Tree { path, cost, has_files: size.files > 0 }));
    }
    Ok(trees)
}

/// The sizes of as many of the first trees as it managed.
async fn by_the_agent(
    container: &Container,
    helpers: &ServiceHelpers<'_>,
    command: AgentCommand,
) -> Vec<TreeSize> {
    let launch = helpers.launch(Program::Agent(command));
    let lines = launch.lines(container.engine.timeout * WALK_TIMEOUTS).await;
    let lines = lines.inspect_err(|error| tracing::debug!("the agent cannot size trees: {error}"));
    lines.iter().flatten().map_while(|line| serde_json::from_str(line).ok()).collect()
}
