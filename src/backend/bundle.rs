//! Our own executable with its dynamic loader and libraries, so that it runs in any image.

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
    /// The shared libraries, under the names that the dynamic loader asks for. A static build has none.
    libraries: BTreeSet<PathBuf>,
}

/// Our executable and its libraries as a tar on disk, and the command that runs it once unpacked.
pub struct Packed {
    pub tar: NamedTempFile,
    pub argv: Vec<String>,
}

impl Bundle {
    /// Bundles the running executable. Fails, with the reason, if it cannot run on `engine`.
    pub fn for_engine(engine: &Platform) -> Result<Self, String> {
        let ours = Platform::new(std::env::consts::OS, std::env::consts::ARCH);
        if ours != *engine {
            return Err(format!("this executable is for {ours}, and the engine is {engine}"));
        }
        let libraries =
            libraries().map_err(|error| format!("cannot list our libraries: {error}"))?;
        // /proc/self/exe leads to this executable even if its file has since been replaced.
        Ok(Self { executable: "/proc/self/exe".into(), platform: ours, libraries })
    }

    /// Bundles a separately built executable of our agent, as `--agent` names one. It must be
    /// static, or find its libraries in the image.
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

    /// Adds our executable and its libraries to `tar` under `prefix`. Returns the command that runs
    /// it once those files are in `directory`.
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
            // Our executable runs through the dynamic loader that we bring, since the image's may
            // be older or missing.
            if name.starts_with("ld-") || name.starts_with("ld64.") {
                argv =
                    vec![format!("{directory}/{name}"), "--library-path".into(), directory.into()];
            }
        }
        argv.push(format!("{directory}/layersize"));
        Ok(argv)
    }

    /// Writes the bundle as a tar that is to be unpacked in `directory`.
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
    // glibc's loader lists the libraries on request, as it does for ldd. musl's does not, and there
    // the files that this process has mapped are taken.
    let traced = Command::new("/proc/self/exe")
        .arg("--version")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env_remove("LD_PRELOAD")
        .output()?;
    let listed = shared_objects(&String::from_utf8_lossy(&traced.stdout));
    if listed.is_empty() {
        Ok(shared_objects(&fs::read_to_string("/proc/self/maps")?))
    } else {
        Ok(listed)
    }
}
