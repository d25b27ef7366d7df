//! Sizes the trees that a service's `copy_up` tails name, in the untouched image.

use std::collections::HashMap;
use std::path::Path;

use model::record::{Failure, FailureKind};
use workload::TailSource;

use super::container::MeasuredContainer;
use crate::backend::{Inspector, Sandbox, Tree};

/// The tree of each `copy_up` tail, by the tail's name. An optional one that the image lacks is
/// `None`.
pub type Trees = HashMap<String, Option<Tree>>;

pub async fn size_trees(container: &MeasuredContainer<'_, impl Sandbox>) -> Result<Trees, Failure> {
    let workdir = Path::new("/").join(&container.workdir);
    let tails = container.service.tails.iter().filter_map(|tail| match &tail.source {
        TailSource::CopyUp(path) => Some((tail, path)),
        _ => None,
    });
    let paths: Vec<_> = tails.clone().map(|(_, path)| workdir.join(path)).collect();
    let mut trees = Trees::new();
    if paths.is_empty() {
        return Ok(trees);
    }
    let sized = container.sandbox().inspector().size_trees(&paths).await?;
    for ((tail, path), found) in tails.zip(sized) {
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
