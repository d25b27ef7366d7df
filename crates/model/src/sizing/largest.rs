//! Picks, for each container, the result that gives it the largest storage request.

use indexmap::IndexMap;
use units::{Bytes, Overflow};

use super::Need;
use crate::diagnostic::Diagnostic;

/// The storage that one container needs according to each of the results that have it, of which
/// there is at least one.
#[derive(Debug)]
pub struct Largest {
    needs: Vec<Need>,
    index_of_largest: usize,
}

impl Largest {
    /// Picks the largest of `needs`, which are one container's storage requirements according to
    /// different results. Returns `None` if there are none.
    pub fn of(needs: Vec<Need>) -> Option<Self> {
        // A service that failed ranks highest, because it may have been the largest.
        let rank = |need: &Need| (need.request.is_none(), need.request, need.worst_case);
        // The search runs backwards, so that the first of several results with equal sizes wins.
        let index_of_largest = (0..needs.len()).rev().max_by_key(|index| rank(&needs[*index]))?;
        Some(Self { needs, index_of_largest })
    }

    /// Groups `needs`, each a container's storage requirement from one result, by the service's
    /// name, in the order of first appearance.
    pub fn by_service(needs: &[Need]) -> Vec<Self> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for need in needs {
            groups.entry(&need.service).or_default().push(need.clone());
        }
        groups.into_values().filter_map(Self::of).collect()
    }

    /// Returns the requirement from the result that sets the container's request. That is the
    /// largest, or one in which the service failed.
    pub fn set_by(&self) -> &Need {
        &self.needs[self.index_of_largest]
    }

    pub fn all(&self) -> &[Need] {
        &self.needs
    }

    /// Returns the largest request, or `None` if the service failed in any result.
    pub fn request(&self) -> Option<Bytes> {
        self.set_by().request
    }

    pub fn worst_case(&self) -> Option<Bytes> {
        if self.request().is_some() {
            self.needs.iter().filter_map(|need| need.worst_case).max()
        } else {
            None
        }
    }

    pub fn doubts(&self) -> impl Iterator<Item = &Diagnostic> {
        self.needs.iter().flat_map(|need| &need.doubts)
    }

    /// Returns the largest limit that any result's policy puts on `request`.
    pub fn limit_for(&self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        let mut largest = None;
        for need in &self.needs {
            largest = largest.max(need.policy.limit_for(request)?);
        }
        Ok(largest)
    }
}
