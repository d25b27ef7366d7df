//! Builds the files in `workloads/` into the binary, and for a packaged build the static agents.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// `packaging/build` sets this to a directory that holds an agent for each of [`ARCHITECTURES`].
const AGENTS_VARIABLE: &str = "LAYERSIZE_AGENTS";
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo sets OUT_DIR"))?;
    fs::write(Path::new(&out).join("shipped_workloads.rs"), shipped_workloads()?)?;
    fs::write(Path::new(&out).join("embedded_agents.rs"), embedded_agents())
}

/// Returns an array of each workload's name and text, as Rust source.
fn shipped_workloads() -> io::Result<String> {
    println!("cargo::rerun-if-changed=workloads");
    let mut workloads = Vec::new();
    for entry in fs::read_dir("workloads")? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
            workloads.push((name.to_owned(), fs::read_to_string(&path)?));
        }
    }
    workloads.sort();
    Ok(format!("{workloads:?}"))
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
