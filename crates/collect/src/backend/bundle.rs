//! The files that it takes to run the agent in any image.
//!
//! A packaged build holds a small static agent for each architecture. A plain build sends its own
//! executable, with its dynamic loader and libraries.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use units::Platform;

use crate::payload::{Payload, tar_header};

/// The architecture and the bytes of each static agent, gathered by build.rs.
const EMBEDDED_AGENTS: &[(&str, &[u8])] =
    &include!(concat!(env!("OUT_DIR"), "/embedded_agents.rs"));

const EXECUTABLE: &str = "layersize";
/// An executable's first bytes, which tell the architecture that it is for.
pub const ELF_HEADER_LENGTH: usize = 20;

#[derive(Clone)]
pub struct Bundle {
    pub platform: Platform,
    /// Each file with its name. The libraries have the names that the dynamic loader asks for.
    pub files: Vec<(String, Payload)>,
}

/// A bundle as a tar, and the command that runs the agent once it is unpacked.
pub struct Packed {
    pub tar: Payload,
    pub argv: Vec<String>,
    pub has_loader: bool,
}

impl Bundle {
    /// Chooses what to send to a machine of `platform`: the file that `--agent` names, or else an
    /// embedded agent, or else this executable. The error says why nothing can run there.
    pub fn of_agent(platform: &Platform, given: Option<&Path>) -> Result<Self, String> {
        if let Some(path) = given {
            let bundle = Self::of_file(path)?;
            if bundle.platform != *platform {
                return Err(format!("--agent is for {}, and not for {platform}", bundle.platform));
            }
            return Ok(bundle);
        }
        match Self::embedded()?.into_iter().find(|bundle| bundle.platform == *platform) {
            Some(bundle) => Ok(bundle),
            None => Self::of_this_executable(platform)
                .map_err(|cause| format!("{cause}: name a build for it with --agent")),
        }
    }

    /// Returns the static agents of a packaged build. A plain build has none.
    pub fn embedded() -> Result<Vec<Self>, String> {
        let unpack = |(architecture, bytes): &(&str, &[u8])| {
            let payload = Payload::of_bytes(bytes);
            let payload = payload.map_err(|error| format!("cannot unpack our agent: {error}"))?;
            Ok(Self::of_one_file(Platform::new("linux", architecture), payload))
        };
        EMBEDDED_AGENTS.iter().map(unpack).collect()
    }

    /// Bundles the running executable. Fails, with the reason, if it cannot run on `platform`.
    pub fn of_this_executable(platform: &Platform) -> Result<Self, String> {
        let ours = Platform::new(std::env::consts::OS, std::env::consts::ARCH);
        if ours != *platform {
            return Err(format!("this executable is for {ours}, and not for {platform}"));
        }
        let open_all = || -> io::Result<Self> {
            // /proc/self/exe leads to this executable even if its file has since been replaced.
            let mut bundle =
                Self::of_one_file(ours, Payload::of_file(File::open("/proc/self/exe")?)?);
            for library in libraries()? {
                let name = library.file_name().unwrap_or_default().to_string_lossy().into_owned();
                bundle.files.push((name, Payload::of_file(File::open(library)?)?));
            }
            Ok(bundle)
        };
        open_all().map_err(|error| format!("cannot read our executable and its libraries: {error}"))
    }

    /// Bundles the executable that `--agent` names. It must be static, or find its libraries in the
    /// image.
    pub fn of_file(path: &Path) -> Result<Self, String> {
        let open = || -> io::Result<Self> {
            let payload = Payload::of_file(File::open(path)?)?;
            let mut header = [0; ELF_HEADER_LENGTH];
            payload.reader().read_exact(&mut header)?;
            let platform = platform_of_executable(&header)
                .ok_or(io::Error::other("it is not a Linux executable for amd64 or arm64"))?;
            Ok(Self::of_one_file(platform, payload))
        };
        open().map_err(|error| format!("--agent {}: {error}", path.display()))
    }

    fn of_one_file(platform: Platform, executable: Payload) -> Self {
        Self { platform, files: vec![(EXECUTABLE.to_owned(), executable)] }
    }

    /// Returns the name of the dynamic loader that we bring, since the image's may be older or
    /// missing. Unlike a static agent, that loader heeds the image's `LD_PRELOAD`.
    pub fn loader(&self) -> Option<&str> {
        let mut names = self.files.iter().map(|(name, _)| name.as_str());
        names.find(|name| name.starts_with("ld-") || name.starts_with("ld64."))
    }

    /// Returns the command that runs the executable once all the files are in `directory`.
    pub fn argv(&self, directory: &str) -> Vec<String> {
        let mut argv = Vec::new();
        if let Some(loader) = self.loader() {
            argv = vec![format!("{directory}/{loader}"), "--library-path".into(), directory.into()];
        }
        argv.push(format!("{directory}/{EXECUTABLE}"));
        argv
    }

    /// Adds the files to `tar`, in the directory `prefix`.
    pub fn append_to(&self, tar: &mut tar::Builder<impl Write>, prefix: &str) -> io::Result<()> {
        for (name, file) in &self.files {
            let path = Path::new(prefix).join(name);
            tar.append_data(&mut tar_header(file.length, 0o755), path, file.reader())?;
        }
        Ok(())
    }

    /// Writes the bundle as a tar that is to be unpacked in `directory`.
    pub fn pack(&self, directory: &str) -> io::Result<Packed> {
        let tar = Payload::written_by(|file| {
            let mut tar = tar::Builder::new(file);
            self.append_to(&mut tar, "")?;
            tar.into_inner()
        })?;
        Ok(Packed { tar, argv: self.argv(directory), has_loader: self.loader().is_some() })
    }
}

/// Tells from the first [`ELF_HEADER_LENGTH`] bytes of an executable which machines can run it.
pub fn platform_of_executable(header: &[u8]) -> Option<Platform> {
    match header {
        [0x7f, b'E', b'L', b'F', .., 0x3e, 0] => Some(Platform::new("linux", "amd64")),
        [0x7f, b'E', b'L', b'F', .., 0xb7, 0] => Some(Platform::new("linux", "arm64")),
        _ => None,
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
