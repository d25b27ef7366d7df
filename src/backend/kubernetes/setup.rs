//! What is done in our own init container, before any of the workload runs.

use std::path::Path;

use super::container::PodContainer;
use super::layout::{HOSTS_FILE, Layout, mount_point};
use crate::agent::{Accounts, HOME, IsCutOff, Version};
use crate::backend::{AgentLink, staging};
use crate::cluster::{ClusterError, ClusterFault, ExecInput};
use crate::files::{Archive, FileSource};
use crate::record::{Failure, FailureKind};
use crate::workload::VolumeKind;

pub const TOOLS_NEEDED: &str =
    "the pod's first image must have sh, sleep, head and tar, or else --helper-image must";
/// This script unpacks a tar from standard input. `$0` is the tar's length, and `$1` the directory.
const UNPACK: &str = r#"head -c "$0" | tar -xmf - -C "$1""#;

/// Copies our agent's executable into the volume that all the pod's containers mount, and checks
/// that it runs and is of our version.
pub async fn deliver_agent(setup: &PodContainer, tar: &Path) -> Result<(), Failure> {
    let failure = |message| Failure::new(FailureKind::Setup, message);
    let length = tar.metadata().map_or(0, |metadata| metadata.len()).to_string();
    let argv = ["sh", "-c", UNPACK, &length, HOME].map(String::from);
    let input = ExecInput { file: Some(tar), ..ExecInput::default() };
    let sent = setup.output_of("copy layersize into the pod", &argv, input, setup.timeout()).await;
    sent.map_err(|error| match error {
        ClusterError::Call { fault: ClusterFault::Exit { .. }, .. } => {
            failure(format!("{error}: {TOOLS_NEEDED}"))
        }
        _ => error.into(),
    })?;
    let ours = env!("CARGO_PKG_VERSION");
    match setup.ask(Version).await {
        Ok(version) if version == ours => Ok(()),
        Ok(version) => Err(failure(format!("--agent is layersize {version}, and must be {ours}"))),
        Err(Failure { message, .. }) => Err(failure(format!(
            "{message}: --agent must be a static Linux build of layersize {ours}"
        ))),
    }
}

pub async fn require_no_network(setup: &PodContainer) -> Result<(), Failure> {
    if setup.ask_with(IsCutOff, None, setup.timeout() * 2).await? {
        return Ok(());
    }
    Err(Failure::new(
        FailureKind::Setup,
        "the pod can reach the API server despite our NetworkPolicy, so none of the workload \
         was run. If it may have this cluster's network, pass --allow-network",
    ))
}

/// Puts the services' `mounts` and `files` into their volumes.
///
/// An owner's name can be looked up only for a service that runs `setup_image`.
pub async fn fill_volumes(
    setup: &PodContainer,
    layout: &Layout<'_>,
    setup_image: &str,
) -> Result<(), Failure> {
    let services = &layout.pod.services;
    let all_files = services.iter().flat_map(|service| &service.files);
    let accounts_of_setup_image = staging::accounts_for(setup, all_files).await?;
    let no_accounts = Accounts::default();
    let mut archive = Archive::default();
    for service in services {
        for mount in &service.mounts {
            let VolumeKind::Tree(local) = &mount.volume.kind else { continue };
            let root = Path::new(&mount_point(&layout.volume(&mount.volume))).to_owned();
            match &mount.sub_path {
                Some(name) => archive.add_tree(&root.join(name), local),
                None => archive.add_contents(&root, local),
            }
        }
        let accounts =
            if service.image == setup_image { &accounts_of_setup_image } else { &no_accounts };
        for (index, file) in service.files.iter().enumerate() {
            let (volume, name) = layout.file(service, index, file);
            let path = Path::new(&mount_point(volume)).join(name);
            staging::add_file(&mut archive, &path, file, accounts)?;
        }
    }
    staging::upload(setup, "/", archive).await
}

pub async fn write_hosts_file(setup: &PodContainer, text: String) -> Result<(), Failure> {
    let mut archive = Archive::default();
    archive.add_file(HOSTS_FILE.as_ref(), FileSource::Text(text), 0o644, (0, 0));
    staging::upload(setup, HOME, archive).await
}
