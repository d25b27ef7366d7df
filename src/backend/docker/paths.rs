//! Paths inside a container, looked at through the engine.

use std::path::{Component, Path, PathBuf};

use super::api::{Container, EngineError, Image, PathKind};

/// The runtime's, for an image that sets none.
const DEFAULT_SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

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

/// The first `PATH` in `env`, or else the image's.
pub fn search_path<'a>(
    env: impl IntoIterator<Item = &'a (String, String)>,
    image: &'a Image,
) -> &'a str {
    let set = env.into_iter().find(|(name, _)| name == "PATH").map(|(_, value)| value);
    set.or(image.search_path.as_ref()).map_or(DEFAULT_SEARCH_PATH, String::as_str)
}

/// Whether anything has that command's name, be it a link that leads nowhere.
pub async fn has_command(
    container: &Container,
    name: &str,
    search_path: &str,
    workdir: &str,
) -> Result<bool, EngineError> {
    let directories = if name.contains('/') { "." } else { search_path };
    for directory in directories.split(':') {
        let path = Path::new("/").join(workdir).join(directory).join(name);
        let (Some(parent), Some(file)) = (path.parent(), path.file_name()) else { continue };
        let Some(parent) = resolve(container, parent).await? else { continue };
        if container.path_kind(&Path::new(&parent).join(file).to_string_lossy()).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
