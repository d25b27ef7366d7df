//! What a pod's spec says of its ephemeral storage, whether a file declares it or a cluster runs it.

mod amount;
mod rules;

use std::fmt::Display;

pub use amount::Amount;
use rules::RequestAndLimit;
pub use rules::{Bounds, LimitRules, Quota, QuotaScope};
use serde::{Deserialize, Serialize};
use units::{Bytes, Quantity};

use crate::identity::ContainerRef;

/// Kubernetes' name for the resource.
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

/// `Path` is the type of a position in the file that declares the pod. A running pod has none. A
/// values file or a generator shows only a part of a pod, and the other fields are then empty.
#[derive(Clone, Debug, Default)]
pub struct Pod<Path = ()> {
    /// The object, such as a Deployment, that holds the pod. Only a pod in manifests has one.
    pub object: Option<ContainerRef>,
    /// The namespace that the pod is known to go to.
    pub namespace: Option<String>,
    /// Where the pod's spec is, or whatever stands for it.
    pub path: Path,
    /// The containers, in the order in which they start.
    pub containers: Vec<Container<Path>>,
    pub empty_dirs: Vec<EmptyDir<Path>>,
    /// What the pod's runtime class adds to its request and its limit.
    pub overhead: Bytes,
    /// Whether the spec has `resources` of its own, beside its containers'.
    pub has_own_resources: bool,
    pub rules: LimitRules,
    pub quotas: Vec<Quota>,
    pub quota_scope: QuotaScope,
    pub replicas: Replicas,
    pub injections: Vec<Injection>,
    /// The keys of the settings in the same object that replace the containers' own requests.
    pub overrides: Vec<String>,
    /// Whether the object lacks fields that the API server requires, and so must be a patch.
    pub is_patch: bool,
    /// Whether only `helm test` runs the pod.
    pub is_chart_test: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Container<Path = ()> {
    pub name: String,
    /// Whether the file gives the container no name, so that `name` is only its default.
    pub is_nameless: bool,
    pub image: Option<String>,
    pub role: Role,
    /// Where the container's `resources` map is, or would be.
    pub resources: Path,
    /// The line of the request, or of the nearest enclosing key if there is none.
    pub line: usize,
    pub request: Option<Amount>,
    pub limit: Option<Amount>,
    /// The sizes that the container takes from Tekton's `stepTemplate` or Argo's `templateDefaults`,
    /// where it has none of its own.
    pub inherited_request: Option<Amount>,
    pub inherited_limit: Option<Amount>,
    /// The memory that the scheduler counts for the container.
    pub memory: Option<Bytes>,
    pub mounts: Vec<Mount>,
    /// A key of `resources` that is meant for ephemeral storage, but that Kubernetes does not know.
    pub misspelled_key: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub volume: String,
    pub path: String,
    pub is_read_only: bool,
}

#[derive(Clone, Debug, Default)]
pub struct EmptyDir<Path = ()> {
    pub name: String,
    pub is_in_memory: bool,
    pub size_limit: Option<Amount>,
    /// Where the `sizeLimit` is, or would be.
    pub path: Path,
    pub line: usize,
}

/// A webhook that adds containers to a pod.
#[derive(Clone, Debug)]
pub struct Injection {
    pub injector: &'static str,
    /// The ephemeral-storage limit that an annotation gives to those containers.
    pub limit: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Replicas {
    /// The most copies that run outside a rollout. A DaemonSet's nodes are unknown, so it counts as
    /// one.
    pub steady: u64,
    /// The further copies that run during a rollout.
    pub surge: u64,
}

/// The kind of a container, which decides when it runs in its pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A container under the pod's `containers`, which starts after the init containers and the
    /// sidecars.
    #[default]
    Main,
    /// An init container, which runs to its end before the next container starts.
    Init,
    /// A sidecar, which starts among the init containers and then keeps running.
    Sidecar,
}

impl Role {
    pub fn of(is_among_init_containers: bool, restart_policy: Option<&str>) -> Self {
        match (is_among_init_containers, restart_policy) {
            (false, _) => Self::Main,
            (true, Some("Always")) => Self::Sidecar,
            (true, _) => Self::Init,
        }
    }

    pub fn is_main(&self) -> bool {
        *self == Self::Main
    }

    /// Returns whether the container keeps running once the pod has started.
    pub fn is_long_running(self) -> bool {
        self != Self::Init
    }
}

/// Gives the most that a pod holds at once, from each container's own amount, in the order in which
/// they start. Init containers run one at a time, beside only the sidecars before them.
pub fn most_at_once(containers: impl IntoIterator<Item = (Role, u64)>) -> u64 {
    let mut of_lasting_containers = 0_u64;
    let mut highest = 0;
    for (role, own) in containers {
        let sum = of_lasting_containers.saturating_add(own);
        highest = highest.max(sum);
        if role.is_long_running() {
            of_lasting_containers = sum;
        }
    }
    highest
}

impl<Path> Container<Path> {
    pub fn stated_limit(&self) -> Option<Amount> {
        self.limit.clone().or(self.inherited_limit.clone())
    }
}

impl<Path> Pod<Path> {
    /// Adds up a size that each container may have, given its index. Returns `None` if none has it.
    pub fn total(&self, size_of_container: impl Fn(usize) -> Option<Bytes>) -> Option<Bytes> {
        let size_of = |(index, container): (usize, &Container<Path>)| {
            Some((container.role, size_of_container(index)?.0))
        };
        let mut sizes = self.containers.iter().enumerate().filter_map(size_of).peekable();
        sizes.peek()?;
        Some(Bytes::saturating_total([Bytes(most_at_once(sizes)), self.overhead]))
    }

    /// Returns the limit that a container ends up with: its own, or its namespace's default.
    pub fn effective_limit(&self, index: usize) -> Option<Amount> {
        self.containers[index].stated_limit().or(self.rules.default_limit.map(Amount::from))
    }

    /// Returns the request that a container ends up with: its own, else its own limit, else its
    /// namespace's default.
    pub fn effective_request(&self, index: usize) -> Option<Amount> {
        let container = &self.containers[index];
        let stated = container.request.clone().or(container.inherited_request.clone());
        stated.or(container.stated_limit()).or(self.rules.default_request.map(Amount::from))
    }

    pub fn total_request(&self) -> Option<Bytes> {
        self.total(|index| Some(self.effective_request(index)?.bytes))
    }

    pub fn total_limit(&self) -> Option<Bytes> {
        self.total(|index| Some(self.effective_limit(index)?.bytes))
    }

    /// Returns the reason, if any, why the API server would refuse the pod for this container's
    /// storage or for the pod's total.
    pub fn rejection(&self, index: usize) -> Option<String> {
        let request = |index| Some(self.effective_request(index)?.bytes);
        let limit = |index| Some(self.effective_limit(index)?.bytes);
        if let Some((request, limit)) = request(index).zip(self.effective_limit(index))
            && request > limit.bytes
        {
            let is_default = self.containers[index].stated_limit().is_none();
            let origin = if is_default { " (a LimitRange's default)" } else { "" };
            let remedy = if is_default {
                ": raise that default, or give the container a limit of its own"
            } else {
                ": remove the limit, or raise it with `apply --raise-limits`"
            };
            return Some(format!(
                "a request of {} is above its ephemeral-storage limit of {}{origin}{remedy}",
                Quantity(request),
                limit.explained(),
            ));
        }

        let container = RequestAndLimit { request: request(index), limit: limit(index) };
        let pod = RequestAndLimit { request: self.total_request(), limit: self.total_limit() };
        self.rules.breach(container, pod)
    }

    pub fn title(&self) -> String
    where
        Path: Display,
    {
        self.object.as_ref().map_or_else(|| self.path.to_string(), ToString::to_string)
    }

    /// Gives each container that mounts `volume`, with its mount.
    pub fn mounts_of<'a>(
        &'a self,
        volume: &'a str,
    ) -> impl Iterator<Item = (&'a Container<Path>, &'a Mount)> {
        let all = self
            .containers
            .iter()
            .flat_map(|container| container.mounts.iter().map(move |mount| (container, mount)));
        all.filter(move |(_, mount)| mount.volume == volume)
    }

    /// Returns what messages call a container: `Deployment/web container nginx` in manifests, and
    /// otherwise its name in the file.
    pub fn title_of(&self, index: usize) -> String {
        let Container { name, role, .. } = &self.containers[index];
        let role = if role.is_main() { "container" } else { "init container" };
        match &self.object {
            Some(object) => format!("{object} {role} {name}"),
            None => name.clone(),
        }
    }
}
