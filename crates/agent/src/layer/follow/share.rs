//! Keeps all the trees of this process together to a share of inotify's quotas. The engine, and root
//! in every container, draw on the same ones.

use std::fs;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub static QUEUES: Quota = Quota::new(|| of_the_user("max_user_instances") / 4);
pub static WATCHES: Quota = Quota::new(|| of_the_user("max_user_watches") / 2);

pub struct Quota {
    pub size: LazyLock<usize>,
    taken: AtomicUsize,
}

/// One unit of a quota, which is given back when this is dropped.
pub struct Share(&'static Quota);

fn of_the_user(setting: &str) -> usize {
    let text = fs::read_to_string(format!("/proc/sys/fs/inotify/{setting}")).unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

impl Quota {
    const fn new(size: fn() -> usize) -> Self {
        Self { size: LazyLock::new(size), taken: AtomicUsize::new(0) }
    }

    pub fn take(&'static self) -> Option<Share> {
        let is_free = self.taken.fetch_add(1, Ordering::Relaxed) < *self.size;
        Some(Share(self)).filter(|_| is_free)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_that_is_dropped_can_be_taken_again() {
        static ONE: Quota = Quota::new(|| 1);
        let first = ONE.take();
        assert!(first.is_some() && ONE.take().is_none());
        drop(first);
        assert!(ONE.take().is_some());
    }
}
