//! Reads and writes a sandbox's files. Most of it goes through the engine, which needs nothing of
//! the image, and works even before the start.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use agent::{
    Accounts, AgentCommand, FindProgram, FoundTree, Medium, OpenFile, SizeTrees, TreeSize, View,
};
use model::record::Failure;
use units::Bytes;

use super::api::{DockerContainer, EngineError, Image, PathKind};
use super::helper::{HelperMaker, Program};
use crate::backend::seam::CALLS_PER_WALK;
use crate::backend::{FileAccess, Tree};
use crate::payload::Payload;

/// This script prints three lines for each open file: its size and ids, its filesystem's type, and
/// its name. FUSE's cache may give no blocks for a file that is being written, so GNU's `stat` is
/// told to skip that cache.
const LIST_OPEN_FILES: &str = "fresh=--cached=never; stat $fresh / >/dev/null || fresh=; \
                    stat $fresh -Lc 'file %n %h %b %B %d %i' /proc/[0-9]*/fd/*; \
                    stat -Lfc 'type %n %t' /proc/[0-9]*/fd/*; \
                    stat -c 'name %n %N' /proc/[0-9]*/fd/*";

impl FileAccess for DockerContainer {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        Ok(Accounts {
            users: read_or_empty(self, Accounts::USERS_FILE).await?,
            groups: read_or_empty(self, Accounts::GROUPS_FILE).await?,
        })
    }

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure> {
        Ok(self.upload(directory, tar).await?)
    }
}

async fn read_or_empty(container: &DockerContainer, path: &str) -> Result<String, Failure> {
    let Some(path) = resolve(container, path.as_ref()).await? else { return Ok(String::new()) };
    let first_file = |mut tar: tar::Archive<Box<dyn Read + Send>>| match tar.entries()?.next() {
        Some(entry) => io::read_to_string(entry?),
        None => Ok(String::new()),
    };
    Ok(container.download(&path, first_file).await?)
}

/// Follows every symlink in `path` inside the container. Returns `None` if it leads nowhere.
pub async fn resolve(
    container: &DockerContainer,
    path: &Path,
) -> Result<Option<String>, EngineError> {
    let mut resolved = PathBuf::from("/");
    let mut kind = Some(PathKind::Directory);
    for component in path.components() {
        if kind != Some(PathKind::Directory) {
            return Ok(None);
        }
        match component {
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

/// Says whether a container of `image` has a file for the command that `question` names.
pub async fn has_program(
    container: &DockerContainer,
    image: &Image,
    question: &FindProgram,
) -> Result<bool, EngineError> {
    for path in question.candidates(image.search_path.as_deref()) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let Some(parent) = resolve(container, parent).await? else { continue };
        if container.path_kind(&Path::new(&parent).join(name).to_string_lossy()).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sizes each of `paths`, without what lies under `mounts`.
///
/// The agent walks them in a helper. Where that fails, they are downloaded through the engine.
pub async fn size_trees(
    container: &DockerContainer,
    helpers: &HelperMaker<'_>,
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

/// Returns the size of the removed files that `user` can see, or `None` if the image has no `stat`.
///
/// The agent could see them from a helper only with `SYS_PTRACE`, which we give to no helper.
pub async fn removed_bytes(
    container: &DockerContainer,
    user: Option<String>,
) -> Result<Option<Bytes>, EngineError> {
    let listing = container.run_script(LIST_OPEN_FILES, user).await?;
    Ok(listing.map(|listing| OpenFile::removed_bytes(parse_open_files(&listing))))
}

fn parse_open_files(listing: &str) -> impl Iterator<Item = OpenFile> {
    let number = |text: &str| text.parse::<u64>().unwrap_or(0);
    let mut by_descriptor = HashMap::new();
    for line in listing.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["file", descriptor, links, blocks, block_size, device, inode] => {
                let file = OpenFile {
                    id: (number(device), number(inode)),
                    allocated: Bytes(number(blocks).saturating_mul(number(block_size))),
                    link_count: number(links),
                    ..OpenFile::default()
                };
                by_descriptor.insert(descriptor, file);
            }
            ["type", descriptor, hex] => {
                if let Some(file) = by_descriptor.get_mut(descriptor) {
                    file.medium = Medium::of_type(u32::from_str_radix(hex, 16).unwrap_or(0));
                }
            }
            ["name", descriptor, .., last_word] => {
                if let Some(file) = by_descriptor.get_mut(descriptor) {
                    file.is_named_deleted = last_word.starts_with("(deleted)");
                }
            }
            _ => {}
        }
    }
    by_descriptor.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_each_removed_file_once_and_none_in_memory() {
        let listing = "file a 0 8 512 1 5\nfile b 0 8 512 1 5\nfile c 1 8 512 1 6\n\
                       file d 0 8 512 2 7\ntype a 794c7630\ntype d 1021994";
        assert_eq!(OpenFile::removed_bytes(parse_open_files(listing)), Bytes(4096));
    }
}
