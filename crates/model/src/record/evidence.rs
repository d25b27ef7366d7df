//! What was seen of one container. No policy, flag or request is in it.

use serde::{Deserialize, Serialize};
use units::{Bytes, Span};

use super::failure::Failure;
use super::{
    Breakdown, Figure, LogRecord, ObservedContainer, PerFigure, Projection, RunConditions,
    Sampling, Trend, Usage,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub image: String,
    pub basis: Figure,
    /// The layer as `docker ps -s` shows it, over the ordinary steps.
    pub size_rw: Option<Usage>,
    /// What the kubelet would charge, over the ordinary steps.
    pub on_disk: Option<Usage>,
    /// Each emptyDir's own peak. It is `None` if they could not be told apart.
    pub empty_dirs: Option<Vec<EmptyDirRecord>>,
    pub tails: Vec<TailRecord>,
    /// Where the bytes were, at or near the peak of the ordinary steps.
    pub breakdown: Option<Breakdown>,
    /// The image's `VOLUME` paths. What is written there counts in neither figure.
    pub volumes: Vec<VolumeRecord>,
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    Measured(Box<Measured>),
    Observed(ObservedContainer),
}

/// What only a measurement knows of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub image_id: String,
    pub image_bytes: Bytes,
    pub image_layers: Layers,
    pub platform: String,
    pub runtime: String,
    /// The node that it ran on, if it ran in a cluster.
    pub node: Option<NodeFacts>,
    pub kubelet: Option<KubeletFigure>,
    pub steps_hash: String,
    /// Why the basis had to be SizeRw, if it had.
    pub basis_reason: Option<String>,
    pub probe: Option<ProbeKind>,
    /// The most inodes at once during the ordinary steps.
    pub peak_inodes: Option<u64>,
    pub failure: Option<Failure>,
    /// Whether the image's own entrypoint ended, with exit code 0, before the last step did.
    pub entrypoint_ended: bool,
    /// Whether the service is a server that nothing put to work.
    pub only_watched: bool,
    /// What the real container has that the workload left out, and that may change what it writes.
    pub not_carried: Vec<String>,
    pub conditions: RunConditions,
    /// The steps, in the order in which they ran.
    pub steps: Vec<StepRecord>,
    /// How fast the service grew during each long ordinary step of its pod.
    pub trends: Vec<Trend>,
    pub logs: Option<LogRecord>,
    pub sampling: PerFigure<Sampling>,
}

impl Default for Method {
    fn default() -> Self {
        Self::Measured(Box::default())
    }
}

impl Evidence {
    pub fn usage(&self, figure: Figure) -> Option<Usage> {
        match figure {
            Figure::OnDisk => self.on_disk,
            Figure::SizeRw => self.size_rw,
        }
    }

    pub fn measured(&self) -> Option<&Measured> {
        if let Method::Measured(measured) = &self.method { Some(measured) } else { None }
    }

    pub fn measured_mut(&mut self) -> Option<&mut Measured> {
        if let Method::Measured(measured) = &mut self.method { Some(measured) } else { None }
    }

    pub fn observed(&self) -> Option<&ObservedContainer> {
        if let Method::Observed(observed) = &self.method { Some(observed) } else { None }
    }

    pub fn observed_mut(&mut self) -> Option<&mut ObservedContainer> {
        if let Method::Observed(observed) = &mut self.method { Some(observed) } else { None }
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.measured()?.failure.as_ref()
    }

    pub fn steps(&self) -> &[StepRecord] {
        self.measured().map_or(&[], |measured| &measured.steps)
    }

    /// Says whether `tail` is not counted, but ran before one that is. It may then have written files
    /// that the counted one would have, and so made that one look smaller.
    pub fn hides_a_counted_tail(&self, tail: &TailRecord) -> bool {
        let ran = self.steps().iter().filter_map(|step| step.tail.as_ref());
        let mut from_it_on = ran.skip_while(|name| **name != tail.name);
        // A restarted container has a fresh layer, so files that were written earlier cannot make its
        // rise look smaller.
        let can_be_hidden = |other: &&TailRecord| other.counted && other.restarts.is_none();
        let is_hidden = |name: &String| {
            self.tails.iter().filter(can_be_hidden).any(|other| other.name == *name)
        };
        !tail.counted && from_it_on.any(is_hidden)
    }

    /// Says whether `tail` is a part of the worst case.
    pub fn adds(&self, tail: &TailRecord) -> bool {
        tail.counted || self.hides_a_counted_tail(tail)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// The digests of the image's layers, oldest first.
    pub digests: Vec<String>,
    /// The sizes of the layers that are not empty, oldest first. The engine does not say which
    /// digests they belong to.
    pub sizes: Vec<Bytes>,
    /// What each of `digests` takes on a node. It is empty if only the engine's figures are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_disk: Vec<LayerOnDisk>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerOnDisk {
    pub unpacked_bytes: Bytes,
    /// This is estimated from samples, since no engine tells it of a layer.
    pub compressed_bytes: Bytes,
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
    /// The name of the tail that the step belongs to. It is absent for an ordinary step.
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
    /// Returns the step's name, after its tail's if it has one. The title is unique within a
    /// service.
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
    /// Whether the tail is optional, and the image lacks its directory tree or its command. It then
    /// has no size.
    pub absent: bool,
    /// The image's directory tree that the tail is taken to rewrite, if it is of the kind
    /// `copy_up`. Its symlinks are resolved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// What the tail adds to the ordinary peak. If it rewrites a directory tree (`copy_up`), any
    /// overlap with another such tree has not been taken off.
    pub bytes: PerFigure<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projection: Option<Projection>,
    /// How many times the main process was started again, if the tail consists of restarts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,
    /// The most that the tail adds to each emptyDir. If the workload states its size, only the
    /// emptyDir that the workload names for it is listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_dirs: Vec<EmptyDirRecord>,
    /// Where the bytes were at or near the peak of the tail, if it was really run.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeFacts {
    pub name: String,
    /// The name of the node's container runtime. It includes the version if we were allowed to read
    /// the Node object.
    pub container_runtime: String,
}

/// The size of the writable layer after the last step, as the kubelet reported it and as we read
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubeletFigure {
    /// The size that the kubelet reported.
    pub layer: Bytes,
    /// The size nearest to the kubelet's, within the range that we read around the same time.
    pub ours: Bytes,
}
