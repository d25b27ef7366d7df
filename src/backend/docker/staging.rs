//! Puts files into a container, with no help from the image.

use std::io::{self, Read};
use std::path::Path;

use indexmap::IndexMap;

use super::api::Container;
use super::paths::resolve;
use crate::agent::Accounts;
use crate::backend::staged;
use crate::files::{Archive, FileSource};
use crate::record::{Failure, FailureKind};
use crate::workload::StagedFile;

/// Each file must be under one of `writable`: the engine unpacks nothing in a read-only root.
pub async fn stage(
    container: &Container,
    files: &[StagedFile],
    workdir: &str,
    writable: &[&str],
) -> Result<(), Failure> {
    let mut accounts = Accounts::default();
    if staged::need_accounts(files) {
        accounts.users = read(container, "/etc/passwd").await?;
        accounts.groups = read(container, "/etc/group").await?;
    }
    let whole = |path: &str| Path::new("/").join(workdir).join(path);
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for file in files {
        let above = writable.iter().filter(|directory| whole(&file.path).starts_with(directory));
        let directory = above.max_by_key(|directory| directory.len()).ok_or_else(|| {
            let message = format!(
                "cannot stage {}: the root is read-only, so put it in an emptyDir",
                file.path
            );
            Failure::new(FailureKind::Setup, message)
        })?;
        groups.entry(*directory).or_default().push(file.clone());
    }
    for (directory, files) in groups {
        let below =
            |path: &str| whole(path).strip_prefix(directory).map_or(whole(path), Path::to_owned);
        upload(container, directory, staged::archive(&files, &accounts, below)?).await?;
    }
    Ok(())
}

/// Makes an empty file, which takes no block.
pub async fn touch(container: &Container, directory: &str, name: &str) -> Result<(), Failure> {
    let mut archive = Archive::default();
    archive.add_file(name.as_ref(), FileSource::Text(String::new()), 0o644, (0, 0));
    upload(container, directory, archive).await
}

pub async fn upload(
    container: &Container,
    directory: &str,
    archive: Archive,
) -> Result<(), Failure> {
    if archive.is_empty() {
        return Ok(());
    }
    let tar = staged::pack(archive).await?;
    Ok(container.upload(directory, tar.path()).await?)
}

/// Empty if there is no such file.
async fn read(container: &Container, path: &str) -> Result<String, Failure> {
    let first_file = |mut tar: tar::Archive<Box<dyn Read + Send>>| match tar.entries()?.next() {
        Some(entry) => io::read_to_string(entry?),
        None => Ok(String::new()),
    };
    Ok(match resolve(container, path.as_ref()).await? {
        Some(path) => container.download(&path, first_file).await?,
        None => String::new(),
    })
}
