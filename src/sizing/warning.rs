//! What a reader should know before trusting a request.

use crate::record::{Figure, KubeletFigure};
use crate::units::{Bytes, Rate, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum WarningKind {
    SizedOnSizeRw {
        reason: String,
    },
    FiguresDiffer {
        on_disk: Bytes,
        size_rw: Bytes,
    },
    WroteToVolume {
        path: String,
        written: Bytes,
    },
    UnwatchedVolume {
        path: String,
    },
    EntrypointEnded,
    NoLoad,
    NotCarried {
        omissions: Vec<String>,
    },
    StillGrowing {
        step: String,
        rate: Rate,
        /// Where the growth was: the path of a directory, or the words "its logs".
        place: Option<String>,
        passes_in: Span,
        /// Whether the workload declares or projects some extra size for the service, which may be
        /// meant to allow for this growth.
        has_tail: bool,
    },
    Inodes {
        inodes: u64,
        pods: u64,
        on_node: u64,
    },
    Gvisor,
    TmpInMemory,
    KubeletDiffers(KubeletFigure),
    UnlikeDriver {
        driver: String,
    },
    Metacopy,
    LongGap {
        gap: Span,
    },
    LostReadings {
        figure: Figure,
        lost: u64,
        taken: u64,
        last: String,
    },
    NotMeasured,
    ImagesOutgrowNode {
        measured: Bytes,
        assumed: Bytes,
    },
    NodesDiffer,
    OutlivedStep {
        what: String,
    },
    OomUnwatched,
    UnwatchedStart,
    CompressedFilesystem {
        name: String,
    },
    RemovedButOpen {
        bytes: Bytes,
    },
    RequestDiffers {
        stored: Bytes,
        today: Bytes,
    },
    OtherImage {
        container: String,
        runs: String,
        measured: String,
    },
    UnsizedPod {
        /// The measured service that probably does the same work.
        twin: Option<String>,
        /// The key that names the pod in the checked file, as `--also` would take it.
        key: String,
    },
    /// The agent-env Helm chart adds a pod of its own, with no request, because the checked file
    /// has no `default` service.
    ChartsOwnDefault,
    UnreadConstant,
    ShortHistory {
        time: Span,
        /// The number of pods that ran to their end.
        ended: u64,
    },
    EvictedPeak {
        pods: u64,
    },
    AboveWorstCase {
        peak: Bytes,
        worst_case: Bytes,
    },
    NotObserved {
        /// A sentence that says what could not be seen while running pods were observed.
        gap: String,
    },
    AboveMaximum {
        request: Bytes,
        maximum: Bytes,
    },
    PodLevelResources,
    OverriddenRequest {
        key: String,
    },
    MisspelledResource {
        key: String,
    },
    InjectedContainers {
        injector: &'static str,
        /// The limit that an annotation gives to the added container.
        injected_limit: Option<String>,
        /// Whether any container of the pod has a limit, and so caps what all of them may write.
        is_capped: bool,
    },
    OverQuota {
        /// The key under which the ResourceQuota sets its `hard` cap.
        spelling: &'static str,
        hard: Bytes,
        needed: Bytes,
    },
    /// The pods fit their ResourceQuota, but the further ones of a rollout do not.
    SurgeOverQuota {
        spelling: &'static str,
        hard: Bytes,
        needed: Bytes,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    /// The service, pod or constant that the warning is about. One about the whole run has none.
    pub subject: Option<String>,
    pub kind: WarningKind,
}

impl Warning {
    pub fn about(subject: impl Into<String>, kind: WarningKind) -> Self {
        Self { subject: Some(subject.into()), kind }
    }
}

impl WarningKind {
    pub fn is_about_an_unsized_pod(&self) -> bool {
        matches!(self, Self::UnsizedPod { .. } | Self::ChartsOwnDefault)
    }

    /// Returns the warning's `kind` in JSON output. Programs match on it, since messages may be
    /// reworded.
    pub fn name(&self) -> &'static str {
        match self {
            Self::SizedOnSizeRw { .. } => "sized_on_size_rw",
            Self::FiguresDiffer { .. } => "figures_differ",
            Self::WroteToVolume { .. } => "wrote_to_volume",
            Self::UnwatchedVolume { .. } => "unwatched_volume",
            Self::EntrypointEnded => "entrypoint_ended",
            Self::NoLoad => "no_load",
            Self::NotCarried { .. } => "not_carried",
            Self::StillGrowing { .. } => "still_growing",
            Self::Inodes { .. } => "inodes",
            Self::Gvisor => "gvisor",
            Self::TmpInMemory => "tmp_in_memory",
            Self::KubeletDiffers(_) => "kubelet_differs",
            Self::UnlikeDriver { .. } => "storage_driver",
            Self::Metacopy => "metacopy",
            Self::LongGap { .. } => "long_gap",
            Self::LostReadings { .. } => "lost_readings",
            Self::NotMeasured => "not_measured",
            Self::ImagesOutgrowNode { .. } => "images_outgrow_node",
            Self::NodesDiffer => "nodes_differ",
            Self::OutlivedStep { .. } => "outlived_step",
            Self::OomUnwatched => "oom_unwatched",
            Self::UnwatchedStart => "unwatched_start",
            Self::CompressedFilesystem { .. } => "compressed_filesystem",
            Self::RemovedButOpen { .. } => "removed_but_open",
            Self::RequestDiffers { .. } => "request_differs",
            Self::OtherImage { .. } => "other_image",
            Self::UnsizedPod { .. } | Self::ChartsOwnDefault => "unsized_pod",
            Self::UnreadConstant => "unread_constant",
            Self::ShortHistory { .. } => "short_history",
            Self::EvictedPeak { .. } => "evicted_peak",
            Self::AboveWorstCase { .. } => "above_worst_case",
            Self::NotObserved { .. } => "not_observed",
            Self::AboveMaximum { .. } => "above_maximum",
            Self::PodLevelResources => "pod_level_resources",
            Self::OverriddenRequest { .. } => "overridden_request",
            Self::MisspelledResource { .. } => "misspelled_resource",
            Self::InjectedContainers { .. } => "injected_containers",
            Self::OverQuota { .. } => "over_quota",
            Self::SurgeOverQuota { .. } => "surge_over_quota",
        }
    }
}
