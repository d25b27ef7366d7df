//! Looks at paths inside a container through the engine, which needs nothing of the image.

use std::path::{Component, Path, PathBuf};

use agent::FindProgram;

use super::api::{DockerContainer, EngineError, Image, PathKind};

/// Follows every symlink in `path` inside the container. Returns `None` if it leads nowhere.
pub async fn resolve(
    container: &DockerContainer,
    path: &Path,
) -> Result<Option<String>, EngineError> {
    let mut resolved = PathBuf::from("/");
    let mut kind = Some(PathKind::Directory);
    for component in path.components() {
        if kind != Some(PathKind::Directory) {
            return Ok(None);
        }
        match component {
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

/// Says whether a container of `image` has a file for the command that `question` names.
pub async fn has_program(
    container: &DockerContainer,
    image: &Image,
    question: &FindProgram,
) -> Result<bool, EngineError> {
    for path in question.candidates(image.search_path.as_deref()) {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let Some(parent) = resolve(container, parent).await? else { continue };
        if container.path_kind(&Path::new(&parent).join(name).to_string_lossy()).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
