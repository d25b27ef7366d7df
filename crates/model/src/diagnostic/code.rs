//! The table of codes. Programs match on a code, since a message may be reworded.

use serde::Serialize;
use strum::{Display, EnumIter, IntoEnumIterator};

/// What a diagnostic does to `check` and `apply`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// They print it, and may still pass.
    Warning,
    /// A request may be too low, or go unhonoured. They fail unless it is accepted.
    Doubt,
    /// A pod has less than it needs. They fail.
    Failure,
}

macro_rules! codes {
    ($($code:ident, $effect:ident, $meaning:literal, $remedy:literal;)*) => {
        /// The kind of a diagnostic, under the name that JSON and `--accept` use.
        #[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash, EnumIter, Serialize)]
        #[strum(serialize_all = "snake_case")]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $(#[doc = $meaning] $code),*
        }

        impl Code {
            /// Returns the gravest effect that a diagnostic with this code has.
            pub fn effect(self) -> Effect {
                match self { $(Self::$code => Effect::$effect),* }
            }

            #[cfg(test)]
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$code => $meaning),* }
            }

            /// Says what clears a diagnostic with this code.
            pub fn remedy(self) -> &'static str {
                match self { $(Self::$code => $remedy),* }
            }
        }
    };
}

codes! {
    Missing, Failure,
        "A container has no request.",
        "Give it the request that it needs.";
    TooLow, Failure,
        "A request is below the recommended one.",
        "Raise it.";
    LimitMissing, Failure,
        "The policy asks for a limit, and the container has none.",
        "Add it.";
    LimitTooLow, Failure,
        "A limit is below what the container or its pod needs, or what the policy asks for.",
        "Remove it, or raise it with `apply --raise-limits`.";
    SizeLimitMissing, Failure,
        "The policy asks for a `sizeLimit`, and the emptyDir has none.",
        "Add it.";
    SizeLimitTooLow, Failure,
        "A `sizeLimit` is below what was measured there, or what the policy asks for.",
        "Remove it, or raise it with `apply --raise-limits`.";
    Rejected, Failure,
        "The API server would refuse the pod, or it requests more than the policy's `maximum`.",
        "Change the size, or the rule that forbids it.";
    NotEdited, Failure,
        "Among several files, one pod's edit cannot be made safely. The others are made all the same.",
        "Mend the cause, or make that edit by hand.";

    Unrendered, Doubt,
        "A values file, a patch or a release was not rendered, so nobody knows what its pods get. \
         `apply` writes nothing there.",
        "Pass --chart or --render.";
    HeldTwice, Doubt,
        "Several parts of a repository deploy one observed workload, as the overlays of two clusters \
         do. `apply` writes to none of them, or to all if this is accepted.",
        "Name the directory of the cluster that was observed.";
    Unplaced, Doubt,
        "A measured service has no place in the file, or a service of its workload has no result.",
        "Give it a place and a result, or leave it out with --except.";
    StaleResult, Doubt,
        "What the workload file runs has changed since it was measured, or a later run failed.",
        "Measure again.";
    DoesNotFit, Doubt,
        "A pod's request, or its count of inodes, is larger than a node's; or the observed cluster \
         could not schedule all the pods. `apply` does not raise the request.",
        "Use nodes with a larger disk, or move the largest writes to a volume.";
    OtherImage, Doubt,
        "The container runs another image than the measured one. Another tag of an observed image \
         is only a warning.",
        "Measure the image that ships.";
    UnsizedPod, Doubt,
        "A pod has no request and no result. It is only a warning if it runs no measured image.",
        "Measure it, or give it a service's request with --also.";
    NoLoad, Doubt,
        "A server was only watched.",
        "Add a `run` step that uses it, in its own pod or with its name in the step's `loads`.";
    StillGrowing, Doubt,
        "A container grew steadily, in bytes or inodes, and would pass its request within a year.",
        "Mend a leak. In a workload, add a tail with `growth_of` that step, and the pod's life as \
         `over`.";
    NotCarried, Doubt,
        "The workload leaves out something that can change what is written.",
        "Stand in for each, or see that it writes nothing; then remove it from `not_carried`.";
    EntrypointEnded, Doubt,
        "A server's main process ended before its time was up.",
        "Make a server stay in the foreground. For a Job, set wait = \"end\".";
    OutlivedStep, Doubt,
        "A step's process was still running at the last reading.",
        "End the step with `wait`, or add a step that stops it.";
    LongGap, Doubt,
        "Readings were further apart than the kubelet's own 10 s.",
        "Measure on a quieter machine.";
    WroteToVolume, Doubt,
        "It wrote to a `VOLUME` of the image, which CRI-O charges.",
        "Mount an emptyDir there in the pod, and add the path to `empty_dirs`.";
    UnwatchedVolume, Doubt,
        "Writes to a `VOLUME` of the image could not be seen.",
        "Mount an emptyDir there in the pod, and add the path to `empty_dirs`.";
    UnwatchedStart, Doubt,
        "The main process ran for over 10 s before its layer could be read.",
        "In a cluster, give the service its `command`. On Docker, measure on overlay2, or with a \
         layersize built for the engine's platform.";
    OomUnwatched, Doubt,
        "A kill for want of memory would have gone unnoticed.",
        "Allow the engine's /events.";
    SizedOnSizeRw, Doubt,
        "The on-disk figure could not be had.",
        "Measure on an overlay engine, with --helper-image if need be.";
    Gvisor, Doubt,
        "It ran under gVisor on Docker.",
        "Measure with --on kubernetes, or with runtime = \"runc\".";
    Metacopy, Doubt,
        "The engine copies less on `chown` and `chmod` than a node may.",
        "Measure on an engine without metacopy, or cover such trees with a `copy_up` tail and \
         accept this.";
    StorageDriver, Doubt,
        "The engine does not use overlayfs. It is a doubt only for zfs and btrfs, which may \
         compress.",
        "Use overlay2 or the containerd image store.";
    CompressedFilesystem, Doubt,
        "The engine's overlay is on a filesystem that may compress.",
        "Measure on ext4 or xfs.";
    KubeletDiffers, Doubt,
        "In a cluster, the kubelet's figure for the layer was not ours. A lower one is only a \
         warning.",
        "Declare a tail for the difference, and accept this.";
    ShortHistory, Doubt,
        "The readings cover under a day, and fewer than ten pods were seen from start to end.",
        "Observe for more than a day, or until ten pods have ended or ten containers are removed.";
    EvictedPeak, Doubt,
        "A pod was evicted for storage, so its peak is only a lower bound.",
        "Give it more room, and observe the later pods for a day, or until ten have ended.";
    LimitStands, Doubt,
        "A limit or a `sizeLimit` evicted a pod, the newest pod still has it, and the file does \
         not hold it.",
        "Raise or remove it where it is set, deploy that, and observe again.";
    MissedData, Doubt,
        "Some pods, containers, nodes or history of an observed workload could not be read.",
        "Mend the cause, and observe again.";
    PodLevelResources, Doubt,
        "The pod has `resources` of its own, even of memory alone, so the kubelet ranks it as if it \
         had no storage request.",
        "Move them to its containers.";
    OverriddenRequest, Doubt,
        "An operator puts another setting in place of the request: Argo's `podSpecPatch`, a Tekton \
         run's `computeResources` or `stepSpecs`, or a patch under a Prometheus's `containers`.",
        "Remove that setting, or set the request there by hand.";
    MisspelledResource, Doubt,
        "A container has `ephemeralStorage`, or a size outside `requests` and `limits`.",
        "Write it as `ephemeral-storage`, under `requests` or `limits`.";
    InjectedContainers, Doubt,
        "Vault, Istio, Linkerd or GCS FUSE adds containers to the pod, and `apply` adds no limit \
         there. It is only a warning while no container has a limit.",
        "See that the pod's limits leave room for them, or remove those limits.";
    OverQuota, Doubt,
        "The replicas together exceed a ResourceQuota. `apply` does not raise their total.",
        "Raise the quota, or run fewer replicas.";

    FarAbove, Warning,
        "A request is more than twice the recommended one, and over 1Gi above it.",
        "`apply --allow-lower` frees the rest.";
    HasLimit, Warning,
        "A container has a limit that the policy does not ask for.",
        "Remove it, or set `limit` under [policy] if it is meant.";
    TightLimit, Warning,
        "A `sizeLimit`, or the sum of a pod's limits, covers the worst case but not the margin.",
        "Raise it, or remove it.";
    UncheckedLimit, Warning,
        "A limit or a `sizeLimit` could not be judged in full.",
        "Check it by hand.";
    AssumedNamespace, Warning,
        "A pod names no namespace, and is taken to get the only LimitRange in the input.",
        "Name its namespace, or give it a request.";
    SurgeOverQuota, Warning,
        "Only a rollout's surge exceeds a ResourceQuota.",
        "Raise the quota, or lower maxSurge.";
    UnreadConstant, Warning,
        "Nothing else in its file names a constant.",
        "Pass --render to see whether a pod gets it.";
    NotInFile, Warning,
        "The file lacks an observed workload or container, or a place that the workload's `also` names.",
        "If it should be there, name its place with --key or --also.";
    NotJudged, Warning,
        "A rendered container has a service's name, and that service's request does not reach it.",
        "Name it with --also.";
    GuessedSpelling, Warning,
        "An unrendered edit writes `ephemeralStorage`, as other maps of the file do.",
        "Pass --chart or --render to see which one the chart takes.";
    FallbackKept, Warning,
        "The agent-env chart's memory and CPU are written out beside a first request.",
        "To set others later, change them there.";
    AllowedChange, Warning,
        "The edit changes something else that `--allow-change` covers.",
        "See that it is meant.";
    SplitDifferently, Warning,
        "Inspect splits a Compose command at its spaces, where a shell would not.",
        "Write it as a list.";
    NotMeasured, Warning,
        "A service of the workload is in none of the reported results.",
        "Measure it, or add its result.";
    NotObserved, Warning,
        "Something could not be seen while pods were observed.",
        "Mend its cause, and observe again.";
    AboveWorstCase, Warning,
        "Running pods used more than the measured worst case.",
        "Add a step or a tail for the work that the workload lacks.";
    AboveMaximum, Warning,
        "A pod needs more than the policy's `maximum`. `apply` and `check` refuse such a result.",
        "Move its largest writes to a generic ephemeral volume, or lower the margin.";
    RequestDiffers, Warning,
        "A result's stored request is not what its measurements give. The larger is used.",
        "Measure again to settle it.";
    FiguresDiffer, Warning,
        "Docker's SizeRw is far from the on-disk figure.",
        "Keep ours: the kubelet charges the on-disk figure.";
    LostReadings, Warning,
        "Some readings failed.",
        "If the peak looks low, measure again.";
    RemovedButOpen, Warning,
        "Files were removed but still open. The kubelet does not charge them.",
        "Leave room for them on the node.";
    TmpInMemory, Warning,
        "gVisor kept `/tmp` in memory.",
        "To have it on disk, mount an emptyDir there.";
    Inodes, Warning,
        "The node runs out of inodes before bytes.",
        "Format the disk with more, and set node.inodes.";
    ImagesOutgrowNode, Warning,
        "The measured images take more than `node.images`, or images alone bring disk pressure.",
        "Raise node.images, or give the node a larger disk.";
    NodesDiffer, Warning,
        "The results name different nodes.",
        "Pass --workload to size them all alike.";
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no doubt: the doubts are {names}", names = doubt_names())]
pub struct UnknownDoubt(String);

impl Code {
    pub fn doubts() -> impl Iterator<Item = Self> {
        Self::iter().filter(|code| code.effect() == Effect::Doubt)
    }

    pub fn doubt_named(text: &str) -> Result<Self, UnknownDoubt> {
        let name = text.replace('-', "_");
        let found = Self::doubts().find(|doubt| doubt.to_string() == name);
        found.ok_or_else(|| UnknownDoubt(text.to_owned()))
    }
}

fn doubt_names() -> String {
    Vec::from_iter(Code::doubts().map(|doubt| doubt.to_string())).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = "# Codes

Each failure, doubt and warning ends in its code, such as `[no_load]`, which is its `kind` in JSON.
A failure always fails `check` and `apply`. A doubt does unless it is [accepted](editing.md#doubts), and a warning never does.
";

    fn page() -> String {
        let mut page = INTRODUCTION.to_owned();
        for (effect, heading) in [
            (Effect::Failure, "Failures"),
            (Effect::Doubt, "Doubts"),
            (Effect::Warning, "Warnings"),
        ] {
            page += &format!("\n## {heading}\n\n| Code | Means | To clear it |\n|---|---|---|\n");
            for code in Code::iter().filter(|code| code.effect() == effect) {
                page += &format!("| `{code}` | {} | {} |\n", code.meaning(), code.remedy());
            }
        }
        page
    }

    #[test]
    fn the_page_of_codes_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/codes.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, page()).unwrap();
        }
        let is_current = std::fs::read_to_string(path).unwrap() == page();
        assert!(is_current, "run this test with UPDATE_DOCS=1");
    }
}
