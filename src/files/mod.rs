//! Reads text in the encodings that people save it in, and writes files whole or not at all.

mod atomic;
mod error;
mod lock;
mod mirror;
mod payload;
mod scratch;
mod tar;
mod text;

pub use atomic::{
    check_writable, has_content, is_same_destination, real_directory_of, write_atomically,
};
pub use error::FileError;
pub use lock::EditLock;
pub use mirror::Mirror;
pub use payload::Payload;
pub use scratch::ScratchDirectory;
pub use tar::{Archive, FileSource, tar_header};
pub use text::{Encoding, Text, odd_space_hint};
