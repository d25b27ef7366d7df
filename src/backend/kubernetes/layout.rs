//! The names and places that the parts of a pod get in the cluster.

use crate::agent::HOME;
use crate::workload::{Pod, Service, StagedFile, Volume};

/// The first init container, which is ours.
pub const LOADER: &str = "layersize";
/// The volume at [`HOME`].
pub const OUR_VOLUME: &str = "layersize";
pub const FILES_VOLUME: &str = "files";

pub struct Layout<'a> {
    pub pod: &'a Pod<'a>,
    /// In the cluster.
    pub name: String,
}

/// Who a service's container runs as.
#[derive(Clone, Copy, PartialEq)]
pub enum ContainerUser<'a> {
    OfImage,
    Numbers(u32, Option<u32>),
    /// Kubernetes takes no name. So the container is root's, and the agent looks the name up.
    Named(&'a str),
}

impl<'a> ContainerUser<'a> {
    pub fn of(service: &'a Service) -> Self {
        service.user.as_deref().map_or(Self::OfImage, Self::parse)
    }

    pub fn parse(text: &'a str) -> Self {
        let number = |part: &str| if part == "root" { Some(0) } else { part.parse().ok() };
        let numbers = match text.split_once(':') {
            Some((user, group)) => number(user).zip(number(group).map(Some)),
            None => number(text).zip(Some(None)),
        };
        numbers.map_or(Self::Named(text), |(uid, gid)| Self::Numbers(uid, gid))
    }

    pub fn name(self) -> Option<String> {
        if let Self::Named(name) = self { Some(name.to_owned()) } else { None }
    }
}

/// As much of `name` as fits in a DNS label.
pub fn label(name: &str) -> String {
    let lower = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{lower:.24}").trim_matches('-').to_owned()
}

pub fn mount_point(volume: &str) -> String {
    if volume == OUR_VOLUME { HOME.to_owned() } else { format!("{HOME}/volumes/{volume}") }
}

impl Layout<'_> {
    pub fn container(&self, service: &Service) -> String {
        let index = self.pod.services.iter().position(|other| other.name == service.name);
        format!("{}-{}", index.unwrap_or(0) + 1, label(&service.name))
            .trim_end_matches('-')
            .to_owned()
    }

    pub fn volume(&self, volume: &Volume) -> String {
        format!("volume-{}", self.pod.volumes().get_index_of(volume).unwrap_or(0) + 1)
    }

    /// The volume that holds one of a service's `files`, and its name there.
    pub fn file(
        &self,
        service: &Service,
        index: usize,
        file: &StagedFile,
    ) -> (&'static str, String) {
        let volume = if file.is_secret { OUR_VOLUME } else { FILES_VOLUME };
        (volume, format!("{}.file-{index}", self.container(service)))
    }
}
