//! Seeded tests of what the crates promise together. They start no process.

mod no_load;
mod observing;
