//! Says what to do about an eviction, with commands that work as they are printed.

use super::cause::Cause;
use super::finder::{Eviction, LimitOrigin};

impl Eviction {
    /// `context` is the kubeconfig's context, if the user named one.
    pub(super) fn advise(&self, context: Option<&str>) -> String {
        let command = |verb: &str, scope: Option<(&str, &str)>, rest: &str| {
            let flags = scope.into_iter().chain(context.map(|name| ("--context", name)));
            let flags = flags.filter(|(_, value)| !value.is_empty());
            let quoted =
                |(flag, value)| format!(" {flag} {}", shlex::try_quote(value).unwrap_or_default());
            format!("`layersize {verb}{}{rest}`", flags.map(quoted).collect::<String>())
        };
        let top = command("top -A", self.node.as_deref().map(|node| ("--node", node)), "");
        let observe =
            command("observe", Some(("-n", &self.namespace)), " --for 25h --out seen.json");
        let remedy = match self.limit_from {
            Some(LimitOrigin::LimitRange) => {
                "A LimitRange of its namespace gave that limit, so raise its default or give the pod a limit of its own"
            }
            _ => "Raise or remove it",
        };
        match self.cause {
            Cause::NodePressure => format!(
                "The node's disk ran short. {top} shows whether pods or images fill it. If pods do, \
                 {observe} finds the requests that they need."
            ),
            Cause::Inodes => format!(
                "The node ran out of inodes, which no request reserves. {top} shows who has the \
                 files. Make fewer, or format the disk with more inodes."
            ),
            Cause::ContainerLimit => format!(
                "A container's layer and logs passed its limit. {remedy}; {observe} finds what it needs."
            ),
            Cause::PodLimit => format!(
                "The pod, with its emptyDirs, passed the sum of its containers' limits, and one limit \
                 caps them all. {remedy}; {observe} finds what the pod needs."
            ),
            Cause::SizeLimit => format!(
                "An emptyDir passed its sizeLimit, and no request helps with that. Raise the \
                 sizeLimit; {observe} finds what it needs."
            ),
            Cause::Rejected => format!(
                "The node was under disk pressure already, and refused the pod before it ran. The \
                 cause is elsewhere on that node: see {top}."
            ),
        }
    }
}
