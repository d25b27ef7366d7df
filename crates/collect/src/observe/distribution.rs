//! Percentiles of any number of sizes, in bounded memory.

use std::collections::BTreeMap;

use units::Bytes;

/// Sizes that agree in this many leading bits share a bucket, and so differ by less than 1%.
const SIGNIFICANT_BITS: u32 = 8;

#[derive(Debug, Default)]
pub struct Distribution {
    /// The buckets, each under the lowest size that it can hold.
    buckets: BTreeMap<u64, Bucket>,
}

#[derive(Debug, Default)]
struct Bucket {
    count: u64,
    largest: Bytes,
}

impl Distribution {
    pub fn add(&mut self, size: Bytes) {
        let dropped_bits = (u64::BITS - size.0.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
        let bucket = self.buckets.entry(size.0 >> dropped_bits << dropped_bits).or_default();
        bucket.count += 1;
        bucket.largest = bucket.largest.max(size);
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().map(|bucket| bucket.count).sum()
    }

    /// Returns the given percentile: one of the added sizes, which at least `percent` of them do
    /// not exceed. It is less than 1% above the exact percentile.
    pub fn percentile(&self, percent: u64) -> Option<Bytes> {
        self.at_rank((self.count() * percent).div_ceil(100))
    }

    /// Returns the size that is at `rank` from the smallest, which is at 1.
    pub fn at_rank(&self, rank: u64) -> Option<Bytes> {
        let mut so_far = 0;
        let reaches_the_rank = |bucket: &&Bucket| {
            so_far += bucket.count;
            so_far >= rank
        };
        self.buckets.values().find(reaches_the_rank).map(|bucket| bucket.largest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_never_low_and_memory_stays_small() {
        let mut distribution = Distribution::default();
        assert_eq!(distribution.percentile(50), None);
        (1..=100_000).for_each(|count| distribution.add(Bytes(count * 1000)));
        for percent in [50, 99] {
            let exact = percent * 1_000_000;
            let found = distribution.percentile(percent).unwrap().0;
            assert!((exact..exact + exact / 100).contains(&found), "{percent}: {found}");
        }
        assert_eq!(distribution.percentile(100), Some(Bytes(100_000_000)));
        assert!(distribution.buckets.len() < 2000);
    }
}
