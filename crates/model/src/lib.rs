//! What every other part of layersize agrees on: names, diagnostics, results and the sizing rule.

pub mod diagnostic;
pub mod files;
pub mod identity;
pub mod image_name;
pub mod pod;
pub mod record;
pub mod safe_text;
pub mod secrets;
pub mod sizing;
