//! Reads the kubelet's message about an eviction. Nothing but its words tells the cause.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Serialize;
use units::{Bytes, Quantity};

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
    pub use_of_containers: Vec<(String, Bytes)>,
}

const CAUSES: [(Cause, &str); 6] = [
    (
        Cause::ContainerLimit,
        r#"Container (?<part>\S+) exceeded its local ephemeral storage limit "(?<limit>[\w.]+)""#,
    ),
    (
        Cause::PodLimit,
        r"(Pod )?ephemeral local storage usage exceeds the total limit of containers (?<limit>\w+)",
    ),
    (
        Cause::SizeLimit,
        r#"Usage of EmptyDir volume "(?<part>[\w.-]+)" exceeds the limit "(?<limit>[\w.]+)""#,
    ),
    (Cause::NodePressure, r"(The node was )?low on resource: ephemeral-storage"),
    (Cause::Inodes, r"(The node was )?low on resource: inodes"),
    (Cause::Rejected, r"(The )?node had condition: \[[^\]]*DiskPressure[^\]]*\]?"),
];

/// What a message says that one container used and requested. The second wording of the request is
/// that of older kubelets.
const USE_OF_A_CONTAINER: &str = r"Container (?<name>\S+) was using (?<used>\w+), (request is|which exceeds its request of) (?<request>\w+)";

impl Explanation {
    /// Parses the kubelet's message about an eviction. Returns `None` for one that was not for
    /// storage, such as one for memory.
    pub fn of(message: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[(Cause, Regex); 6]> =
            LazyLock::new(|| CAUSES.map(|(cause, pattern)| (cause, pattern_of(pattern))));
        static USE: LazyLock<Regex> = LazyLock::new(|| pattern_of(USE_OF_A_CONTAINER));
        let (cause, found) = PATTERNS
            .iter()
            .find_map(|(cause, pattern)| Some((*cause, pattern.captures(message)?)))?;
        let size = |text: regex_lite::Match| text.as_str().parse().ok().map(|Quantity(size)| size);
        let sizes_of = |group| {
            USE.captures_iter(message)
                .filter_map(move |one| Some((one["name"].to_owned(), size(one.name(group)?)?)))
        };
        let total_of = |group| {
            sizes_of(group)
                .map(|(_, size)| size)
                .reduce(|sum, next| Bytes::saturating_total([sum, next]))
        };
        Some(Self {
            cause,
            part: found.name("part").map(|name| name.as_str().to_owned()),
            limit: found.name("limit").and_then(size),
            used: total_of("used"),
            request: total_of("request"),
            use_of_containers: sizes_of("used").collect(),
        })
    }
}

/// Finds each of the kubelet's messages in `text`, even one that is wrapped over several lines or
/// quoted in a log. Gives its offset, and its words with single spaces.
pub fn messages_in(text: &str) -> impl Iterator<Item = (usize, String)> {
    static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
        let causes = CAUSES.map(|(_, pattern)| pattern).join("|");
        let threshold = r"Threshold quantity: \S+ available: \w+";
        let use_of_one = format!(r"{USE_OF_A_CONTAINER}(, has larger consumption of [\w-]+)?");
        let whole = format!(r"(?:{causes})(?:\.? (?:{threshold}|{use_of_one}))*");
        let unnamed = pattern_of(r"\?<\w+>").replace_all(&whole, "?:").into_owned();
        pattern_of(&unnamed.replace(' ', r"\s+").replace('"', r#"\\*""#))
    });
    MESSAGE.find_iter(text).map(|found| {
        let words: Vec<_> = found.as_str().split_whitespace().collect();
        (found.start(), words.join(" ").replace('\\', ""))
    })
}

/// Says whether a message about an eviction is for something other than storage, such as memory.
pub fn names_another_resource(message: &str) -> bool {
    message.contains("low on resource") || message.contains("had condition")
}

fn pattern_of(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
