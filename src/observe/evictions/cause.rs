//! Reads the kubelet's message about an eviction. Nothing but its words tells the cause.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Serialize;

use crate::units::{Bytes, Quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    NodePressure,
    Inodes,
    ContainerLimit,
    PodLimit,
    SizeLimit,
    Rejected,
}

/// What one message says of an eviction for storage.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub cause: Cause,
    /// The container or the emptyDir that passed its limit.
    pub part: Option<String>,
    pub limit: Option<Bytes>,
    /// The total use of the containers that the message names as above their requests, whose total
    /// request is `request`. The kubelet leaves emptyDirs out of this use.
    pub used: Option<Bytes>,
    pub request: Option<Bytes>,
}

static CAUSES: LazyLock<[(Cause, Regex); 6]> = LazyLock::new(|| {
    [
        (
            Cause::ContainerLimit,
            r#"Container (?<part>\S+) exceeded its local ephemeral storage limit "(?<limit>\S+)""#,
        ),
        (
            Cause::PodLimit,
            r"ephemeral local storage usage exceeds the total limit of containers (?<limit>\w+)",
        ),
        (
            Cause::SizeLimit,
            r#"Usage of EmptyDir volume "(?<part>\S+)" exceeds the limit "(?<limit>\S+)""#,
        ),
        (Cause::NodePressure, r"low on resource: ephemeral-storage"),
        (Cause::Inodes, r"low on resource: inodes"),
        (Cause::Rejected, r"node had condition: \[[^\]]*DiskPressure"),
    ]
    .map(|(cause, pattern)| (cause, Regex::new(pattern).expect("a valid pattern")))
});

/// Matches what an eviction's message says that one container used and requested. The second
/// wording of the request is that of older kubelets.
static USE_OF_A_CONTAINER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"was using (?<used>\w+), (request is|which exceeds its request of) (?<request>\w+)";
    Regex::new(pattern).expect("a valid pattern")
});

impl Explanation {
    /// Parses the kubelet's message about an eviction. Returns `None` for one that was not for
    /// storage, such as one for memory.
    pub fn of(message: &str) -> Option<Self> {
        let (cause, found) = CAUSES
            .iter()
            .find_map(|(cause, pattern)| Some((*cause, pattern.captures(message)?)))?;
        let size = |text: regex_lite::Match| text.as_str().parse().ok().map(|Quantity(size)| size);
        let total_of = |name| {
            let sizes =
                USE_OF_A_CONTAINER.captures_iter(message).filter_map(|one| size(one.name(name)?));
            sizes.reduce(|sum, next| Bytes::saturating_total([sum, next]))
        };
        Some(Self {
            cause,
            part: found.name("part").map(|name| name.as_str().to_owned()),
            limit: found.name("limit").and_then(size),
            used: total_of("used"),
            request: total_of("request"),
        })
    }
}

impl Cause {
    pub fn next_step(self) -> &'static str {
        match self {
            Self::NodePressure => {
                "The node's disk ran short. `layersize top --node NODE` shows whether pods or images fill it. \
                 If pods do, size their requests with `observe` or `measure`, and write them with `apply`."
            }
            Self::Inodes => {
                "The node ran out of inodes, which no request reserves. `layersize top --node NODE` shows who \
                 has the files. Make fewer, or format the disk with more inodes."
            }
            Self::ContainerLimit => {
                "A container's layer and logs passed its own limit. Raise or remove that limit; `observe` or \
                 `measure` finds what the container needs."
            }
            Self::PodLimit => {
                "The pod, with its emptyDirs, passed the sum of its containers' limits. One limit caps all of \
                 them, so raise or remove it; `observe` or `measure` finds what the pod needs."
            }
            Self::SizeLimit => {
                "An emptyDir passed its sizeLimit, and no request helps with that. Raise the sizeLimit; \
                 `layersize check` holds it to what was measured."
            }
            Self::Rejected => {
                "The node was under disk pressure already, and refused the pod before it ran. The cause is \
                 elsewhere on that node: see `layersize top --node NODE`."
            }
        }
    }
}
