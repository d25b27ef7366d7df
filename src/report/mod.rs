//! Turns results into a document, and a document into text. It uses no engine, clock or file.

mod arithmetic;
mod baseline;
mod capacity;
mod containers;
mod contents;
mod detail;
mod diff;
mod document;
mod du;
mod edit;
mod evictions;
mod json;
mod markdown;
mod observed;
mod outcomes;
mod page;
mod plot;
mod pods;
mod pull_request;
mod sparkline;
mod terminal;
mod top;
mod verdicts;

pub use contents::Report;
pub use document::Document;
pub use du::{du_document, du_warnings};
pub use edit::{diffs, edit_summary};
pub use evictions::{evictions_document, evictions_json};
pub use json::check_json;
pub use outcomes::outcomes;
pub use plot::is_plot;
pub use terminal::TerminalStyle;
pub use top::{TopStyle, top_document, top_json, top_warnings};
pub use verdicts::check_document;
