//! A temporary copy of a file or of some directories, in which relative paths still lead where they did.
//!
//! The file and the directories that the caller asks for are copied. Everything else beside and
//! above them is a symlink to the original, so `../../base` resolves without the cost of a copy.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use model::files::FileError;
use units::Bytes;

use super::scratch::{ScratchDirectory, is_plain};

const MAX_FILES: u64 = 20_000;
const MAX_SIZE: Bytes = Bytes::mib(256);

/// A temporary copy of some directories. Dropping it removes the copy.
pub struct Mirror {
    root: ScratchDirectory,
    files_copied: u64,
    bytes_copied: u64,
}

/// A temporary copy of one file and its surroundings.
pub struct FileMirror {
    mirror: Mirror,
    file: PathBuf,
}

impl FileMirror {
    /// `directories` is how many levels of directory above the file are copied whole. The file's own
    /// copy starts empty, for the caller to write.
    pub fn of(path: &Path, directories: usize) -> Result<Self, FileError> {
        let failed = FileError::io("copy", path);
        let absolute = std::path::absolute(path).map_err(&failed)?;
        let directory = absolute.parent().unwrap_or(&absolute).canonicalize().map_err(&failed)?;
        let mut mirror = Mirror::empty().map_err(&failed)?;
        let file = mirror.path_of(&directory.join(absolute.file_name().unwrap_or_default()));
        fs::create_dir_all(mirror.path_of(&directory)).map_err(&failed)?;
        fs::write(&file, "").map_err(&failed)?;
        for (height, above) in directory.ancestors().enumerate() {
            mirror.fill_within_limits(above, height < directories)?;
        }
        Ok(Self { mirror, file })
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn directory(&self) -> &Path {
        self.file.parent().unwrap_or(self.mirror.root.path())
    }

    /// Returns a path to the same file as `path`, which is inside the copy, that needs no quoting
    /// in any shell. Each component with a special character is replaced by a plainly named symlink
    /// that is created beside it.
    pub fn plain_path_to(&self, path: &Path) -> Result<String, FileError> {
        let failed = FileError::io("copy", path);
        let mut way = self.mirror.root.path().to_owned();
        for name in path.strip_prefix(self.mirror.root.path()).unwrap_or(path) {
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
}

impl Mirror {
    /// Copies `directories`, whose paths must be canonical.
    pub fn of(directories: &BTreeSet<PathBuf>) -> Result<Self, FileError> {
        let mut mirror =
            Self::empty().map_err(FileError::io("make", "a scratch directory".as_ref()))?;
        let is_within_another =
            |path: &Path| path.ancestors().skip(1).any(|above| directories.contains(above));
        let outermost: Vec<_> = directories.iter().filter(|one| !is_within_another(one)).collect();
        for directory in &outermost {
            fs::create_dir_all(mirror.path_of(directory))
                .map_err(FileError::io("copy", directory))?;
            mirror.fill_within_limits(directory, true)?;
        }
        let above: BTreeSet<_> = outermost.iter().flat_map(|one| one.ancestors().skip(1)).collect();
        above.into_iter().try_for_each(|directory| mirror.fill_within_limits(directory, false))?;
        Ok(mirror)
    }

    fn empty() -> io::Result<Self> {
        Ok(Self { root: ScratchDirectory::new()?, files_copied: 0, bytes_copied: 0 })
    }

    /// Gives the copy of `original` this text. Does nothing if its directory was not copied, since the
    /// write would then reach the original.
    pub fn write(&self, original: &Path, text: &str) -> Result<(), FileError> {
        let copy = self.path_of(original);
        let is_real = |path: &Path| {
            path == self.root.path() || path.symlink_metadata().is_ok_and(|found| found.is_dir())
        };
        if copy
            .ancestors()
            .skip(1)
            .take_while(|above| above.starts_with(self.root.path()))
            .all(is_real)
        {
            let _ = fs::remove_file(&copy);
            fs::write(copy, text).map_err(FileError::io("copy", original))?;
        }
        Ok(())
    }

    fn fill_within_limits(&mut self, directory: &Path, as_copies: bool) -> Result<(), FileError> {
        self.fill(directory, as_copies).map_err(|error| match error.kind() {
            io::ErrorKind::QuotaExceeded => FileError::TooLargeToCopy {
                path: directory.to_owned(),
                files: MAX_FILES,
                size: MAX_SIZE,
            },
            _ => FileError::io("copy", directory)(error),
        })
    }

    pub fn path_of(&self, original: &Path) -> PathBuf {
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
