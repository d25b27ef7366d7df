//! Asks many kubelets at once, but never so many that the API server suffers.

use futures_util::{Stream, StreamExt, stream};
use jiff::Timestamp;
use model::record::time_between;
use units::Span;

use crate::cluster::Summary;

const NODES_AT_ONCE: usize = 32;
/// A kubelet reads its disks every 10 s, so a figure of this age means that it has stopped.
const STALE_AFTER: Span = Span::seconds(600);

pub fn is_stale(age: &Span) -> bool {
    *age > STALE_AFTER
}

pub fn age_of(summary: &Summary, now: Timestamp) -> Option<Span> {
    let containers = summary.pods().iter().flat_map(|pod| pod.containers());
    let of_layers = containers.filter_map(|container| container.rootfs?.time).max();
    let newest = of_layers.or(summary.node.fs.and_then(|disk| disk.time))?;
    Some(time_between(newest, now))
}

pub const NEEDS_NODES_PROXY: &str = "reading a kubelet takes the right to `get` `nodes/proxy`, which \
     the roles view, edit and admin lack. docs/production.md has the smallest role that grants it";

/// Does `work` for each of `nodes`, and gives the outcomes in the order in which they come.
pub fn for_each_node<Node, Work: Future>(
    nodes: impl IntoIterator<Item = Node>,
    work: impl FnMut(Node) -> Work,
) -> impl Stream<Item = Work::Output> {
    stream::iter(nodes).map(work).buffer_unordered(NODES_AT_ONCE)
}
