//! Puts files into a container that may have no `tar` of its own.

use std::error::Error;
use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Question;

/// Asks for the tar that follows this message on standard input to be unpacked.
#[derive(Serialize, Deserialize)]
pub struct Unpack {
    pub directory: PathBuf,
    /// The tar's length in bytes, because older clusters cannot signal the end of a stream.
    pub length: u64,
}

impl Question for Unpack {
    type Answer = ();
    const PURPOSE: &str = "put files in the container";

    fn answer(self) -> io::Result<()> {
        let mut archive = tar::Archive::new(io::stdin().lock().take(self.length));
        archive.set_preserve_permissions(true);
        archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
        let unpacked = archive.unpack(&self.directory).map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |one| (*one).source());
            io::Error::other(format!("{error}: {}", causes.last().unwrap_or(&error)))
        });
        // The sender would wait for ever if the rest of the tar were left unread.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        unpacked
    }
}
