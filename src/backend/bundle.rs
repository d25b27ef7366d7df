//! Our own executable with its loader and libraries, so that it runs in any image.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::files::tar_header;
use crate::units::Platform;

pub struct Bundle {
    executable: PathBuf,
    pub platform: Platform,
    /// Named as the loader would ask for them. None, in a static build.
    libraries: BTreeSet<PathBuf>,
}

/// A bundle as a tar on disk, and the command that runs it once unpacked.
pub struct Packed {
    pub tar: NamedTempFile,
    pub argv: Vec<String>,
}

impl Bundle {
    /// Fails, with the reason, where this executable cannot run on `engine`.
    pub fn for_engine(engine: &Platform) -> Result<Self, String> {
        let ours = Platform::new(std::env::consts::OS, std::env::consts::ARCH);
        if ours != *engine {
            return Err(format!("this executable is for {ours}, and the engine is {engine}"));
        }
        let libraries =
            libraries().map_err(|error| format!("cannot list our libraries: {error}"))?;
        // This link works even if the file has since been replaced.
        Ok(Self { executable: "/proc/self/exe".into(), platform: ours, libraries })
    }

    /// Another build of ours. It must be static, or find its libraries in the image.
    pub fn of_file(executable: &Path) -> io::Result<Self> {
        let mut header = [0; 20];
        File::open(executable)?.read_exact(&mut header)?;
        let architecture = match header {
            [0x7f, b'E', b'L', b'F', .., 0x3e, 0] => "amd64",
            [0x7f, b'E', b'L', b'F', .., 0xb7, 0] => "arm64",
            _ => return Err(io::Error::other("it is not a Linux executable for amd64 or arm64")),
        };
        let platform = Platform::new("linux", architecture);
        Ok(Self { executable: executable.to_owned(), platform, libraries: BTreeSet::new() })
    }

    /// Adds the files under `prefix`. Gives the command that runs them when `prefix` is `directory`.
    pub fn append_to(
        &self,
        tar: &mut tar::Builder<impl Write>,
        prefix: &str,
        directory: &str,
    ) -> io::Result<Vec<String>> {
        let mut add = |source: &Path, name: &str| {
            let file = File::open(source)?;
            tar.append_data(
                &mut tar_header(file.metadata()?.len(), 0o755),
                Path::new(prefix).join(name),
                file,
            )
        };
        add(&self.executable, "layersize")?;
        let mut argv = Vec::new();
        for library in &self.libraries {
            let name = library.file_name().unwrap_or_default().to_string_lossy();
            add(library, &name)?;
            // Run through our own loader: the image's is of another age, or is not there.
            if name.starts_with("ld-") || name.starts_with("ld64.") {
                argv =
                    vec![format!("{directory}/{name}"), "--library-path".into(), directory.into()];
            }
        }
        argv.push(format!("{directory}/layersize"));
        Ok(argv)
    }

    /// For unpacking in `directory`.
    pub fn pack(&self, directory: &str) -> io::Result<Packed> {
        let mut tar = tar::Builder::new(NamedTempFile::with_prefix("layersize-")?);
        let argv = self.append_to(&mut tar, "", directory)?;
        Ok(Packed { tar: tar.into_inner()?, argv })
    }
}

fn libraries() -> io::Result<BTreeSet<PathBuf>> {
    let shared_objects = |listing: &str| -> BTreeSet<PathBuf> {
        let paths = listing.lines().filter_map(|line| line.find('/').map(|at| &line[at..]));
        let paths = paths.map(|path| path.split(" (").next().unwrap_or(path));
        paths
            .filter(|path| path.ends_with(".so") || path.contains(".so."))
            .map(PathBuf::from)
            .collect()
    };
    // glibc's loader lists them on request, as it does for ldd. With musl, what is mapped will do.
    let traced = Command::new("/proc/self/exe")
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env_remove("LD_PRELOAD")
        .output()?;
    match shared_objects(&String::from_utf8_lossy(&traced.stdout)) {
        none if none.is_empty() => Ok(shared_objects(&fs::read_to_string("/proc/self/maps")?)),
        found => Ok(found),
    }
}
