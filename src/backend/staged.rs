//! Turns staged files into an archive, with each owner looked up in the container's own lists.

use std::path::Path;

use crate::files::{Archive, FileSource};
use crate::record::{Failure, FailureKind};
use crate::workload::{Content, StagedFile};

/// The texts of a container's /etc/passwd and /etc/group.
#[derive(Default)]
pub struct Accounts {
    pub users: String,
    pub groups: String,
}

impl Accounts {
    /// Whether any owner among `files` has a name that must be looked up.
    pub fn are_needed_for(files: &[StagedFile]) -> bool {
        Self::default().archive(files, |path| path.into()).is_err()
    }

    /// `place` gives the name in the archive for a file's path.
    pub fn archive(
        &self,
        files: &[StagedFile],
        place: impl Fn(&str) -> std::path::PathBuf,
    ) -> Result<Archive, Failure> {
        let mut archive = Archive::default();
        files.iter().try_for_each(|file| self.add(&mut archive, &place(&file.path), file))?;
        Ok(archive)
    }

    fn add(&self, archive: &mut Archive, path: &Path, file: &StagedFile) -> Result<(), Failure> {
        let source = match &file.content {
            Content::Text(text) => FileSource::Text(text.clone()),
            Content::Local(local) => FileSource::Local(local.clone()),
            Content::Tar(members) => {
                let mut inner = Archive::default();
                members
                    .iter()
                    .try_for_each(|member| self.add(&mut inner, member.path.as_ref(), member))?;
                FileSource::Archive(inner)
            }
        };
        let owner = file.owner.as_deref().map_or(Ok((0, 0)), |owner| self.ids_of(owner))?;
        archive.add_file(path, source, file.mode, owner);
        Ok(())
    }

    /// A user with no group gets their primary one; a bare number stands for both.
    pub fn ids_of(&self, owner: &str) -> Result<(u64, u64), Failure> {
        let (user, group) =
            owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
        let (uid, primary) = look_up(&self.users, "/etc/passwd", user)?;
        match group {
            Some(group) => Ok((uid, look_up(&self.groups, "/etc/group", group)?.0)),
            None => Ok((uid, primary)),
        }
    }
}

/// The third and fourth fields of `name`'s line, or the third twice.
fn look_up(text: &str, database: &str, name: &str) -> Result<(u64, u64), Failure> {
    if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
        return Ok((id, id));
    }
    let ids = text.lines().find_map(|line| {
        let mut fields = line.strip_prefix(name)?.strip_prefix(':')?.split(':').skip(1);
        let id = fields.next()?.parse().ok()?;
        Some((id, fields.next().and_then(|gid| gid.parse().ok()).unwrap_or(id)))
    });
    let unknown = format!("the owner `{name}` is not in the image's {database}: give a number");
    ids.ok_or_else(|| Failure::new(FailureKind::Setup, unknown))
}
