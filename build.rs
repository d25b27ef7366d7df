//! Builds the files in `workloads/` into the binary, so that `init` can write them anywhere.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=workloads");
    let mut workloads = Vec::new();
    for entry in fs::read_dir("workloads")? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".toml")) {
            workloads.push((name.to_owned(), fs::read_to_string(&path)?));
        }
    }
    workloads.sort();
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo sets OUT_DIR"))?;
    fs::write(Path::new(&out).join("shipped_workloads.rs"), format!("{workloads:?}"))
}
