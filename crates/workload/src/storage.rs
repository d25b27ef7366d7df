//! Validates what is mounted in a service's container.

use std::path::Path;

use super::mistake::{Checked, KeyPath};
use super::raw_pod::{Directory, LocalTree};
use super::validate::{Validator, require_label};
use super::{Content, Mount, StagedFile, Volume, VolumeKind, digest, raw};

impl Validator<'_> {
    pub fn mounts(
        &mut self,
        key_path: &KeyPath,
        service: &str,
        raw: &raw::Service,
    ) -> Checked<Vec<Mount>> {
        let mut mounts = Vec::new();
        for (key, directories, kind) in [
            ("empty_dirs", &raw.empty_dirs, VolumeKind::EmptyDir),
            ("memory_dirs", &raw.memory_dirs, VolumeKind::Memory),
            ("volumes", &raw.volumes, VolumeKind::Persistent),
        ] {
            for (index, directory) in directories.iter().enumerate() {
                let key_path = key_path.at(key).at(index);
                let mount = self.directory(&key_path, service, directory, kind.clone())?;
                add_mount(&mut mounts, &key_path, mount)?;
            }
        }
        for (index, tree) in raw.mounts.iter().enumerate() {
            let key_path = key_path.at("mounts").at(index);
            add_mount(&mut mounts, &key_path, self.local_tree(&key_path, service, tree)?)?;
        }
        Ok(mounts)
    }

    pub fn mounted_files(
        &mut self,
        key_path: &KeyPath,
        raw: &[raw::File],
    ) -> Checked<Vec<StagedFile>> {
        let mut files: Vec<StagedFile> = Vec::new();
        for (index, raw) in raw.iter().enumerate() {
            let key_path = key_path.at(index);
            self.absolute_path(&key_path.at("path"), &raw.path)?;
            let file = self.file(&key_path, raw, false)?;
            key_path.require(
                !matches!(file.content, Content::Tar(_)),
                "only a step's file can be a `tar`",
            )?;
            let is_taken =
                files.iter().any(|other| Path::new(&other.path) == Path::new(&file.path));
            key_path.at("path").require(!is_taken, "another file has this path")?;
            files.push(file);
        }
        Ok(files)
    }

    fn directory(
        &mut self,
        key_path: &KeyPath,
        service: &str,
        raw: &Directory,
        kind: VolumeKind,
    ) -> Checked<Mount> {
        let shared = match raw {
            Directory::Private(path) => {
                return Ok(private_mount(service, self.absolute_path(key_path, path)?, kind));
            }
            Directory::Shared(shared) => shared,
        };
        require_label(&key_path.at("name"), &shared.name)?;
        let sub_path = self.optional_text(&key_path.at("sub_path"), &shared.sub_path)?;
        let stays_inside =
            |path: &String| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        key_path.at("sub_path").require(
            sub_path.as_ref().is_none_or(stays_inside),
            "this must be a relative path with no `..`",
        )?;
        let path = self.absolute_path(&key_path.at("path"), &shared.path)?;
        Ok(Mount { volume: Volume { name: shared.name.clone(), kind }, path, sub_path })
    }

    fn local_tree(&mut self, key_path: &KeyPath, service: &str, raw: &LocalTree) -> Checked<Mount> {
        let local = self.directory.join(&raw.from);
        let hash = digest::of_tree(&local).map_err(|error| {
            key_path.at("from").mistake(format!("cannot read {}: {error}", local.display()))
        })?;
        self.local_files.push(hash);
        // A volume is a directory, so a lone file goes inside it.
        let sub_path = local.is_file().then(|| "file".to_owned());
        let path = self.absolute_path(&key_path.at("path"), &raw.path)?;
        Ok(Mount { sub_path, ..private_mount(service, path, VolumeKind::Tree(local)) })
    }
}

/// Makes the mount of a volume that only `service` sees. The spaces in the volume's name mark it as
/// private.
fn private_mount(service: &str, path: String, kind: VolumeKind) -> Mount {
    Mount { volume: Volume { name: format!("{path} of {service}"), kind }, path, sub_path: None }
}

fn add_mount(mounts: &mut Vec<Mount>, key_path: &KeyPath, mount: Mount) -> Checked<()> {
    let is_taken = mounts.iter().any(|other| Path::new(&other.path) == Path::new(&mount.path));
    key_path.require(!is_taken, format!("something else is mounted at {}", mount.path))?;
    key_path.require(Path::new(&mount.path).parent().is_some(), "nothing can be mounted at /")?;
    mounts.push(mount);
    Ok(())
}
