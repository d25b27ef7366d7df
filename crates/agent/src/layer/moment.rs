//! Times on the clock that stamps the layer's files, which may not be the clock of whoever asks.

use std::ffi::CStr;
use std::os::fd::BorrowedFd;
use std::time::SystemTime;

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

/// A point in time, as the seconds and nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(i128, i128);

/// The rule for which files count as recently written. A reading adds those up separately.
#[derive(Clone, Copy, PartialEq)]
pub enum Recent {
    BornSince(Moment),
    ChangedSince(Moment),
}

impl Moment {
    pub fn of_last_change(stat: &Stat) -> Self {
        Self(stat.st_ctime.into(), stat.st_ctime_nsec.into())
    }

    pub fn whole_seconds(self) -> i128 {
        self.0
    }

    pub fn less_a_second(self) -> Self {
        Self(self.0 - 1, self.1)
    }

    pub fn now() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self(since_1970.as_secs().into(), since_1970.subsec_nanos().into())
    }
}

impl Recent {
    pub fn includes(self, directory: BorrowedFd, name: &CStr, stat: &Stat) -> bool {
        let changed = Moment::of_last_change(stat);
        match self {
            Self::ChangedSince(start) => changed > start,
            // The birth time costs a second system call. No file is born after its last change, so
            // the cheap test comes first.
            Self::BornSince(start) => {
                changed > start && birth(directory, name, stat).is_some_and(|born| born > start)
            }
        }
    }
}

/// Returns when the file was created, or `None` if the filesystem cannot tell.
#[cfg(target_os = "linux")]
pub fn birth(directory: BorrowedFd, name: impl rustix::path::Arg, stat: &Stat) -> Option<Moment> {
    use rustix::fs::{AtFlags, StatxFlags, statx};
    let found =
        statx(directory, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME | StatxFlags::INO)
            .ok()?;
    // The name may have passed to a newer file since `stat` was taken.
    let is_known = found.stx_mask & StatxFlags::BTIME.bits() != 0 && found.stx_ino == stat.st_ino;
    is_known.then(|| Moment(found.stx_btime.tv_sec.into(), found.stx_btime.tv_nsec.into()))
}

/// Stands in on other systems so that the crate compiles. Layers are only ever walked on Linux.
#[cfg(not(target_os = "linux"))]
pub fn birth(_: BorrowedFd, _: impl rustix::path::Arg, _: &Stat) -> Option<Moment> {
    None
}
