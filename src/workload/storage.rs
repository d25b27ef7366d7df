//! Validates what is mounted in a service's container.

use std::path::Path;

use super::mistake::{Checked, Place};
use super::raw_pod::{Directory, LocalTree};
use super::validate::{Validator, require_label};
use super::{Content, Mount, StagedFile, Volume, VolumeKind, digest, raw};

impl Validator<'_> {
    pub fn mounts(
        &mut self,
        place: &Place,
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
                let place = place.at(key).at(index);
                let mount = self.directory(&place, service, directory, kind.clone())?;
                add(&mut mounts, &place, mount)?;
            }
        }
        for (index, tree) in raw.mounts.iter().enumerate() {
            let place = place.at("mounts").at(index);
            add(&mut mounts, &place, self.local_tree(&place, service, tree)?)?;
        }
        Ok(mounts)
    }

    pub fn mounted_files(&mut self, place: &Place, raw: &[raw::File]) -> Checked<Vec<StagedFile>> {
        let mut files: Vec<StagedFile> = Vec::new();
        for (index, raw) in raw.iter().enumerate() {
            let place = place.at(index);
            self.absolute(&place.at("path"), &raw.path)?;
            let file = self.file(&place, raw, false)?;
            place.require(
                !matches!(file.content, Content::Tar(_)),
                "only a step's file can be a `tar`",
            )?;
            let is_taken =
                files.iter().any(|other| Path::new(&other.path) == Path::new(&file.path));
            place.at("path").require(!is_taken, "another file has this path")?;
            files.push(file);
        }
        Ok(files)
    }

    fn directory(
        &mut self,
        place: &Place,
        service: &str,
        raw: &Directory,
        kind: VolumeKind,
    ) -> Checked<Mount> {
        let shared = match raw {
            Directory::Private(path) => {
                return Ok(private(service, self.absolute(place, path)?, kind));
            }
            Directory::Shared(shared) => shared,
        };
        require_label(&place.at("name"), &shared.name)?;
        let sub_path = self.optional(&place.at("sub_path"), &shared.sub_path)?;
        let stays_inside =
            |path: &String| path.split('/').all(|part| !matches!(part, "" | "." | ".."));
        place.at("sub_path").require(
            sub_path.as_ref().is_none_or(stays_inside),
            "this must be a relative path with no `..`",
        )?;
        let path = self.absolute(&place.at("path"), &shared.path)?;
        Ok(Mount { volume: Volume { name: shared.name.clone(), kind }, path, sub_path })
    }

    fn local_tree(&mut self, place: &Place, service: &str, raw: &LocalTree) -> Checked<Mount> {
        let local = self.directory.join(&raw.from);
        self.local_files.push(digest::of_tree(&local).map_err(|error| {
            place.at("from").mistake(format!("cannot read {}: {error}", local.display()))
        })?);
        // A volume is a directory, so a lone file goes inside it.
        let sub_path = local.is_file().then(|| "file".to_owned());
        let path = self.absolute(&place.at("path"), &raw.path)?;
        Ok(Mount { sub_path, ..private(service, path, VolumeKind::Tree(local)) })
    }
}

fn private(service: &str, path: String, kind: VolumeKind) -> Mount {
    Mount { volume: Volume { name: format!("{path} of {service}"), kind }, path, sub_path: None }
}

fn add(mounts: &mut Vec<Mount>, place: &Place, mount: Mount) -> Checked<()> {
    let is_taken = mounts.iter().any(|other| Path::new(&other.path) == Path::new(&mount.path));
    place.require(!is_taken, format!("something else is mounted at {}", mount.path))?;
    place.require(Path::new(&mount.path).parent().is_some(), "nothing can be mounted at /")?;
    mounts.push(mount);
    Ok(())
}
