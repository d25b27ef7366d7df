//! Sizes, factors, times, commit hashes and platforms, each a type with its own grammar and error.

mod bytes;
mod decimal;
mod factor;
mod image;
mod time;

pub use bytes::{Bytes, Growth, Overflow, Quantity};
pub use factor::{Margin, Percent};
pub use image::{Pin, Platform};
pub use time::{Life, Rate, Span};
