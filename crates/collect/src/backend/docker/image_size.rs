//! Reads what an image's layers would take on a node, and keeps that by each layer's digest.

use std::path::PathBuf;
use std::{env, fs};

use agent::{AgentCommand, LayerSize, ListMounts, Overlay, SizeLayers};
use model::files::write_atomically;
use model::record::LayerOnDisk;
use units::Bytes;

use super::api::{MountSource, Mounted};
use super::helper::{HelperError, HelperMaker, MOUNTS, Program};
use crate::backend::seam::CALLS_PER_WALK;

#[derive(Debug, thiserror::Error)]
pub enum UnsizedImage {
    #[error(transparent)]
    Helper(#[from] HelperError),
    #[error("the engine does not show its layers")]
    Hidden,
    #[error("the engine keeps it in more directories than it has layers")]
    Unmatched,
}

/// Returns the size of each layer of the helpers' image, oldest first.
pub async fn size_layers(helpers: &HelperMaker<'_>) -> Result<Vec<LayerOnDisk>, UnsizedImage> {
    let layers = &helpers.image.layers;
    let mut sizes: Vec<_> = layers.digests.iter().map(|digest| remembered(digest)).collect();
    let unknown: Vec<_> = (0..sizes.len()).filter(|index| sizes[*index].is_none()).collect();
    if !unknown.is_empty() {
        for (index, size) in unknown.iter().zip(read(helpers, &unknown).await?) {
            sizes[*index] = Some(size);
        }
    }
    let sizes: Vec<_> = sizes.into_iter().flatten().collect();
    // An engine that resolves a bind's source on another machine shows empty directories.
    let found = Bytes::saturating_total(sizes.iter().map(|size| size.unpacked.max(size.as_a_tar)));
    if found.0 < Bytes::saturating_total(layers.sizes.iter().copied()).0 / 2 {
        return Err(UnsizedImage::Hidden);
    }
    for index in unknown {
        remember(&layers.digests[index], sizes[index]);
    }
    let on_disk = |size: LayerSize| LayerOnDisk {
        unpacked_bytes: size.unpacked,
        compressed_bytes: size.compressed,
    };
    Ok(sizes.into_iter().map(on_disk).collect())
}

/// Sizes the layers that have these positions in the image.
async fn read(helpers: &HelperMaker<'_>, wanted: &[usize]) -> Result<Vec<LayerSize>, UnsizedImage> {
    let mut scout = helpers.launch(Program::Agent(AgentCommand::Answer)).start().await?;
    let view = scout.view();
    let stated = view.state().await.map_err(HelperError::from)?.map(|state| state.lower_dirs);
    let mounted = Overlay::at_the_root(&scout.ask(ListMounts).await?).map(|overlay| overlay.lower);
    let mut directories = stated.filter(|all| !all.is_empty()).or(mounted).unwrap_or_default();
    directories.reverse();
    // Docker adds one directory on top for each container. On the containerd store a commit keeps
    // that one below its own layer, so the positions no longer tell which directory is which.
    if directories.len() > helpers.image.layers.digests.len() + 1 {
        return Err(UnsizedImage::Unmatched);
    }

    let mut launch = helpers.launch(Program::Agent(AgentCommand::Answer));
    for index in wanted {
        launch.mounts.push(Mounted {
            source: MountSource::Host(directories.get(*index).ok_or(UnsizedImage::Hidden)?.clone()),
            path: format!("{MOUNTS}/{index}"),
            is_read_only: true,
        });
    }
    let question =
        SizeLayers(launch.mounts.iter().map(|mount| mount.path.clone().into()).collect());
    Ok(launch.ask(question, view.engine.timeout * CALLS_PER_WALK).await?)
}

fn cache_file(digest: &str) -> Option<PathBuf> {
    let hex = digest.strip_prefix("sha256:").filter(|hex| hex::decode(hex).is_ok())?;
    let stated = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = stated.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("layersize/layers").join(hex))
}

fn remembered(digest: &str) -> Option<LayerSize> {
    serde_json::from_slice(&fs::read(cache_file(digest)?).ok()?).ok()
}

/// A size that cannot be kept is only read again the next time.
fn remember(digest: &str, size: LayerSize) {
    if let Some(file) = cache_file(digest) {
        let _ = file.parent().map(fs::create_dir_all);
        let _ = write_atomically(&file, agent::json_line(&size).as_bytes());
    }
}
