//! All that layersize has to say against a result or a file: warnings, doubts and failures.

mod acceptance;
mod code;
mod message;

pub use acceptance::{AcceptFlag, Acceptance, Reasons, Trust};
pub use code::{Code, Effect};
pub use message::{Diagnostic, merge_alike, without_repeats};
