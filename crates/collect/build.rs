//! Builds the static agents into a packaged build.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// `packaging/build` sets this to a directory that holds an agent for each of [`ARCHITECTURES`].
const AGENTS_VARIABLE: &str = "LAYERSIZE_AGENTS";
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo sets OUT_DIR"))?;
    fs::write(Path::new(&out).join("embedded_agents.rs"), embedded_agents())
}

/// Returns an array of each agent's architecture and bytes, as Rust source.
fn embedded_agents() -> String {
    println!("cargo::rerun-if-env-changed={AGENTS_VARIABLE}");
    let Some(directory) = env::var_os(AGENTS_VARIABLE).map(PathBuf::from) else {
        return "[]".to_owned();
    };
    let entries = ARCHITECTURES.map(|architecture| {
        format!("({architecture:?}, include_bytes!({:?}))", directory.join(architecture))
    });
    format!("[{}]", entries.join(", "))
}
