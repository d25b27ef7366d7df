//! The names and places that the parts of a pod get in the cluster.

use agent::HOME;
use workload::{Pod, Service, StagedFile, Volume};

/// The name of the setup container: our own init container, which runs before any of the workload.
pub const SETUP_CONTAINER: &str = "layersize";
/// The name of the volume that is mounted at [`HOME`].
pub const OUR_VOLUME: &str = "layersize";
/// The name of the volume that holds the services' `files`, but for the secret ones.
pub const FILES_VOLUME: &str = "files";
/// The name, in [`OUR_VOLUME`], of the file that pods which run together get as their /etc/hosts.
pub const HOSTS_FILE: &str = "hosts";

pub struct Layout<'a> {
    pub pod: &'a Pod<'a>,
    /// The pod's name in the cluster.
    pub name: String,
}

/// The user that a service's container runs as.
#[derive(Clone, Copy, PartialEq)]
pub enum ContainerUser<'a> {
    OfImage,
    Numbers {
        uid: u32,
        gid: Option<u32>,
    },
    /// The user is given by name, which Kubernetes does not take. So the container runs as root,
    /// and the agent in it switches user.
    Named(&'a str),
}

impl<'a> ContainerUser<'a> {
    pub fn of(service: &'a Service) -> Self {
        let Some(text) = service.user.as_deref() else { return Self::OfImage };
        Self::from_numbers(text).unwrap_or(Self::Named(text))
    }

    fn from_numbers(text: &str) -> Option<Self> {
        let number = |part: &str| if part == "root" { Some(0) } else { part.parse().ok() };
        Some(match text.split_once(':') {
            Some((user, group)) => Self::Numbers { uid: number(user)?, gid: Some(number(group)?) },
            None => Self::Numbers { uid: number(text)?, gid: None },
        })
    }

    pub fn name(self) -> Option<String> {
        if let Self::Named(name) = self { Some(name.to_owned()) } else { None }
    }
}

/// Turns `name` into a short piece of a DNS label.
pub fn dns_label(name: &str) -> String {
    label_of_length(name, 24)
}

fn label_of_length(name: &str, length: usize) -> String {
    let lower = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("{lower:.length$}").trim_matches('-').to_owned()
}

/// Returns the path at which a volume is mounted whole, for the agent in the pod to read or fill.
pub fn mount_point(volume: &str) -> String {
    if volume == OUR_VOLUME { HOME.to_owned() } else { format!("{HOME}/volumes/{volume}") }
}

impl Layout<'_> {
    /// Returns the host name that the workload gives to the pod, as far as a cluster allows it.
    pub fn host_name(&self) -> Option<String> {
        Some(label_of_length(self.pod.host_name()?, 63)).filter(|name| !name.is_empty())
    }

    pub fn container(&self, service: &Service) -> String {
        let index = self.pod.services.iter().position(|other| other.name == service.name);
        let name = format!("{}-{}", index.unwrap_or(0) + 1, dns_label(&service.name));
        name.trim_end_matches('-').to_owned()
    }

    pub fn volume(&self, volume: &Volume) -> String {
        format!("volume-{}", self.pod.volumes().get_index_of(volume).unwrap_or(0) + 1)
    }

    /// Returns the volume that holds one of a service's `files`, and the file's name in it.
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
