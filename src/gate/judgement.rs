//! Holds each container's request, limit and emptyDirs to what was measured.

use super::entry::Entry;
use super::matching::ContainerId;
use super::placement::Placement;
use super::size_limits::UsedEmptyDir;
use super::verdict::{Comparison, SizeLimit, Verdict};
use crate::targets::Pod;
use crate::units::{Bytes, Overflow, Quantity};

#[derive(Debug, Default)]
pub struct Judgement {
    pub comparisons: Vec<Comparison>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, serde::Serialize)]
pub struct Finding {
    /// `None` for a warning.
    pub failure: Option<Verdict>,
    pub line: usize,
    pub message: String,
    /// It says only what the comparison of the requests shows.
    #[serde(skip)]
    pub is_about_the_request: bool,
}

impl Judgement {
    pub fn passes(&self) -> bool {
        self.comparisons.iter().all(|comparison| comparison.verdict.passes())
    }
}

impl Placement<'_> {
    pub fn judge(&self) -> Result<Judgement, Overflow> {
        self.judge_as(&self.pods)
    }

    /// `pods` are ours, with whatever sizes an edit would give them.
    pub(super) fn judge_as(&self, pods: &[Pod]) -> Result<Judgement, Overflow> {
        let (mut judgement, empty_dirs) = (Judgement::default(), self.empty_dirs()?);
        for entry in &self.entries {
            let (pod, index) = (&pods[entry.container.pod], entry.container.index);
            let mut comparison = compare(entry, pod)?;
            let of_container = [
                of_limit(entry, pod, comparison.recommended_limit_bytes),
                self.of_pod_limit(entry, pod),
                self.of_what_is_hidden(entry, pod),
                pod.rejection(index).map(|cause| {
                    (Some(Verdict::Rejected), format!("would be rejected by Kubernetes: {cause}"))
                }),
            ];
            let about = |said| finding(&entry.name, entry.line(), said);
            let of_request = of_request(entry, &comparison)
                .map(|said| Finding { is_about_the_request: true, ..about(said) });
            let mut findings = Vec::from_iter(of_request);
            findings.extend(of_container.into_iter().flatten().map(about));
            for dir in empty_dirs.iter().filter(|dir| dir.writers[0].container == entry.container) {
                comparison.size_limits.extend(dir.wanted().map(|recommended_bytes| SizeLimit {
                    name: dir.name.clone(),
                    current: pod.empty_dirs[dir.index].size_limit.clone(),
                    recommended_bytes,
                }));
                findings
                    .extend(of_empty_dir(dir, pod).map(|said| finding(&dir.name, dir.line, said)));
            }
            let first_failure = findings.iter().find_map(|finding| finding.failure);
            comparison.verdict = first_failure.unwrap_or(comparison.verdict);
            judgement.comparisons.push(comparison);
            judgement.findings.extend(findings);
        }
        Ok(judgement)
    }

    fn of_what_is_hidden(&self, entry: &Entry, pod: &Pod) -> Option<Said> {
        let is_patch = pod.object.as_ref().is_some_and(|object| object.is_patch);
        let takes_default = pod.containers[entry.container.index].request.is_none()
            && pod.rules.default_request.is_some();
        let text = if is_patch && self.rendering.is_none() {
            "is in a patch, whose base may hold a limit or another request: pass --render"
                .to_owned()
        } else {
            let namespace = pod.rules.assumed_namespace.as_ref().filter(|_| takes_default)?;
            format!("names no namespace, and is taken to get the LimitRange of {namespace}")
        };
        Some((None, text))
    }

    /// A container with no limit is still held to the sum of its neighbours' limits.
    fn of_pod_limit(&self, entry: &Entry, pod: &Pod) -> Option<Said> {
        let cap = pod.total(|index| Some(pod.effective_limit(index)?.bytes))?;
        if pod.effective_limit(entry.container.index).is_some() {
            return None;
        }
        let measured = |index| self.entry_of(ContainerId { index, ..entry.container });
        let worst_case = pod.total(|index| measured(index)?.largest.worst_case())?;
        let requested = pod.total(|index| Some(measured(index)?.recommended))?;
        let text = format!(
            "has no limit, but other containers' limits cap its whole pod at {}, and the pod's \
             worst case is {worst_case}: remove those limits, or set `limit` under [policy]",
            Quantity(cap)
        );
        (cap < requested).then_some(((cap < worst_case).then_some(Verdict::LimitTooLow), text))
    }
}

/// A failure, or `None` for a warning; and the rest of a sentence that begins with a name.
type Said = (Option<Verdict>, String);

fn finding(name: &str, line: usize, (failure, text): Said) -> Finding {
    Finding { failure, line, message: format!("{name} {text}"), is_about_the_request: false }
}

fn compare(entry: &Entry, pod: &Pod) -> Result<Comparison, Overflow> {
    let largest = &entry.largest;
    let index = entry.container.index;
    let current = pod.effective_request(index);
    let verdict = Verdict::of_request(current.as_ref().map(|found| found.bytes), entry.recommended);
    Ok(Comparison {
        service: largest.set_by().service.clone(),
        services: largest.all().iter().map(|need| need.service.clone()).collect(),
        name: entry.name.clone(),
        line: entry.line(),
        worst_case_bytes: largest.worst_case().unwrap_or_default(),
        recommended_bytes: entry.recommended,
        limit_bytes: pod.effective_limit(index).map(|limit| limit.bytes),
        recommended_limit_bytes: entry.limit_for(entry.recommended)?,
        verdict: match verdict {
            Verdict::FarAbove if !entry.may_advise_lowering() => Verdict::Enough,
            other => other,
        },
        may_advise_lowering: entry.may_advise_lowering(),
        current,
        size_limits: Vec::new(),
    })
}

fn of_request(entry: &Entry, Comparison { current, verdict, .. }: &Comparison) -> Option<Said> {
    let needed = Quantity(entry.recommended);
    let text = match (current, verdict) {
        (None, _) => format!("has no request, and needs {needed}"),
        (Some(current), Verdict::TooLow) => {
            format!("is {}, and needs {needed}", current.explained())
        }
        (Some(current), Verdict::FarAbove) => {
            format!(
                "is {current}, far above the {needed} needed: apply --allow-lower frees the rest"
            )
        }
        _ => return None,
    };
    Some((Some(*verdict).filter(|verdict| !verdict.passes()), text))
}

fn of_limit(entry: &Entry, pod: &Pod, wanted: Option<Bytes>) -> Option<Said> {
    let index = entry.container.index;
    match (pod.effective_limit(index), wanted.map(Quantity)) {
        (None, Some(wanted)) => Some((
            Some(Verdict::LimitMissing),
            format!("has no limit, and the policy asks for {wanted}"),
        )),
        (Some(limit), Some(wanted)) if limit.bytes < wanted.0 => Some((
            Some(Verdict::LimitTooLow),
            format!("has a limit of {}, and the policy asks for {wanted}", limit.explained()),
        )),
        (Some(limit), None) if limit.bytes < entry.recommended => Some((
            Some(Verdict::LimitTooLow),
            format!("has a limit of {}, below the request that it needs", limit.explained()),
        )),
        (Some(limit), None) if pod.containers[index].limit.is_some() => Some((
            None,
            format!(
                "has an ephemeral-storage limit of {limit}, which evicts the pod even on an empty \
                 node: remove it, or set `limit` under [policy] if it is meant"
            ),
        )),
        _ if entry.is_constant() && entry.policy_asks_for_a_limit() => Some((
            None,
            "holds only a request, so the policy's limit is neither written nor checked".to_owned(),
        )),
        _ => None,
    }
}

fn of_empty_dir(dir: &UsedEmptyDir, pod: &Pod) -> Option<Said> {
    let limit = pod.empty_dirs[dir.index].size_limit.as_ref();
    let (measured, wanted) = (dir.need.measured, dir.wanted().map(Quantity));
    let has_limit_policy = dir.writers[0].policy_asks_for_a_limit();
    let too_low = Some(Verdict::SizeLimitTooLow);
    match (limit, wanted, &dir.gap) {
        (Some(limit), ..) if limit.bytes < measured => {
            let remedy = match (wanted, &dir.path, &dir.gap) {
                (Some(wanted), ..) => format!("the policy asks for {wanted}"),
                (_, Some(_), None) => {
                    "raise it, or set `limit` under [policy] for apply to".to_owned()
                }
                _ => "raise it by hand".to_owned(),
            };
            let limit = limit.explained();
            Some((
                too_low,
                format!(
                    "has a sizeLimit of {limit}, below the {measured} measured, so the pod would be \
                 evicted: {remedy}"
                ),
            ))
        }
        (Some(limit), Some(wanted), _) if limit.bytes < wanted.0 => {
            Some((too_low, format!("has a sizeLimit of {limit}, and the policy asks for {wanted}")))
        }
        (None, Some(wanted), _) => Some((
            Some(Verdict::SizeLimitMissing),
            format!("has no sizeLimit, and the policy asks for {wanted}"),
        )),
        (_, _, Some(gap)) if limit.is_some() || has_limit_policy => Some((
            None,
            format!("has its sizeLimit neither checked in full nor edited, since {gap}"),
        )),
        (Some(limit), ..) if limit.bytes < dir.need.with_margin => Some((
            None,
            format!(
                "has a sizeLimit of {limit}, which leaves less than the margin above the {measured} measured"
            ),
        )),
        _ => None,
    }
}
