//! Builds the breakdown of a reading from what `du -a` lists. du prints a directory after its
//! contents, with their sizes included.

use std::collections::HashMap;
use std::path::Path;

use agent::Composition;
use agent::{Ranking, ReadingPlan, Subtotal};
use units::Bytes;

#[derive(Default)]
pub struct Listing {
    /// The sums so far of the directories whose own line is still to come, by their paths.
    open: HashMap<String, Subtotal>,
    ranking: Ranking,
    layer: Subtotal,
    /// The sums of the layer and of the emptyDirs that count towards this container.
    all: Subtotal,
}

impl Listing {
    /// Adds one line of du's listing. du.sh puts two letters in front of it: `d` or `f` for a
    /// directory or a file, and `i` or `n` for a path that is in the image or is new. Returns
    /// `None` if the line is malformed, or is about a directory that does not count.
    pub fn add(&mut self, plan: &ReadingPlan, line: &str) -> Option<()> {
        let (marks, entry) = line.split_once(' ')?;
        let (Bytes(size), path) = sized_path(entry)?;
        let empty_dirs = plan
            .empty_dirs
            .iter()
            .filter(|root| root.is_charged)
            .map(|root| (&root.source, root.path.as_str()));
        let mut roots = [(&plan.layer, "")].into_iter().chain(empty_dirs);
        let (root_in_container, below) = roots.find_map(|(source, root_in_container)| {
            let below = Path::new(path).strip_prefix(source).ok()?;
            Some((root_in_container, below))
        })?;
        let is_in_layer = root_in_container.is_empty();
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
        let in_image = marks.ends_with('i') && is_in_layer;
        if marks.starts_with('f') {
            self.open.entry(parent).or_default().add_inode(size, true, in_image);
            return Some(());
        }
        let mut done = self.open.remove(path).unwrap_or_default();
        done.add_inode(size.saturating_sub(done.bytes), false, in_image);
        let path_in_container = format!("{root_in_container}/{}", below.display());
        let depth = below.components().count();
        self.ranking.offer(path_in_container.trim_end_matches('/').as_bytes(), depth, &done);
        if depth == 0 {
            self.all.add_child(done);
        } else {
            self.open.entry(parent).or_default().add_child(done);
        }
        if depth == 0 && is_in_layer {
            self.layer = done;
        }
        Some(())
    }

    /// Returns the breakdown by directory. `sees_image` says whether the container that ran `du`
    /// was made from the measured image, and so could tell a copy of the image's file from a new
    /// one.
    pub fn finish(self, sees_image: bool) -> Composition {
        self.ranking.into_composition(self.layer, self.all, sees_image)
    }
}

pub fn kibibytes(number: &str) -> Option<Bytes> {
    Bytes::KIB.times(number.parse().ok()?).ok()
}

pub fn sized_path(line: &str) -> Option<(Bytes, &str)> {
    let (size, path) = line.split_once('\t')?;
    Some((kibibytes(size)?, path))
}
