//! The sentences in which each warning tells its cause and its remedy.

use std::fmt;

use super::warning::{Warning, WarningKind};
use crate::record::KubeletFigure;
use crate::units::Quantity;

impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SizedOnSizeRw { reason } => write!(
                f,
                "sized on SizeRw, since the on-disk figure could not be had: {reason}. SizeRw leaves \
                 out logs and emptyDirs and can be far too low for small files. Measure on an \
                 overlay engine, with --helper-image if need be."
            ),
            Self::FiguresDiffer { on_disk, size_rw } => write!(
                f,
                "SizeRw, which docker ps -s shows, would give {}, not {}. Keep {1}: the kubelet \
                 charges the on-disk figure.",
                Quantity(*size_rw),
                Quantity(*on_disk)
            ),
            Self::WroteToVolume { path, written } => write!(
                f,
                "wrote {written} to {path}, a VOLUME of the image, which neither figure counts, \
                 but which CRI-O charges. Mount an emptyDir there in the pod, and add the path to \
                 empty_dirs."
            ),
            Self::UnwatchedVolume { path } => write!(
                f,
                "{path} is a VOLUME of the image, and writes to it were not seen. CRI-O charges \
                 them: if there are any, declare a tail for them."
            ),
            Self::EntrypointEnded => f.write_str(
                "the entrypoint ended before its time was up. If it is meant to be a server, make it \
                 stay in the foreground, and measure again. If it is a Job, set wait = \"end\".",
            ),
            Self::NoLoad => f.write_str(
                "was only watched, so this is what it writes when it has no work. Add a `run` step \
                 that uses it, in its own pod or with its name in the step's `loads`.",
            ),
            Self::NotCarried { omissions } => write!(
                f,
                "was measured without what the real container has: {}. Stand in for each, or see \
                 that it writes nothing; then remove it from `not_carried`, and pass --workload.",
                omissions.join("; ")
            ),
            Self::StillGrowing { step, rate, place, passes_in, .. } => write!(
                f,
                "still growing when step \"{step}\" ended, by about {rate}{}, which would pass the \
                 request in {passes_in}. If that goes on, add a tail with growth_of = \"{step}\" and \
                 the pod's life as `over`.",
                place.as_ref().map(|place| format!(" in {place}")).unwrap_or_default()
            ),
            Self::Inodes { inodes, pods, on_node } => write!(
                f,
                "a pod takes {inodes} inodes, so only {pods} fit among the node's {on_node}, and no \
                 request reserves any. Format the disk with more, and set node.inodes."
            ),
            Self::Gvisor => f.write_str(
                "gVisor keeps all writes in one file and an empty /tmp in memory, so both figures \
                 are unreliable. Measure with --on kubernetes, or with runtime = \"runc\".",
            ),
            Self::TmpInMemory => f.write_str(
                "gVisor keeps an empty /tmp in memory, so what is written there counts towards the \
                 memory limit and not this figure. To have it on disk, mount an emptyDir there.",
            ),
            Self::KubeletDiffers(KubeletFigure { layer, ours }) => write!(
                f,
                "the kubelet charged {layer} for the layer, where we read {ours}. Declare a tail for \
                 the difference."
            ),
            Self::UnlikeDriver { driver } => write!(
                f,
                "the {driver} storage driver does not store directories and hard links as a \
                 node's overlayfs does. For a figure to rely on, use overlay2 or the containerd \
                 image store."
            ),
            Self::Metacopy => f.write_str(
                "this engine's overlay uses metacopy, so chown and chmod copy no data here but may \
                 on a node. Cover such trees with a copy_up tail.",
            ),
            Self::LongGap { gap } => write!(
                f,
                "readings were up to {gap} apart, so a shorter peak could hide. Measure on a \
                 quieter machine, or end a step while the files still exist."
            ),
            Self::LostReadings { figure, lost, taken, last } => write!(
                f,
                "{lost} {} readings were lost beside {taken} taken; the last: {last}. If the peak \
                 looks low, measure again.",
                figure.label()
            ),
            Self::NotMeasured => {
                f.write_str("is in the workload but in no result. Measure it, or add its result.")
            }
            Self::ImagesOutgrowNode { measured, assumed } => write!(
                f,
                "the measured images alone take {measured}, more than the {assumed} of \
                 node.images. Raise node.images."
            ),
            Self::OutlivedStep { what } => write!(
                f,
                "a step's work may have gone on after the last reading ({what}). End the step with \
                 `wait`, or add a step that stops it."
            ),
            Self::OomUnwatched => f.write_str(
                "no engine's events could be followed, nor the container's memory counters \
                 read, so work that was killed for memory would pass for finished. Allow /events.",
            ),
            Self::UnwatchedStart => f.write_str(
                "the entrypoint ran before its layer could be read, so a peak at its start could \
                 hide. In a cluster, give the service its `command`. On Docker, measure on overlay2, \
                 or with a layersize built for the engine's platform.",
            ),
            Self::CompressedFilesystem { name } => write!(
                f,
                "the engine stores layers on {name}, which may compress them where a node does not. \
                 Measure on ext4 or xfs."
            ),
            Self::RemovedButOpen { bytes } => write!(
                f,
                "held at least {bytes} in files that were removed but still open. The kubelet does \
                 not charge those, but they fill the node's disk: leave room for them."
            ),
            Self::RequestDiffers { stored, today } => write!(
                f,
                "the result holds a request of {}, and its measurements now give {}. The larger is \
                 used; measure again to settle it.",
                Quantity(*stored),
                Quantity(*today)
            ),
            Self::OtherImage { container, runs, measured } => write!(
                f,
                "{container} runs {runs}, and {measured} was measured. Measure the image that ships."
            ),
            Self::NodesDiffer => f.write_str(
                "the results name different nodes, and capacity is for the one with the least \
                 disk. Pass --workload to size them all alike.",
            ),
            Self::UnsizedPod { twin, key } => write!(
                f,
                "has no request and no result, so it is first in line for eviction. Measure it; or, \
                 if it does the same work as {}, pass {}",
                twin.as_deref().unwrap_or("a measured service"),
                also_flag(twin.as_deref().unwrap_or("SERVICE"), key),
            ),
            Self::ChartsOwnDefault => f.write_str(
                "the file has no such service, so the agent-env chart adds its own, with no \
                 request. Name a service `default`, or in Compose mark one with `x-default: true`.",
            ),
            Self::UnreadConstant => f.write_str(
                "nothing else in its file names this constant, so perhaps no pod gets its value. \
                 Pass --render to see whether one does.",
            ),
            Self::ShortHistory { time, ended } => write!(
                f,
                "was observed for only {time}, in which {ended} of its pods ran to their end, so its \
                 busiest time may be missing. Observe for more than a day, or until ten pods have \
                 ended."
            ),
            Self::EvictedPeak { pods } => write!(
                f,
                "had {pods} of its pods evicted while observed, so the peak is only a lower bound. \
                 Give it more room, and observe a time with no eviction."
            ),
            Self::AboveWorstCase { peak, worst_case } => write!(
                f,
                "running pods used {peak}, more than the measured worst case of {worst_case}. The \
                 workload lacks some of the real work: add a step or a tail for it."
            ),
            Self::NotObserved { gap } => f.write_str(gap),
            Self::AboveMaximum { request, maximum } => write!(
                f,
                "the pod needs {}, and `maximum` under [policy] is {}. A smaller request would not \
                 protect it: move its largest writes to a generic ephemeral volume, or lower the margin.",
                Quantity(*request),
                Quantity(*maximum)
            ),
            Self::OverriddenRequest { key } => write!(
                f,
                "its operator puts `{key}` in place of a container's own request, and layersize does \
                 not read that. Remove it, or set the request there by hand."
            ),
            Self::MisspelledResource { key } => write!(
                f,
                "has `{key}`, which Kubernetes refuses or ignores. The key is `ephemeral-storage`, \
                 under `requests` or `limits`."
            ),
            Self::PodLevelResources => f.write_str(
                "has pod-level `resources`, so under disk pressure the kubelet ranks it as if it had \
                 no storage request. Move them to its containers.",
            ),
            Self::InjectedContainers { injector, injected_limit: Some(limit), .. } => write!(
                f,
                "{injector} adds a container with an ephemeral-storage limit of {limit}, and the \
                 kubelet holds the whole pod to the sum of its limits. Remove that annotation, or \
                 give every container a limit."
            ),
            Self::InjectedContainers { injector, is_capped: true, .. } => write!(
                f,
                "{injector} adds containers that were not measured, and what they write counts \
                 towards the sum of the others' limits. See that the limits leave room for them."
            ),
            Self::InjectedContainers { injector, .. } => write!(
                f,
                "{injector} adds containers that this file does not show. If one has an \
                 ephemeral-storage limit, that caps the whole pod: look at a running pod's limits."
            ),
            Self::OverQuota { spelling, hard, needed } => write!(
                f,
                "all the replicas together come to {}, and its {spelling} is {}, so some pods \
                 would not start. Raise the quota, or run fewer replicas.",
                Quantity(*needed),
                Quantity(*hard)
            ),
            Self::SurgeOverQuota { spelling, hard, needed } => write!(
                f,
                "the replicas fit, but with a rollout's surge they come to {}, and its {spelling} \
                 is {}, so a rollout may stall. Raise the quota, or lower maxSurge.",
                Quantity(*needed),
                Quantity(*hard)
            ),
        }
    }
}

/// Spells an `--also` flag so that it can be pasted into a shell.
fn also_flag(service: &str, key: &str) -> String {
    let quoted = |word| shlex::try_quote(word).unwrap_or_default();
    format!("--also {}={}", quoted(service), quoted(key))
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Some(subject) => write!(f, "{subject}: {}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
