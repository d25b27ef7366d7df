//! Builds the files in `workloads/` into the binary.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo sets OUT_DIR"))?;
    fs::write(Path::new(&out).join("shipped_workloads.rs"), shipped_workloads()?)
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
