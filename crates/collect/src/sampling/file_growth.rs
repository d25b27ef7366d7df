//! Finds the rate at which a set of files grows, where their total in blocks may not show it.
//!
//! Each file that keeps growing is taken out of the total, and judged by its length. So its growth
//! is seen before it fills a block, and while the other files shrink: they cannot do so for ever.
//! The rest is fitted by blocks and by lengths, and the faster of the two is added.
//!
//! `du`, SizeRw and a layer under gVisor give only totals. So they miss growth of under a block,
//! and growth that another file's shrinking hides.

use std::collections::HashSet;

use agent::{FileSize, FileSizes};
use model::record::Point;
use units::{Bytes, Rate, Span};

use super::fit::steady_rate;

/// The fewest times that a file must have grown to count as one that keeps growing.
const FEWEST_GROWTHS: usize = 3;

/// One reading of a set of files, such as an emptyDir's.
pub struct FilesAt<'a> {
    pub at: Span,
    pub allocated: Bytes,
    pub sizes: &'a FileSizes,
}

/// The size of some files at one time, both as the blocks that they occupy and as the data that
/// they hold.
#[derive(Clone, Copy, Default)]
struct Size {
    allocated: u64,
    data: u64,
}

/// Returns the rate at which the files grow. It is zero if they stay bounded, and `None` if they
/// grow unevenly.
pub fn rate_of_files(readings: &[FilesAt]) -> Option<Rate> {
    let totals: Vec<_> = readings.iter().map(FilesAt::total).collect();
    let mut growing = vec![Size::default(); readings.len()];
    let inodes: HashSet<_> = readings.last()?.sizes.latest.iter().map(|file| file.inode).collect();
    for sizes in inodes.into_iter().filter_map(|inode| sizes_if_it_keeps_growing(readings, inode)) {
        for (sum, size) in growing.iter_mut().zip(sizes) {
            *sum = sum.plus(size);
        }
    }
    let others: Vec<_> = totals.iter().zip(&growing).map(|(all, part)| all.less(*part)).collect();

    let rate = |sizes: &[Size], count: fn(&Size) -> u64| {
        let points =
            readings.iter().zip(sizes).map(|(one, size)| Point(one.at, Bytes(count(size))));
        steady_rate(&points.collect::<Vec<_>>())
    };
    let of_growing = rate(&growing, |size| size.data);
    // Many new small files grow faster in blocks, and many slow logs show only in their data.
    let of_others_data = rate(&others, |size| size.data).filter(|rate| *rate > Rate::ZERO);
    let of_others = rate(&others, |size| size.allocated).max(of_others_data);
    match (of_growing, of_others) {
        (Some(growing), Some(others)) => Some(growing.plus(others)),
        // One of the two parts grows unevenly, but it may be too small to keep the total from
        // growing steadily.
        _ => rate(&totals, |size| size.allocated).filter(|rate| *rate > Rate::ZERO),
    }
}

/// Returns a file's size at each reading, if it never shrank and grew over at least half of the
/// time. A file that is rotated, or is one of a cache's, stops growing sooner.
fn sizes_if_it_keeps_growing(readings: &[FilesAt], inode: u64) -> Option<Vec<Size>> {
    let first_listed = readings.iter().position(|reading| reading.file(inode).is_some())?;
    let mut file = readings[first_listed].file(inode)?;
    // Before the file first appears among those that changed last, its size is unknown. It is taken
    // to have been smaller by what the total gained at that moment.
    let total_before = readings[first_listed.saturating_sub(1)].total();
    let gain = readings[first_listed].total().less(total_before);
    let mut sizes = vec![Size::of(file).less(gain); first_listed];
    let mut grew_at = Vec::new();
    for reading in &readings[first_listed..] {
        let newer = reading.file(inode).unwrap_or(file);
        if newer.length < file.length {
            return None;
        }
        if newer.data() > file.data() {
            grew_at.push(reading.at);
        }
        file = newer;
        sizes.push(Size::of(file));
    }
    let time_growing = grew_at.last()?.since(*grew_at.first()?);
    let whole_time = readings.last()?.at.since(readings.first()?.at);
    let keeps_growing = grew_at.len() >= FEWEST_GROWTHS && time_growing.0 >= whole_time.0 / 2;
    if keeps_growing { Some(sizes) } else { None }
}

impl FilesAt<'_> {
    fn total(&self) -> Size {
        Size { allocated: self.allocated.0, data: self.sizes.data.0 }
    }

    fn file(&self, inode: u64) -> Option<FileSize> {
        self.sizes.latest.iter().find(|file| file.inode == inode).copied()
    }
}

impl Size {
    fn of(file: FileSize) -> Self {
        Self { allocated: file.allocated, data: file.data() }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            allocated: self.allocated.saturating_add(other.allocated),
            data: self.data.saturating_add(other.data),
        }
    }

    fn less(self, other: Self) -> Self {
        Self {
            allocated: self.allocated.saturating_sub(other.allocated),
            data: self.data.saturating_sub(other.data),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the rate in bytes a second, where `files` gives the inode and length of each file at
    /// each second of 30 s. Only the first eight files are listed as having changed last.
    fn rate(files: impl Fn(u64) -> Vec<(u64, u64)>) -> Option<u64> {
        let read = |at: u64| {
            let size = |(inode, length): (u64, u64)| FileSize {
                inode,
                length,
                allocated: length.next_multiple_of(4096),
            };
            let all: Vec<_> = files(at / 1000).into_iter().map(size).collect();
            let allocated = Bytes(all.iter().map(|file| file.allocated).sum());
            let data = Bytes(all.iter().map(|file| file.data()).sum());
            (Span(at), allocated, FileSizes { data, latest: all.into_iter().take(8).collect() })
        };
        let taken: Vec<_> = (0..30_000).step_by(100).map(read).collect();
        let readings: Vec<_> = taken
            .iter()
            .map(|(at, allocated, sizes)| FilesAt { at: *at, allocated: *allocated, sizes })
            .collect();
        Some(rate_of_files(&readings)?.over(Span::seconds(1)).unwrap().0)
    }

    #[track_caller]
    fn assert_near(found: Option<u64>, expected: u64) {
        assert!(found.is_some_and(|rate| rate.abs_diff(expected) <= expected / 15), "{found:?}");
    }

    #[test]
    fn growth_of_less_than_a_block_is_found_in_one_file_or_in_many() {
        assert_near(rate(|second| vec![(1, 1 + second * 70)]), 70);
        assert_near(rate(|second| vec![(1, 3000 + second * 70)]), 70);
        assert_near(rate(|second| (0..50).map(|log| (log, 1 + second * 70)).collect()), 3500);
    }

    #[test]
    fn new_small_files_grow_by_their_blocks() {
        assert_near(rate(|second| (0..second).rev().map(|file| (file, 10)).collect()), 4096);
    }

    #[test]
    fn a_file_that_shrinks_or_comes_and_goes_hides_no_growth() {
        for shrinking in [50_000, 100_000, 300_000] {
            let files = |second| vec![(1, second * 100_000), (2, (40 - second) * shrinking)];
            assert_near(rate(files), 100_000);
        }
        assert_near(rate(|second| vec![(1, second * 70), (2, second % 4 * 1_000_000)]), 70);
    }

    #[test]
    fn rotated_files_and_a_bounded_cache_do_not_grow() {
        let truncated = |second| vec![(1, second % 7 * 300)];
        let renamed = |second| vec![(second / 7 + 1, second % 7 * 9000), (second / 7, 63_000)];
        let cache = |second| (second..second + 5).rev().map(|file| (file, 50_000)).collect();
        assert_eq!([rate(truncated), rate(renamed), rate(cache)], [Some(0); 3]);
    }

    #[test]
    fn a_slow_log_has_no_rate_if_it_is_uneven_or_beside_a_burst() {
        assert_eq!(rate(|second| vec![(1, 1 + second + second / 24 * 2000)]), None);
        assert_eq!(
            rate(|second| vec![(1, 1 + second * 70), (2, u64::from(second > 12) * 9_000_000)]),
            None
        );
    }
}
