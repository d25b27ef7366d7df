//! The sentences on what fills a node, which fix applies, and who is suspected.

use collect::observe::top::{Cause, LargePart, NodeTop, Shortage, SuspectKind};
use units::Bytes;

const SUSPECTS_NAMED: usize = 5;

/// `context` is the one that the user named.
pub fn of(node: &NodeTop, context: Option<&str>) -> Vec<String> {
    let Some(cause) = &node.cause else { return Vec::new() };
    let amount = |amount: u64| match node.ranked_by {
        Shortage::Bytes => Bytes(amount).to_string(),
        Shortage::Inodes => format!("{amount} inodes"),
    };
    let Cause { used, pods, images, other, .. } = *cause;
    let [used, pods, images, other] = [used, pods, images, other].map(amount);
    let mut lines = vec![match cause.part {
        LargePart::Pods => {
            let largest = cause.largest_pod.as_ref().map(|pod| {
                format!(", and {}/{} the most with {}", pod.namespace, pod.name, amount(pod.used))
            });
            let fix = match node.ranked_by {
                Shortage::Bytes => "Requests that cover their use are the fix.",
                Shortage::Inodes => "No request reserves inodes, so they must make fewer files.",
            };
            return vec![format!(
                "Pods hold {pods} of the {used} in use{}. {fix}",
                largest.unwrap_or_default()
            )];
        }
        LargePart::Images => format!(
            "Images and ended containers hold {images} of the {used} in use, and pods {pods}. No request \
             covers them: the fix is fewer of them, or a larger disk."
        ),
        LargePart::Other => format!(
            "The kubelet cannot see whose {other} of the {used} in use is; pods hold {pods}. No request or \
             eviction helps with that."
        ),
        LargePart::Unknown => format!(
            "Of the {used} in use, pods hold {pods} and images {images}. The kubelet cannot tell how much of \
             the other {other} is the images' compressed copies."
        ),
    }];
    lines.extend(suspects(node, cause.part));
    let context = context
        .and_then(|name| shlex::try_quote(name).ok())
        .map(|name| format!(" --context {name}"));
    lines.push(format!(
        "To see whose it is: layersize du {}{}",
        node.name,
        context.unwrap_or_default()
    ));
    lines
}

/// Names only those that could be in the large part.
fn suspects(node: &NodeTop, part: LargePart) -> Vec<String> {
    let (may_be_images, may_be_other) = (part != LargePart::Other, part != LargePart::Images);
    let pods = node.suspects.iter().filter(|suspect| match suspect.kind {
        SuspectKind::EndedContainers => may_be_images,
        SuspectKind::Unread => true,
        SuspectKind::HostPath | SuspectKind::LocalClaim => may_be_other,
    });
    let pods =
        pods.map(|suspect| format!("{}/{} {}", suspect.namespace, suspect.name, suspect.reason));
    let unused = node.unused_images.iter().filter(|_| may_be_images);
    let unused =
        unused.map(|image| format!("{} ({} compressed)", image.name, image.compressed_bytes));
    let lists =
        [("Suspects", pods.collect::<Vec<_>>()), ("Images that no pod uses", unused.collect())];
    let line = |(title, mut all): (&str, Vec<String>)| {
        if all.len() > SUSPECTS_NAMED {
            let rest = all.split_off(SUSPECTS_NAMED);
            all.push(format!("and {} more, which --format json lists", rest.len()));
        }
        (!all.is_empty()).then(|| format!("{title}: {}.", all.join("; ")))
    };
    lists.into_iter().filter_map(line).collect()
}
