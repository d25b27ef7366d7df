//! The sizing rule:
//!
//! ```text
//! worst case = peak of the ordinary steps + the sum of the tails
//! request    = max(margin x worst case, minimum), rounded up to round_to, and at least one round_to
//! ```
//!
//! The ordinary steps are what a service does every time. A tail is rare work on top of that, such
//! as a crash dump.

use std::path::Path;

use units::{Bytes, Overflow};

use super::pods;
use crate::record::{Figure, Policy, Record, ServiceRecord, TailKind, TailRecord};

impl Policy {
    /// Gives `max(margin x worst_case, minimum)`, rounded up, and at least one rounding step.
    pub fn request(self, worst_case: Bytes, minimum: Option<Bytes>) -> Result<Bytes, Overflow> {
        let floor = minimum.unwrap_or_default().max(self.round_to);
        self.margin.apply(worst_case)?.max(floor).round_up_to(self.round_to)
    }

    /// Gives the limit that goes with `request`, in whole Mi, if this policy writes limits.
    pub fn limit_for(self, request: Bytes) -> Result<Option<Bytes>, Overflow> {
        self.limit.map(|factor| factor.apply(request)?.round_up_to(Bytes::MIB)).transpose()
    }
}

/// How one service's request is worked out, term by term.
#[derive(Debug)]
pub struct Sizing<'a> {
    pub peak: Bytes,
    pub terms: Vec<Term<'a>>,
    pub worst_case: Bytes,
    pub with_margin: Bytes,
    pub request: Bytes,
}

/// What one tail contributes to a request. A tail is rare work on top of the ordinary peak, such as
/// a crash dump.
#[derive(Debug)]
pub struct Term<'a> {
    pub tail: &'a TailRecord,
    /// Whether this rare work is part of the worst case: the workload marks it as counted, or it
    /// ran before other work that is.
    pub is_added: bool,
    /// The size that this rare work adds, or would add if it were counted. It is `None` for
    /// optional work whose files the image lacks.
    pub bytes: Option<Bytes>,
    /// The bytes of the directory tree that this rare work rewrites, as far as another term of the
    /// request counts them already.
    pub overlap: Bytes,
    pub request_if_counted: Option<Bytes>,
}

impl<'a> Sizing<'a> {
    /// Works out the service's request from its size on disk or, where that could not be read, from
    /// Docker's SizeRw. Returns `None` if the service failed.
    pub fn of(service: &'a ServiceRecord, policy: Policy) -> Result<Option<Self>, Overflow> {
        Self::in_figure(service, policy, service.evidence.basis)
    }

    /// Sizes the service from `figure`, which is the size on disk or Docker's SizeRw. Returns
    /// `None` if the service failed, or if its peak or any of its rare extra work was not measured
    /// that way.
    pub fn in_figure(
        service: &'a ServiceRecord,
        policy: Policy,
        figure: Figure,
    ) -> Result<Option<Self>, Overflow> {
        let is_sized = |tail: &TailRecord| tail.absent || tail.bytes.get(figure).is_some();
        let Some(usage) = service.evidence.usage(figure) else { return Ok(None) };
        if service.evidence.failure().is_some() || !service.evidence.tails.iter().all(is_sized) {
            return Ok(None);
        }
        let mut terms = Vec::new();
        for (index, tail) in service.evidence.tails.iter().enumerate() {
            // Two tails (pieces of rare work) may rewrite overlapping directory trees, whose shared
            // bytes must count once. A counted tail leaves them to the tails before it, and an
            // uncounted one to every counted tail.
            let rivals = if tail.counted {
                &service.evidence.tails[..index]
            } else {
                &service.evidence.tails
            };
            let overlap = overlap(tail, rivals, figure)?;
            let bytes = tail.bytes.get(figure).map(|bytes| bytes.above(overlap));
            terms.push(Term {
                tail,
                is_added: service.evidence.adds(tail),
                bytes,
                overlap,
                request_if_counted: None,
            });
        }
        let counted = terms.iter().filter(|term| term.is_added).filter_map(|term| term.bytes);
        let worst_case = Bytes::total(counted)?.plus(usage.peak)?;
        let request = |worst_case| policy.request(worst_case, service.policy.minimum);
        for term in terms.iter_mut().filter(|term| !term.is_added) {
            if let Some(bytes) = term.bytes {
                term.request_if_counted = Some(request(worst_case.plus(bytes)?)?);
            }
        }
        let with_margin = policy.margin.apply(worst_case)?;
        let request = request(worst_case)?;
        Ok(Some(Self { peak: usage.peak, terms, worst_case, with_margin, request }))
    }
}

/// Returns how much of the directory tree that `tail` rewrites is also rewritten by those of
/// `rivals` that count towards the request.
fn overlap(tail: &TailRecord, rivals: &[TailRecord], figure: Figure) -> Result<Bytes, Overflow> {
    fn tree(tail: &TailRecord, figure: Figure) -> Option<(&Path, Bytes)> {
        if tail.kind != TailKind::CopyUp {
            return None;
        }
        let path = tail.path.as_deref()?;
        Some((Path::new(path), *tail.bytes.get(figure)?))
    }
    let Some((path, bytes)) = tree(tail, figure) else { return Ok(Bytes::ZERO) };
    let mut trees: Vec<_> = rivals
        .iter()
        .filter(|rival| rival.counted)
        .filter_map(|rival| tree(rival, figure))
        .collect();
    if trees.iter().any(|(other, _)| path.starts_with(other)) {
        return Ok(bytes);
    }
    trees.retain(|(other, _)| other.starts_with(path));
    // Sorting puts each tree right before the trees inside it, which are then dropped.
    trees.sort();
    trees.dedup_by(|inner, outer| inner.0.starts_with(outer.0));
    Bytes::total(trees.iter().map(|(_, bytes)| *bytes))
}

/// Works out every service's worst case, request and limit.
pub fn fill_requests(record: &mut Record) -> Result<(), Overflow> {
    for service in &mut record.services {
        service.request.bytes = None;
    }
    reconcile_requests(record)
}

/// Works out the requests as [`fill_requests`] does, but keeps a stored request if it is the
/// larger. A stored result may come from a release with another rule, and either rule may be the
/// one at fault.
pub fn reconcile_requests(record: &mut Record) -> Result<(), Overflow> {
    let stored: Vec<_> = record.services.iter().map(|service| service.request.bytes).collect();
    for service in &mut record.services {
        let sizing = Sizing::of(service, record.policy)?;
        let worst_case = sizing.as_ref().map(|sizing| sizing.worst_case);
        service.request.bytes = sizing.map(|sizing| sizing.request);
        service.request.worst_case = worst_case;
    }
    pods::cover_worst_cases(record)?;
    for (service, stored) in record.services.iter_mut().zip(stored) {
        let request = service.request.bytes;
        service.request.stored = if request.is_some() && stored != request { stored } else { None };
        service.request.bytes = request.max(service.request.stored);
        service.request.limit = match service.request.bytes {
            Some(request) => record.policy.limit_for(request)?,
            None => None,
        };
    }
    pods::add_up_requests(record);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::samples::{POLICY, declared, service, size, tree};
    use super::*;
    use units::{Margin, Quantity};

    fn request_of(service: &ServiceRecord) -> String {
        Quantity(Sizing::of(service, POLICY).unwrap().unwrap().request).to_string()
    }

    #[test]
    fn the_reported_agent_tails_give_14gi_and_with_caches_20gi() {
        let mut agent = service("agent", "5MB", vec![tree("/lib", "7GB"), declared("100MB")]);
        assert_eq!(request_of(&agent), "14Gi");
        agent.evidence.tails.push(declared("3.5GB"));
        assert_eq!(request_of(&agent), "20Gi");
    }

    #[test]
    fn a_small_tail_gives_one_step_or_the_minimum() {
        let mut comparator = service("comparator", "500MB", vec![]);
        assert_eq!(request_of(&comparator), "1Gi");
        comparator.policy.minimum = Some(size("8Gi"));
        assert_eq!(request_of(&comparator), "8Gi");
        assert_eq!(request_of(&service("idle", "0", vec![])), "1Gi");
    }

    #[test]
    fn overlapping_trees_count_once_in_any_order() {
        let mut trees = vec![
            tree("/opt", "10GB"),
            tree("/opt/a", "4GB"),
            tree("/opt/a", "4GB"),
            tree("/opt/a/deep", "1GB"),
            tree("/opt/a-b", "2GB"),
            tree("/optional", "3GB"),
        ];
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            random.shuffle(&mut trees);
            let service = service("s", "0", trees.clone());
            assert_eq!(Sizing::of(&service, POLICY).unwrap().unwrap().worst_case, size("13GB"));
        }
    }

    #[test]
    fn an_uncounted_tail_shows_the_request_that_it_would_make() {
        let shown = TailRecord { counted: false, ..tree("/opt", "5Gi") };
        let service = service("s", "0", vec![shown, tree("/opt/a", "1Gi")]);
        let sizing = Sizing::of(&service, POLICY).unwrap().unwrap();
        assert_eq!(sizing.request, size("2Gi"));
        assert_eq!(sizing.terms[0].request_if_counted, Some(size("10Gi")));
    }

    #[test]
    fn a_sum_that_overflows_is_an_error() {
        let service = service("s", "8Ei", vec![declared("8Ei")]);
        assert_eq!(Sizing::of(&service, POLICY).unwrap_err(), Overflow);
    }

    #[test]
    fn a_request_covers_the_margin_and_never_falls_as_a_tail_grows() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let hundredths = random.u32(100..1000);
            let margin = Margin::try_from(f64::from(hundredths) / 100.0).unwrap();
            let policy = Policy { margin, round_to: Bytes(random.u64(1..1 << 32)), ..POLICY };
            let minimum = random.bool().then(|| Bytes(random.u64(..1 << 36)));
            let tail = random.u64(..1 << 50) >> random.u32(..50);
            let request = |tail| policy.request(Bytes(tail), minimum).unwrap().0;
            assert!(request(tail) * 100 >= tail * u64::from(hundredths));
            assert!(request(tail + random.u64(..1 << 33)) >= request(tail));
            assert!(request(tail).is_multiple_of(policy.round_to.0));
        }
    }
}
