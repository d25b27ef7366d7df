//! All that layersize has to say against a result or a file: warnings, doubts and failures.

mod code;
mod message;
mod trust;

pub use code::{Code, Effect};
pub use message::{Acceptance, Diagnostic, Reasons, merge_alike, without_repeats};
pub use trust::{AcceptFlag, Trust};
