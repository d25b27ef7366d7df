//! Decides which warnings are doubts. A doubt is a warning that a measured size may be too low,
//! or that the cluster would not honour the request.

use std::str::FromStr;

use strum::{Display, IntoEnumIterator};

use super::{Warning, WarningKind};

/// A reason why a request may not protect its pod, under the name that `--accept` takes.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Doubt {
    SizedOnSizeRw,
    Gvisor,
    CompressedFilesystem,
    EntrypointEnded,
    EvictedPeak,
    InjectedContainers,
    KubeletDiffers,
    LongGap,
    Metacopy,
    MisspelledResource,
    NoLoad,
    NotCarried,
    OomUnwatched,
    OtherImage,
    OutlivedStep,
    OverQuota,
    OverriddenRequest,
    PodLevelResources,
    ShortHistory,
    StillGrowing,
    StorageDriver,
    UnwatchedStart,
    UnwatchedVolume,
    WroteToVolume,
}

/// How far a warning undermines the measured size that it is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// The warning gives no reason to think that the measured size is too low.
    NoDoubt,
    /// The measurement may have missed something, so `check --strict` refuses it.
    RefusedIfStrict(Doubt),
    /// The measured size may be wrong by any amount, so `check` refuses it even without `--strict`.
    AlwaysRefused(Doubt),
}

impl WarningKind {
    /// Says whether this warning means that the measured size may be too low, and when `check`
    /// refuses it. The match has no catch-all arm, so that a new kind of warning cannot be
    /// forgotten.
    pub fn severity(&self) -> Severity {
        use Severity::{AlwaysRefused, NoDoubt, RefusedIfStrict};
        match self {
            Self::SizedOnSizeRw { .. } => AlwaysRefused(Doubt::SizedOnSizeRw),
            Self::Gvisor => AlwaysRefused(Doubt::Gvisor),

            Self::CompressedFilesystem { .. } => RefusedIfStrict(Doubt::CompressedFilesystem),
            Self::EntrypointEnded => RefusedIfStrict(Doubt::EntrypointEnded),
            Self::EvictedPeak { .. } => RefusedIfStrict(Doubt::EvictedPeak),
            Self::InjectedContainers { is_capped: true, .. } => {
                RefusedIfStrict(Doubt::InjectedContainers)
            }
            Self::KubeletDiffers(_) => RefusedIfStrict(Doubt::KubeletDiffers),
            Self::LongGap { .. } => RefusedIfStrict(Doubt::LongGap),
            Self::Metacopy => RefusedIfStrict(Doubt::Metacopy),
            Self::MisspelledResource { .. } => RefusedIfStrict(Doubt::MisspelledResource),
            Self::NoLoad => RefusedIfStrict(Doubt::NoLoad),
            Self::NotCarried { .. } => RefusedIfStrict(Doubt::NotCarried),
            Self::OomUnwatched => RefusedIfStrict(Doubt::OomUnwatched),
            Self::OtherImage { .. } => RefusedIfStrict(Doubt::OtherImage),
            Self::OutlivedStep { .. } => RefusedIfStrict(Doubt::OutlivedStep),
            Self::OverQuota { .. } => RefusedIfStrict(Doubt::OverQuota),
            Self::OverriddenRequest { .. } => RefusedIfStrict(Doubt::OverriddenRequest),
            Self::PodLevelResources => RefusedIfStrict(Doubt::PodLevelResources),
            Self::ShortHistory { .. } => RefusedIfStrict(Doubt::ShortHistory),
            Self::StillGrowing { has_tail: false, .. } => RefusedIfStrict(Doubt::StillGrowing),
            Self::UnwatchedStart => RefusedIfStrict(Doubt::UnwatchedStart),
            Self::UnwatchedVolume { .. } => RefusedIfStrict(Doubt::UnwatchedVolume),
            Self::WroteToVolume { .. } => RefusedIfStrict(Doubt::WroteToVolume),
            // These two drivers may compress, and then count fewer blocks than a node would.
            Self::UnlikeDriver { driver } if matches!(driver.as_str(), "zfs" | "btrfs") => {
                RefusedIfStrict(Doubt::StorageDriver)
            }

            Self::AboveMaximum { .. }
            | Self::AboveWorstCase { .. }
            | Self::ChartsOwnDefault
            | Self::FiguresDiffer { .. }
            | Self::ImagesOutgrowNode { .. }
            | Self::InjectedContainers { is_capped: false, .. }
            | Self::Inodes { .. }
            | Self::LostReadings { .. }
            | Self::NodesDiffer
            | Self::NotMeasured
            | Self::NotObserved { .. }
            | Self::RemovedButOpen { .. }
            | Self::RequestDiffers { .. }
            | Self::StillGrowing { has_tail: true, .. }
            | Self::SurgeOverQuota { .. }
            | Self::TmpInMemory
            | Self::UnlikeDriver { .. }
            | Self::UnreadConstant
            | Self::UnsizedPod { .. } => NoDoubt,
        }
    }
}

impl Warning {
    pub fn doubt(&self) -> Option<Doubt> {
        match self.kind.severity() {
            Severity::NoDoubt => None,
            Severity::RefusedIfStrict(doubt) | Severity::AlwaysRefused(doubt) => Some(doubt),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the kinds of doubt are {}", doubt_names())]
pub struct ParseDoubtError;

fn doubt_names() -> String {
    let names: Vec<_> = Doubt::iter().map(|doubt| doubt.to_string()).collect();
    names.join(", ")
}

impl FromStr for Doubt {
    type Err = ParseDoubtError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.replace('-', "_");
        Self::iter().find(|doubt| doubt.to_string() == name).ok_or(ParseDoubtError)
    }
}
