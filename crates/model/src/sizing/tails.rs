//! Decides which tails, the pieces of rare work on top of the ordinary peak, are part of the worst
//! case.

use crate::record::{ServiceRecord, TailRecord};

impl ServiceRecord {
    /// Says whether `tail`, a piece of rare extra work, is left out of the request but ran before
    /// one that counts. It may then have written files that the counted one would have, and so made
    /// that one look smaller.
    pub fn hides_a_counted_tail(&self, tail: &TailRecord) -> bool {
        let ran = self.steps.iter().filter_map(|step| step.tail.as_ref());
        let mut from_it_on = ran.skip_while(|name| **name != tail.name);
        // A restarted container has a fresh layer, so files that were written earlier cannot make its
        // rise look smaller.
        let can_be_hidden = |other: &&TailRecord| other.counted && other.restarts.is_none();
        let is_hidden = |name: &String| {
            self.tails.iter().filter(can_be_hidden).any(|other| other.name == *name)
        };
        !tail.counted && from_it_on.any(is_hidden)
    }

    /// Says whether `tail`, a piece of rare extra work, is added to the ordinary peak to give the
    /// worst case.
    pub fn adds(&self, tail: &TailRecord) -> bool {
        tail.counted || self.hides_a_counted_tail(tail)
    }
}
