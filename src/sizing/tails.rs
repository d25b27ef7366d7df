//! Decides which tails are part of the worst case.

use crate::record::{ServiceRecord, TailRecord};

impl ServiceRecord {
    /// Whether `tail` is not counted, but ran before one that is, and so may have done its work.
    pub fn hides_a_counted_tail(&self, tail: &TailRecord) -> bool {
        let ran = self.steps.iter().filter_map(|step| step.tail.as_ref());
        let mut from_it_on = ran.skip_while(|name| **name != tail.name);
        let is_counted = |name: &String| self.tails.iter().any(|t| t.counted && t.name == *name);
        !tail.counted && from_it_on.any(is_counted)
    }

    /// Whether `tail` is part of the worst case.
    pub fn adds(&self, tail: &TailRecord) -> bool {
        tail.counted || self.hides_a_counted_tail(tail)
    }
}
