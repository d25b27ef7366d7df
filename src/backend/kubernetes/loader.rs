//! What is done in our own init container, before any of the workload runs.

use std::path::Path;

use super::error::{ClusterError, Fault};
use super::exec::{Container, Input};
use super::layout::{Layout, mount_point};
use crate::agent::{Accounts, HOME, PodCommand};
use crate::backend::staged;
use crate::files::Archive;
use crate::record::{Failure, FailureKind};
use crate::workload::VolumeKind;

pub const NEEDS: &str =
    "the pod's first image must have sh, sleep, head and tar, or else --helper-image must";
/// `$0` is the archive's length, and `$1` the directory.
const UNPACK: &str = r#"head -c "$0" | tar -xmf - -C "$1""#;

pub async fn deliver_agent(loader: &Container, tar: &Path) -> Result<(), Failure> {
    let setup = |message| Failure::new(FailureKind::Setup, message);
    let length = tar.metadata().map_or(0, |metadata| metadata.len()).to_string();
    let argv = ["sh", "-c", UNPACK, &length, HOME].map(String::from);
    let sent = loader.output_of(
        "copy layersize into the pod",
        &argv,
        Input::File(tar),
        loader.cluster.timeout,
    );
    sent.await.map_err(|error| match error {
        ClusterError::Call { fault: Fault::Exit { .. }, .. } => setup(format!("{error}: {NEEDS}")),
        _ => error.into(),
    })?;
    let ours = env!("CARGO_PKG_VERSION");
    match loader.ask::<String>("run layersize in the pod", PodCommand::Version).await {
        Ok(version) if version == ours => Ok(()),
        Ok(version) => Err(setup(format!("--agent is layersize {version}, and must be {ours}"))),
        Err(error) => {
            Err(setup(format!("{error}: --agent must be a static Linux build of layersize {ours}")))
        }
    }
}

pub async fn require_no_network(loader: &Container) -> Result<(), Failure> {
    let limit = loader.cluster.timeout * 2;
    if loader
        .ask_with("see that the pod has no network", PodCommand::IsCutOff, Input::Nothing, limit)
        .await?
    {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Setup,
        "the pod can reach the API server despite a deny-all NetworkPolicy, so none of the workload \
         was run. If it may have this cluster's network, pass --allow-network",
    ))
}

/// `image` is the loader's own: only there can an owner's name be looked up.
pub async fn fill_volumes(
    loader: &Container,
    layout: &Layout<'_>,
    image: &str,
) -> Result<(), Failure> {
    let (mut archive, none) = (Archive::default(), Accounts::default());
    let has_names = layout.pod.services.iter().any(|service| staged::need_accounts(&service.files));
    let accounts = if has_names {
        loader.ask("read the image's users", PodCommand::Accounts).await?
    } else {
        Accounts::default()
    };
    for service in &layout.pod.services {
        for mount in &service.mounts {
            let VolumeKind::Tree(local) = &mount.volume.kind else { continue };
            let root = Path::new(&mount_point(&layout.volume(&mount.volume))).to_owned();
            match &mount.sub_path {
                Some(name) => archive.add_tree(&root.join(name), local),
                None => archive.add_contents(&root, local),
            }
        }
        for (index, file) in service.files.iter().enumerate() {
            let (volume, name) = layout.file(service, index, file);
            let accounts = if service.image == image { &accounts } else { &none };
            staged::add(&mut archive, &Path::new(&mount_point(volume)).join(name), file, accounts)?;
        }
    }
    if !archive.is_empty() {
        loader.unpack(staged::pack(archive).await?.path()).await?;
    }
    Ok(())
}
