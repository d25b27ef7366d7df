//! Entries for the tar archives that we send to containers.

use std::time::SystemTime;

use tar::{EntryType, Header};

/// For a file of root's, written now.
pub fn tar_header(length: u64, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(length);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    header
}
