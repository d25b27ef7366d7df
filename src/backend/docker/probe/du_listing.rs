//! Makes a composition of what `du -a` lists. It prints a directory after its contents, with their
//! sizes included.

use std::collections::HashMap;
use std::path::Path;

use crate::agent::Composition;
use crate::agent::{Plan, Ranking, Subtotal};
use crate::units::Bytes;

#[derive(Default)]
pub struct Listing {
    /// Directories whose own line is still to come.
    open: HashMap<String, Subtotal>,
    ranking: Ranking,
    layer: Subtotal,
    all: Subtotal,
}

impl Listing {
    /// `line` has du.sh's marks in front.
    pub fn add(&mut self, plan: &Plan, line: &str) -> Option<()> {
        let (marks, entry) = line.split_once(' ')?;
        let (Bytes(size), path) = sized_path(entry)?;
        let empty_dirs = plan
            .empty_dirs
            .iter()
            .filter(|root| root.is_charged)
            .map(|root| (&root.source, root.path.as_str()));
        let under = |(source, shown)| Some((shown, Path::new(path).strip_prefix(source).ok()?));
        let (shown, below) = [(&plan.layer, "")].into_iter().chain(empty_dirs).find_map(under)?;
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
        let in_image = marks.ends_with('i') && shown.is_empty();
        if marks.starts_with('f') {
            self.open.entry(parent).or_default().add_inode(size, true, in_image);
            return Some(());
        }
        let mut done = self.open.remove(path).unwrap_or_default();
        done.add_inode(size.saturating_sub(done.bytes), false, in_image);
        let (seen_at, depth) = (format!("{shown}/{}", below.display()), below.components().count());
        self.ranking.offer(seen_at.trim_end_matches('/').as_bytes(), depth, &done);
        match depth {
            0 => self.all.add_child(done),
            _ => self.open.entry(parent).or_default().add_child(done),
        }
        if depth == 0 && shown.is_empty() {
            self.layer = done;
        }
        Some(())
    }

    /// `sees_image`: the helper was made from the measured image, and so could tell a copy-up.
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
