//! Reads text in the encodings that people save it in, and writes files whole or not at all.

mod atomic;
mod error;
mod lock;
mod text;

pub use atomic::{
    check_writable, has_content, is_same_destination, real_directory_of, write_atomically,
};
pub use error::FileError;
pub use lock::EditLock;
pub use text::{Encoding, Text, odd_space_hint};
