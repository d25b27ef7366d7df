//! Looks for files that were removed but are still open. No walk can see them, and the kubelet
//! does not charge them, but they fill the disk.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::api::Container;
use crate::units::Bytes;

/// Less than this is not worth a look, or a word.
const WORTH_A_LOOK: u64 = 32 << 20;
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// For each open file: its links, blocks, block size and inode; its filesystem's type; and its name.
/// FUSE's cache may give no blocks to a file that is being written. Only GNU's `stat` can skip it.
const LIST: &str = "fresh=--cached=never; stat $fresh / >/dev/null || fresh=; \
                    stat $fresh -Lc 'file %n %h %b %B %d:%i' /proc/[0-9]*/fd/*; \
                    stat -Lfc 'type %n %T' /proc/[0-9]*/fd/*; \
                    stat -c 'name %n %N' /proc/[0-9]*/fd/*";

#[derive(Clone, Default)]
pub struct OpenFiles {
    /// The step's. Without `SYS_PTRACE`, not even root can see another user's open files.
    pub user: watch::Sender<Option<String>>,
    /// The most, since a look last fell due, of the disk's free space and the container's size
    /// together. Only others' writes, and files that no walk sees, make that sum fall.
    most_accounted_for: Arc<AtomicU64>,
    /// It stays due if others then free as much space.
    look_is_due: Arc<Notify>,
    largest: watch::Sender<Option<Bytes>>,
}

impl OpenFiles {
    pub fn note_reading(&self, size: Bytes, free: Bytes) {
        let accounted_for = size.0.saturating_add(free.0);
        let most = self.most_accounted_for.fetch_max(accounted_for, Ordering::Relaxed);
        if most.saturating_sub(accounted_for) >= WORTH_A_LOOK {
            self.most_accounted_for.store(accounted_for, Ordering::Relaxed);
            self.look_is_due.notify_one();
        }
    }

    pub fn largest(&self) -> Option<Bytes> {
        *self.largest.borrow()
    }

    /// Looks whenever much space has gone that the readings do not explain.
    pub async fn watch(&self, container: &Container) {
        loop {
            self.look_is_due.notified().await;
            let user = self.user.borrow().clone();
            match container.ask(LIST, user).await {
                Ok(Some(listing)) => {
                    let found = Some(removed_in(&listing)).filter(|all| all.0 >= WORTH_A_LOOK / 2);
                    self.largest.send_modify(|largest| *largest = found.max(*largest));
                }
                Ok(None) => return,
                // The engine's fault may pass, so look again.
                Err(_) => self.look_is_due.notify_one(),
            }
            tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
        }
    }
}

fn removed_in(listing: &str) -> Bytes {
    let (mut removed, mut linked, mut on_fuse) = (HashMap::new(), HashMap::new(), Vec::new());
    for line in listing.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["file", path, links, blocks, unit, inode] => {
                let [blocks, unit] =
                    [blocks, unit].map(|number| number.parse::<u64>().unwrap_or(0));
                let list = if links == "0" { &mut removed } else { &mut linked };
                list.insert(path, (inode, blocks.saturating_mul(unit)));
            }
            ["type", path, "tmpfs" | "hugetlbfs"] => drop(removed.remove(path)),
            ["type", path, kind] if kind.starts_with("fuse") => on_fuse.push(path),
            // fuse-overlayfs keeps a link to such a file, so there only its name tells.
            ["name", path, .., last]
                if last.starts_with("(deleted)") && on_fuse.contains(&path) =>
            {
                removed.extend(linked.remove_entry(path));
            }
            _ => {}
        }
    }
    let by_inode: HashMap<_, _> = removed.into_values().collect();
    Bytes(by_inode.into_values().fold(0, u64::saturating_add))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_look_falls_due_for_unexplained_space_even_if_it_comes_back() {
        let is_due_after = |readings: &[(u64, u64)]| {
            let files = OpenFiles::default();
            for (size, free) in readings {
                files.note_reading(Bytes(size << 20), Bytes(free << 20));
            }
            files.look_is_due.notified().now_or_never().is_some()
        };
        assert!(!is_due_after(&[(0, 900), (600, 300), (600, 280)]));
        assert!(is_due_after(&[(0, 900), (0, 880), (0, 860)]));
        assert!(is_due_after(&[(0, 900), (0, 300), (0, 2000)]));
    }

    #[test]
    fn counts_each_removed_file_once_and_none_in_memory() {
        let listing = "file a 0 8 512 1:5\nfile b 0 8 512 1:5\nfile c 1 8 512 1:6\nfile d 0 8 512 2:7\n\
                       type a overlayfs\ntype d tmpfs";
        assert_eq!(removed_in(listing), Bytes(4096));
    }
}
