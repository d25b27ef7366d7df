//! The work that the demo's containers do. It is built into this executable, since their image
//! holds no shell.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use units::Bytes;

#[derive(Debug, clap::Subcommand)]
pub enum Chore {
    /// Sleep for ever
    Idle,
    /// Write a file
    Write { path: PathBuf, mebibytes: u32 },
    /// Write a file, hold it for a moment, and remove it
    Spike { path: PathBuf, mebibytes: u32 },
    /// Write many tiny files
    Scatter { directory: PathBuf, count: u32 },
    /// Change the mode of each file in a directory, which copies it up
    Touch { directory: PathBuf },
}

impl Chore {
    pub fn perform(self) -> io::Result<()> {
        match self {
            Self::Idle => loop {
                sleep(Duration::from_secs(3600));
            },
            Self::Write { path, mebibytes } => write(&path, Bytes::mib(mebibytes)),
            Self::Spike { path, mebibytes } => {
                write(&path, Bytes::mib(mebibytes))?;
                sleep(Duration::from_millis(500));
                fs::remove_file(path)
            }
            Self::Scatter { directory, count } => {
                fs::create_dir_all(&directory)?;
                (0..count).try_for_each(|index| fs::write(directory.join(index.to_string()), "x\n"))
            }
            Self::Touch { directory } => fs::read_dir(directory)?.try_for_each(|entry| {
                fs::set_permissions(entry?.path(), Permissions::from_mode(0o600))
            }),
        }
    }
}

fn write(path: &Path, size: Bytes) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = io::BufWriter::with_capacity(1 << 20, File::create(path)?);
    io::copy(&mut io::repeat(b'x').take(size.0), &mut file)?;
    io::Write::flush(&mut file)
}
