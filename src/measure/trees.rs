//! Sizes a service's `copy_up` tails, in the untouched image.

use std::collections::HashMap;
use std::path::Path;

use crate::backend::{Sandbox, Tree};
use crate::record::{Failure, FailureKind};
use crate::workload::{Service, TailSource};

/// By the tail's name. `None` where an optional tree is not in the image.
pub type Trees = HashMap<String, Option<Tree>>;

pub async fn size_trees(
    sandbox: &impl Sandbox,
    service: &Service,
    image_workdir: &str,
) -> Result<Trees, Failure> {
    let workdir = Path::new("/").join(service.workdir.as_deref().unwrap_or(image_workdir));
    let tails = service.tails.iter().filter_map(|tail| match &tail.source {
        TailSource::CopyUp(path) => Some((tail, path)),
        _ => None,
    });
    let paths: Vec<_> = tails.clone().map(|(_, path)| workdir.join(path)).collect();
    let mut trees = Trees::new();
    for ((tail, path), found) in tails.zip(sandbox.size_trees(&paths).await?) {
        let state = if found.is_some() { "empty" } else { "missing" };
        let found = found.filter(|tree| tree.has_files);
        if found.is_none() && !tail.optional {
            let message = format!(
                "tail \"{}\": {path} is {state} in the image, outside its emptyDirs and VOLUMEs: mend the \
                 path, or set optional = true",
                tail.name
            );
            return Err(Failure::new(FailureKind::Setup, message));
        }
        trees.insert(tail.name.clone(), found);
    }
    Ok(trees)
}
