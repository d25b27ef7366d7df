//! Turns staged files into an archive, with each owner looked up in the container's own lists.

use std::path::{Path, PathBuf};

use crate::agent::Accounts;
use crate::files::{Archive, FileSource};
use crate::record::{Failure, FailureKind};
use crate::workload::{Content, StagedFile};

/// Whether any owner among `files` has a name that must be looked up.
pub fn need_accounts(files: &[StagedFile]) -> bool {
    archive(files, &Accounts::default(), |path| path.into()).is_err()
}

/// `place` gives the name in the archive for a file's path.
pub fn archive(
    files: &[StagedFile],
    accounts: &Accounts,
    place: impl Fn(&str) -> PathBuf,
) -> Result<Archive, Failure> {
    let mut archive = Archive::default();
    files.iter().try_for_each(|file| add(&mut archive, &place(&file.path), file, accounts))?;
    Ok(archive)
}

pub fn add(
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
            members.iter().try_for_each(|one| add(&mut inner, one.path.as_ref(), one, accounts))?;
            FileSource::Archive(inner)
        }
    };
    let owner = file.owner.as_deref().map_or(Ok((0, 0)), |owner| accounts.ids_of(owner));
    let (uid, gid) =
        owner.map_err(|error| Failure::new(FailureKind::Setup, format!("the owner {error}")))?;
    archive.add_file(path, source, file.mode, (uid.into(), gid.into()));
    Ok(())
}

pub async fn pack(archive: Archive) -> Result<tempfile::NamedTempFile, Failure> {
    let packed = archive.pack().await;
    packed.map_err(|error| {
        Failure::new(FailureKind::Setup, format!("cannot pack the files: {error}"))
    })
}
