//! Sizes, factors, times, commit hashes and platforms, each a type with its own grammar and error.

mod bytes;
mod decimal;
mod factor;
mod pin;
mod platform;
mod quantity;
mod rate;
mod span;

pub use bytes::{Bytes, Growth, Overflow};
pub use factor::{Margin, Percent};
pub use pin::Pin;
pub use platform::Platform;
pub use quantity::Quantity;
pub use rate::Rate;
pub use span::{Life, Span};
