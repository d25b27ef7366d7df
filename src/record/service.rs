//! What a result holds of one service.

use serde::{Deserialize, Serialize};

use super::{
    Both, Breakdown, Failure, Figure, KubeletFigure, NodeFacts, Projection, Role, Sampling,
    ServicePolicy, Trend, Usage,
};
use crate::units::{Bytes, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServiceRecord {
    pub name: String,
    /// Absent for a service in a pod of its own.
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
    /// The figure that the worst case and the request are in.
    pub basis: Figure,
    /// Why the basis is not `on_disk`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis_reason: Option<String>,
    /// How `on_disk` was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<ProbeKind>,
    /// Over the ordinary steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_rw: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Usage>,
    /// The most inodes seen at once in the ordinary steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_inodes: Option<u64>,
    /// Each emptyDir's own peak in the ordinary steps. Older results, and those sized on SizeRw,
    /// lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_dirs: Option<Vec<EmptyDirRecord>>,
    /// The peak and the tails together.
    #[serde(rename = "tail_bytes", skip_serializing_if = "Option::is_none")]
    pub worst_case: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_bytes: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<Bytes>,
    /// The part of the request that is there only so that its pod's request covers the pod.
    #[serde(skip)]
    pub top_up: Bytes,
    /// The request that the file held, where today's rule gives another.
    #[serde(skip)]
    pub stored_request: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The image's own entrypoint ended, with exit code 0, before the last step did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub entrypoint_ended: bool,
    #[serde(default, skip_serializing_if = "Caveats::is_empty")]
    pub caveats: Caveats,
    /// In the order in which they ran.
    pub steps: Vec<StepRecord>,
    pub tails: Vec<TailRecord>,
    /// For each long ordinary step of its pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trends: Vec<Trend>,
    /// At or near the peak of the ordinary steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub breakdown: Option<Breakdown>,
    /// The image's `VOLUME` paths, which neither figure counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<VolumeRecord>,
    pub sampling: Both<Sampling>,
}

impl ServiceRecord {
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

/// What was seen, or could not be, beside the figures. Each becomes a warning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caveats {
    /// What steps had left running at the last reading that counts, or why that is not known.
    pub outlived_step: Option<String>,
    /// A kill for want of memory would have gone unnoticed.
    pub oom_unwatched: bool,
    /// The main process ran for a time before its layer could be read.
    pub unwatched_start: bool,
    pub metacopy: bool,
    /// gVisor keeps `/tmp` in memory, since the image has nothing there.
    pub tmp_in_memory: bool,
    /// The name of the filesystem under the layer, if it may compress.
    pub compressed_filesystem: Option<String>,
    /// The most that was seen in files that were removed but still open.
    pub removed_but_open: Option<Bytes>,
}

impl Caveats {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// Oldest first.
    pub digests: Vec<String>,
    /// Of the layers that hold any bytes, oldest first. The engine does not say which those are.
    pub sizes: Vec<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeKind {
    Direct,
    Helper,
    Du,
    /// From the container itself, in a cluster.
    Inside,
}

impl ProbeKind {
    /// As `--probe` takes it.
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
    /// The measured tail that the step belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<String>,
    /// It only watched for a set time, so the work did not end with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waited: bool,
    pub started_at_ms: Span,
    pub duration_ms: Span,
    pub usage: Both<Usage>,
}

impl StepRecord {
    /// Unique within its service.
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
    /// The image lacks this optional tail, which then has no size.
    pub absent: bool,
    /// For `copy_up`: the tree, with its symlinks resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For `copy_up`, before any overlap with another tail is taken off.
    pub bytes: Both<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projection: Option<Projection>,
    /// For a measured or projected tail: the most that it adds to each emptyDir.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRecord>,
    /// For a measured tail: at or near its peak.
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
    /// Absent where the volume could not be watched.
    pub written: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyDirRecord {
    pub path: String,
    /// The same in each service of the pod that mounts it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub peak: Bytes,
}
