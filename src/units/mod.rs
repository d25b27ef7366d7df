//! Sizes, factors, times and pins, each a type with its own grammar and error.

mod bytes;
mod decimal;
mod factor;
mod pin;
mod quantity;
mod span;

pub use bytes::{Bytes, Growth, Overflow};
pub use factor::{Margin, Percent};
pub use pin::Pin;
pub use quantity::Quantity;
pub use span::Span;
