//! Paths inside a container, looked at through the engine.

use std::path::{Component, Path, PathBuf};

use super::api::{Container, EngineError, PathKind};

/// `path` with every symlink followed inside the container. `None` if it leads nowhere.
pub async fn resolve(container: &Container, path: &Path) -> Result<Option<String>, EngineError> {
    let (mut resolved, mut kind) = (PathBuf::from("/"), Some(PathKind::Directory));
    for component in path.components() {
        match component {
            _ if kind != Some(PathKind::Directory) => return Ok(None),
            Component::Normal(name) => resolved.push(name),
            Component::ParentDir => drop(resolved.pop()),
            _ => continue,
        }
        kind = container.path_kind(&resolved.to_string_lossy()).await?;
        if let Some(PathKind::Symlink(target)) = &kind {
            resolved = target.into();
            kind = container.path_kind(target).await?;
        }
    }
    Ok(kind.map(|_| resolved.to_string_lossy().into_owned()))
}
