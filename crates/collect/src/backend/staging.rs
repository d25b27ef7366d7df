//! Puts a workload's files into a container, with each owner looked up in the container's accounts.

use std::path::Path;

use agent::Accounts;
use indexmap::IndexMap;
use model::record::{Failure, FailureKind};
use workload::{Content, StagedFile};

use super::FileAccess;
use crate::payload::{Archive, FileSource};

/// Copies `files` into the container. Their paths may be relative to `workdir`.
///
/// Each file must lie under one of the `writable` directories, since nothing can be unpacked in a
/// read-only root.
pub async fn stage(
    container: &impl FileAccess,
    files: &[StagedFile],
    workdir: &str,
    writable: &[&str],
) -> Result<(), Failure> {
    let accounts = accounts_for(container, files).await?;
    let mut archives = IndexMap::<&str, Archive>::new();
    for file in files {
        let path = Path::new("/").join(workdir).join(&file.path);
        let candidates = writable
            .iter()
            .filter_map(|directory| Some((*directory, path.strip_prefix(directory).ok()?)));
        let Some((directory, below)) = candidates.max_by_key(|(directory, _)| directory.len())
        else {
            let message = format!(
                "cannot stage {}: the root is read-only, so put it in an emptyDir",
                file.path
            );
            return Err(Failure::new(FailureKind::Setup, message));
        };
        add_file(archives.entry(directory).or_default(), below, file, &accounts)?;
    }
    for (directory, archive) in archives {
        upload(container, directory, archive).await?;
    }
    Ok(())
}

/// Reads the container's accounts, but only if some owner among `files` is given by name.
pub async fn accounts_for<'a>(
    container: &impl FileAccess,
    files: impl IntoIterator<Item = &'a StagedFile>,
) -> Result<Accounts, Failure> {
    if files.into_iter().any(has_a_named_owner) {
        container.accounts().await
    } else {
        Ok(Accounts::default())
    }
}

fn has_a_named_owner(file: &StagedFile) -> bool {
    let needs_a_lookup = |owner: &String| Accounts::default().ids_of(owner).is_err();
    file.owner.as_ref().is_some_and(needs_a_lookup)
        || matches!(&file.content, Content::Tar(members) if members.iter().any(has_a_named_owner))
}

pub fn add_file(
    archive: &mut Archive,
    path: &Path,
    file: &StagedFile,
    accounts: &Accounts,
) -> Result<(), Failure> {
    let source = match &file.content {
        Content::Text(text) => FileSource::Text(text.clone()),
        Content::Local(local) => FileSource::Local(local.clone()),
        Content::Tar(members) => {
            let mut inner = Archive::default();
            for member in members {
                add_file(&mut inner, member.path.as_ref(), member, accounts)?;
            }
            FileSource::Archive(inner)
        }
    };
    let ids = accounts.ids_of(file.owner.as_deref().unwrap_or("root"));
    let (uid, gid) =
        ids.map_err(|error| Failure::new(FailureKind::Setup, format!("the owner {error}")))?;
    archive.add_file(path, source, file.mode, (uid.into(), gid.into()));
    Ok(())
}

/// Makes an empty file in the container. It takes no block, and so adds nothing to the measured
/// size.
pub async fn touch(
    container: &impl FileAccess,
    directory: &str,
    name: &str,
) -> Result<(), Failure> {
    let mut archive = Archive::default();
    archive.add_file(name.as_ref(), FileSource::Text(String::new()), 0o644, (0, 0));
    upload(container, directory, archive).await
}

pub async fn upload(
    container: &impl FileAccess,
    directory: &str,
    archive: Archive,
) -> Result<(), Failure> {
    if archive.is_empty() {
        return Ok(());
    }
    let tar = archive.pack().await.map_err(|error| {
        Failure::new(FailureKind::Setup, format!("cannot pack the files: {error}"))
    })?;
    container.unpack(directory, &tar).await
}
