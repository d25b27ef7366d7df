//! The part of a result that describes one service. A service runs its ordinary steps, and then its
//! tails. A tail is rare work on top of the ordinary peak, such as a heap dump.

use serde::{Deserialize, Serialize};
use units::{Bytes, Span};

use super::{
    Breakdown, Failure, Figure, KubeletFigure, LogRecord, NodeFacts, ObservedContainer, PerFigure,
    Projection, Role, Sampling, ServicePolicy, Trend, Usage,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceRecord {
    pub name: String,
    /// The name of the service's pod. It is absent if the service has a pod of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(default, skip_serializing_if = "Role::is_main")]
    pub role: Role,
    pub action: String,
    pub image: String,
    pub image_id: String,
    pub image_bytes: Bytes,
    pub image_layers: Layers,
    pub platform: String,
    pub runtime: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<KubeletFigure>,
    pub steps_hash: String,
    pub policy: ServicePolicy,
    /// The way of counting bytes (on disk, or SizeRw) that the worst case and the request are based
    /// on.
    pub basis: Figure,
    /// The reason why the request had to be worked out from Docker's SizeRw and not from the size
    /// on disk, if it had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis_reason: Option<String>,
    /// The method by which `on_disk` was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeKind>,
    /// The layer's peak and final size as `docker ps -s` shows them, over the ordinary steps,
    /// without any rare extra work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw: Option<Usage>,
    /// The size that the kubelet would charge, over the ordinary steps, without any rare extra
    /// work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Usage>,
    /// The most inodes seen at once during the ordinary steps, without any rare extra work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_inodes: Option<u64>,
    /// Each emptyDir's own peak during the ordinary steps. Older results lack this key, as do those
    /// that were sized from Docker's SizeRw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_dirs: Option<Vec<EmptyDirRecord>>,
    /// The peak of the ordinary steps, plus what rare work such as a heap dump adds. The request is
    /// this times a margin.
    #[serde(rename = "tail_bytes", skip_serializing_if = "Option::is_none")]
    pub worst_case: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<Bytes>,
    /// The part of the container's request that was added so that the whole pod's request covers
    /// the pod's worst case.
    #[serde(skip)]
    pub top_up: Bytes,
    /// The request that the result file held, if this release's sizing rule gives a different one.
    #[serde(skip)]
    pub stored_request: Option<Bytes>,
    /// Why the measurement is out of date, as was found when its result was loaded.
    #[serde(skip)]
    pub stale_because: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether the image's own entrypoint ended, with exit code 0, before the last step did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub entrypoint_ended: bool,
    /// Whether the service is a server that nothing put to work. Older results lack this key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_watched: Option<bool>,
    /// What the real container has that the workload left out, and that may change what it writes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_carried: Vec<String>,
    #[serde(rename = "caveats", default, skip_serializing_if = "RunConditions::is_empty")]
    pub conditions: RunConditions,
    /// The service's steps, in the order in which they ran.
    pub steps: Vec<StepRecord>,
    pub tails: Vec<TailRecord>,
    /// How fast the service grew during each long step of the ordinary work in its pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trends: Vec<Trend>,
    /// How the log grew, and how it was taken to be rotated. Older results lack this key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<LogRecord>,
    /// Where the bytes were, at or near the peak of the ordinary steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Breakdown>,
    /// The image's `VOLUME` paths. What is written there counts in neither `on_disk` nor `size_rw`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeRecord>,
    pub sampling: PerFigure<Sampling>,
    /// What the container was called in the cluster, if the result comes from pods that were
    /// already running there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<ObservedContainer>,
}

impl ServiceRecord {
    /// Returns the name under which this service's request is compared with those in other results.
    /// Names are unique in a result, but several observed workloads may all be one service of a
    /// workload file.
    pub fn sized_as(&self) -> &str {
        let stands_for = self.observed.as_ref().and_then(|seen| seen.stands_for.as_deref());
        stands_for.unwrap_or(&self.name)
    }

    pub fn pod_name(&self) -> &str {
        self.pod.as_ref().unwrap_or(&self.name)
    }

    pub fn usage(&self, figure: Figure) -> Option<Usage> {
        match figure {
            Figure::OnDisk => self.on_disk,
            Figure::SizeRw => self.size_rw,
        }
    }
}

/// Facts about a run that may make its measured sizes less reliable. Each becomes a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunConditions {
    /// A description of the processes that steps had left running at the last reading that counts,
    /// or of why they could not be listed.
    pub outlived_step: Option<String>,
    /// Whether an out-of-memory kill would have gone unnoticed.
    pub oom_unwatched: bool,
    /// Whether the main process ran for a time before its layer could be read.
    pub unwatched_start: bool,
    /// Whether overlayfs copied only metadata on `chown` and `chmod`, which a node may not do.
    pub metacopy: bool,
    /// Whether gVisor kept `/tmp` in memory, as it does when the image has nothing there.
    pub tmp_in_memory: bool,
    /// The name of the filesystem under the layer, if it may compress.
    pub compressed_filesystem: Option<String>,
    /// The largest total size seen of files that were removed but still open.
    pub removed_but_open: Option<Bytes>,
}

impl RunConditions {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// The digests of the image's layers, oldest first.
    pub digests: Vec<String>,
    /// The sizes of the layers that are not empty, oldest first. The engine does not say which
    /// digests they belong to.
    pub sizes: Vec<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeKind {
    Direct,
    Helper,
    Du,
    /// Our own program read the layer from inside the measured container, as it does in a cluster.
    Inside,
}

impl ProbeKind {
    /// Returns the name of this kind as `--probe` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Helper => "helper",
            Self::Du => "du",
            Self::Inside => "inside",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    /// The name of the tail, a piece of rare extra work, that the step belongs to. It is absent for
    /// a step of the ordinary work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
    /// Whether the step only watched the container, so that its end does not mean
    /// that the work ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waited: bool,
    pub started_at_ms: Span,
    pub duration_ms: Span,
    pub usage: PerFigure<Usage>,
}

impl StepRecord {
    /// Returns the step's name, after that of the rare extra work that it belongs to, if any. The
    /// title is unique within a service.
    pub fn title(&self) -> String {
        match &self.tail {
            Some(tail) => format!("{tail}: {}", self.name),
            None => self.name.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TailRecord {
    pub name: String,
    pub kind: TailKind,
    pub counted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether this piece of rare work is optional, and the image lacks its directory tree or its
    /// command. It then has no size.
    pub absent: bool,
    /// The image's directory tree that this rare work is taken to rewrite, if it is of the kind
    /// `copy_up`. Its symlinks are resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// What this rare work adds to the ordinary peak. If it rewrites a directory tree (`copy_up`),
    /// any overlap with another such tree has not been taken off.
    pub bytes: PerFigure<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projection: Option<Projection>,
    /// How many times the main process was started again, if this rare work consists of restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,
    /// The most that this rare work adds to each emptyDir. If the workload states its size, only
    /// the emptyDir that the workload names for it is listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRecord>,
    /// Where the bytes were at or near the peak of this rare work, if it was really run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Breakdown>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TailKind {
    Measured,
    CopyUp,
    Declared,
    Projected,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeRecord {
    pub path: String,
    /// The most that the volume's new and changed files took at one time. It is absent if the volume
    /// could not be watched.
    pub written: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyDirRecord {
    pub path: String,
    /// The emptyDir's name, which is the same in each service of the pod that mounts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub peak: Bytes,
}
