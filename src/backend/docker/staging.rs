//! Puts a step's files into the container, with no help from the image.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use tar::{Builder, EntryType};
use tempfile::NamedTempFile;

use super::api::Container;
use super::paths::resolve;
use crate::files::tar_header;
use crate::record::{Failure, FailureKind};
use crate::workload::{Content, StagedFile};

/// The uid and gid of each `owner` that a step names.
type Owners = HashMap<String, (u64, u64)>;

pub async fn stage(
    container: &Container,
    files: &[StagedFile],
    workdir: &str,
) -> Result<(), Failure> {
    if files.is_empty() {
        return Ok(());
    }
    let members = files.iter().flat_map(|file| match &file.content {
        Content::Tar(members) => members.as_slice(),
        _ => &[],
    });
    let mut owners = Owners::new();
    for owner in files.iter().chain(members).filter_map(|file| file.owner.as_ref()) {
        if !owners.contains_key(owner) {
            owners.insert(owner.clone(), ids_of(container, owner).await?);
        }
    }
    let (files, base) = (files.to_vec(), Path::new("/").join(workdir));
    upload(container, "/", move |tar| append_all(tar, &files, &base, &owners)).await
}

/// An emptyDir is open to every user, and a new Docker volume is not.
pub async fn open_to_all(container: &Container, directories: &[String]) -> Result<(), Failure> {
    if directories.is_empty() {
        return Ok(());
    }
    let mut resolved = Vec::new();
    for directory in directories {
        resolved.extend(resolve(container, directory.as_ref()).await?);
    }
    let append = move |tar: &mut Builder<_>| {
        resolved.iter().try_for_each(|directory| {
            let mut header = tar_header(0, 0o777);
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, directory.trim_start_matches('/'), io::empty())
        })
    };
    upload(container, "/", append).await
}

/// Makes an empty file, which takes no block.
pub async fn touch(container: &Container, directory: &str, name: &str) -> Result<(), Failure> {
    let name = name.to_owned();
    upload(container, directory, move |tar| {
        tar.append_data(&mut tar_header(0, 0o644), name, io::empty())
    })
    .await
}

/// By way of a temporary file, since a staged file may be larger than our memory.
async fn upload(
    container: &Container,
    directory: &str,
    fill: impl FnOnce(&mut Builder<NamedTempFile>) -> io::Result<()> + Send + 'static,
) -> Result<(), Failure> {
    let pack = tokio::task::spawn_blocking(move || {
        let mut tar = Builder::new(NamedTempFile::with_prefix("layersize-")?);
        fill(&mut tar)?;
        tar.into_inner()
    });
    let tar = pack.await.map_err(io::Error::other).flatten();
    let tar = tar.map_err(|error| {
        Failure::new(FailureKind::Setup, format!("cannot pack the files: {error}"))
    })?;
    Ok(container.upload(directory, tar.path()).await?)
}

fn append_all(
    tar: &mut Builder<impl Write>,
    files: &[StagedFile],
    base: &Path,
    owners: &Owners,
) -> io::Result<()> {
    for file in files {
        let (length, content): (u64, Box<dyn Read>) = match &file.content {
            Content::Text(text) => (text.len() as u64, Box::new(text.as_bytes())),
            Content::Local(path) => (path.metadata()?.len(), Box::new(File::open(path)?)),
            Content::Tar(members) => {
                let mut inner = Builder::new(tempfile::tempfile()?);
                append_all(&mut inner, members, Path::new("/"), owners)?;
                let mut inner = inner.into_inner()?;
                inner.rewind()?;
                (inner.metadata()?.len(), Box::new(inner))
            }
        };
        let mut header = tar_header(length, file.mode);
        let (uid, gid) = file.owner.as_ref().map_or((0, 0), |owner| owners[owner]);
        header.set_uid(uid);
        header.set_gid(gid);
        let path = base.join(&file.path);
        tar.append_data(
            &mut header,
            path.strip_prefix("/").unwrap_or(&path),
            content.take(length),
        )?;
    }
    Ok(())
}

/// A user with no group gets their primary one; a bare number stands for both.
async fn ids_of(container: &Container, owner: &str) -> Result<(u64, u64), Failure> {
    let (user, group) =
        owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    let (uid, primary) = look_up(container, "/etc/passwd", user).await?;
    match group {
        Some(group) => Ok((uid, look_up(container, "/etc/group", group).await?.0)),
        None => Ok((uid, primary)),
    }
}

/// The third and fourth fields of `name`'s line, or the third twice.
async fn look_up(container: &Container, database: &str, name: &str) -> Result<(u64, u64), Failure> {
    if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
        return Ok((id, id));
    }
    let first_file = |mut tar: tar::Archive<Box<dyn Read + Send>>| match tar.entries()?.next() {
        Some(entry) => io::read_to_string(entry?),
        None => Ok(String::new()),
    };
    let text = match resolve(container, database.as_ref()).await? {
        Some(path) => container.download(&path, first_file).await?,
        None => String::new(),
    };
    let ids = text.lines().find_map(|line| {
        let mut fields = line.strip_prefix(name)?.strip_prefix(':')?.split(':').skip(1);
        let id = fields.next()?.parse().ok()?;
        Some((id, fields.next().and_then(|gid| gid.parse().ok()).unwrap_or(id)))
    });
    let unknown = format!("the owner `{name}` is not in the image's {database}: give a number");
    ids.ok_or_else(|| Failure::new(FailureKind::Setup, unknown))
}
