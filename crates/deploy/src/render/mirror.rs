//! A temporary copy of a file, in which relative paths still lead where they did.
//!
//! The file and the directories that the caller asks for are copied. Everything else beside and
//! above them is a symlink to the original, so `../../base` resolves without the cost of a copy.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use model::files::FileError;
use units::Bytes;

use super::scratch::{ScratchDirectory, is_plain};

const MAX_FILES: u64 = 20_000;
const MAX_SIZE: Bytes = Bytes::mib(256);

/// A temporary copy of a file and its surroundings. Dropping the `Mirror` removes the copy.
pub struct Mirror {
    root: ScratchDirectory,
    file: PathBuf,
    files_copied: u64,
    bytes_copied: u64,
}

impl Mirror {
    /// Makes a temporary copy of the surroundings of the file at `path`. `directories` is how many
    /// levels of directory above the file are copied whole. The file's own copy starts empty, for
    /// the caller to write.
    pub fn of(path: &Path, directories: usize) -> Result<Self, FileError> {
        let failed = FileError::io("copy", path);
        let absolute = std::path::absolute(path).map_err(&failed)?;
        let directory = absolute.parent().unwrap_or(&absolute).canonicalize().map_err(&failed)?;
        let original = directory.join(absolute.file_name().unwrap_or_default());
        let root = ScratchDirectory::new().map_err(&failed)?;
        let mut mirror = Self { root, file: PathBuf::new(), files_copied: 0, bytes_copied: 0 };
        mirror.file = mirror.path_of(&original);
        fs::create_dir_all(mirror.directory()).map_err(&failed)?;
        fs::write(&mirror.file, "").map_err(&failed)?;
        for (height, above) in directory.ancestors().enumerate() {
            match mirror.fill(above, height < directories) {
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                    return Err(FileError::TooLargeToCopy {
                        path: above.to_owned(),
                        files: MAX_FILES,
                        size: MAX_SIZE,
                    });
                }
                other => other.map_err(FileError::io("copy", above))?,
            }
        }
        Ok(mirror)
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn directory(&self) -> &Path {
        self.file.parent().unwrap_or(self.root.path())
    }

    /// Returns a path to the same file as `path`, which is inside the copy, that needs no quoting
    /// in any shell. Each component with a special character is replaced by a plainly named symlink
    /// that is created beside it.
    pub fn plain_path_to(&self, path: &Path) -> Result<String, FileError> {
        let failed = FileError::io("copy", path);
        let mut way = self.root.path().to_owned();
        for name in path.strip_prefix(self.root.path()).unwrap_or(path) {
            let mut plain = name.to_string_lossy().replace(|c| !is_plain(c), "_");
            if *plain != *name {
                let leads_elsewhere = |link: &Path| {
                    link.symlink_metadata().is_ok() && !link.read_link().is_ok_and(|to| to == name)
                };
                while leads_elsewhere(&way.join(&plain)) {
                    plain.insert(0, '_');
                }
                if way.join(&plain).symlink_metadata().is_err() {
                    symlink(name, way.join(&plain)).map_err(&failed)?;
                }
            }
            way.push(plain);
        }
        Ok(way.to_string_lossy().into_owned())
    }

    fn path_of(&self, original: &Path) -> PathBuf {
        self.root.path().join(original.strip_prefix("/").unwrap_or(original))
    }

    /// Adds to the temporary copy each entry of `directory` that it lacks, as a copy or as a
    /// symlink.
    fn fill(&mut self, directory: &Path, as_copies: bool) -> io::Result<()> {
        // A directory that we may not list is left empty. The command that reads the mirror could
        // not have listed the original either.
        for entry in fs::read_dir(directory).into_iter().flatten() {
            let original = entry?.path();
            let copy = self.path_of(&original);
            let is_present = copy.symlink_metadata().is_ok();
            let is_the_mirror_itself = original.file_name() == self.root.path().file_name();
            if is_present || is_the_mirror_itself {
                continue;
            }
            if as_copies && !original.ends_with(".git") {
                self.copy(&original, &copy)?;
            } else {
                symlink(&original, &copy)?;
            }
        }
        Ok(())
    }

    fn copy(&mut self, original: &Path, copy: &Path) -> io::Result<()> {
        let found = original.symlink_metadata()?;
        self.files_copied += 1;
        self.bytes_copied = self.bytes_copied.saturating_add(found.len());
        if self.files_copied > MAX_FILES || self.bytes_copied > MAX_SIZE.0 {
            Err(io::ErrorKind::QuotaExceeded.into())
        } else if found.is_dir() {
            fs::create_dir(copy)?;
            self.fill(original, true)
        } else if found.is_symlink() {
            symlink(fs::read_link(original)?, copy)
        } else if found.is_file() && fs::copy(original, copy).is_ok() {
            Ok(())
        } else {
            // A socket, or a file that we may not read, cannot be copied, so it gets a symlink.
            symlink(original, copy)
        }
    }
}
