//! Asks many kubelets at once, but never so many that the API server suffers.

use futures_util::{Stream, StreamExt, stream};

const NODES_AT_ONCE: usize = 32;

pub const NEEDS_NODES_PROXY: &str = "reading a kubelet takes the right to `get` `nodes/proxy`, which \
     the roles view, edit and admin lack. docs/production.md has the smallest role that grants it";

/// Does `work` for each of `nodes`, and gives the outcomes in the order in which they come.
pub fn for_each_node<Node, Work: Future>(
    nodes: impl IntoIterator<Item = Node>,
    work: impl FnMut(Node) -> Work,
) -> impl Stream<Item = Work::Output> {
    stream::iter(nodes).map(work).buffer_unordered(NODES_AT_ONCE)
}
