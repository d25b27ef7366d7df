//! Checks each container's request, limit and emptyDirs against what was measured.

use std::collections::HashMap;

use super::entry::RequestEntry;
use super::matching::ContainerId;
use super::placement::Placement;
use super::size_limits::UsedEmptyDir;
use super::verdict::{Comparison, SizeLimit, Verdict};
use crate::targets::TargetPod;
use crate::units::{Bytes, Overflow, Quantity};

#[derive(Debug, Default)]
pub struct Judgement {
    pub comparisons: Vec<Comparison>,
    pub findings: Vec<Finding>,
}

/// A failure or a warning about one line of the file that is checked.
#[derive(Debug, serde::Serialize)]
pub struct Finding {
    /// The verdict that fails the check, or `None` if this is only a warning.
    pub failure: Option<Verdict>,
    pub line: usize,
    pub message: String,
    /// Whether the message only repeats what the table of verdicts shows about the request, so that
    /// a report can leave it out.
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

    /// Checks `pods` against the measurements. They are `self.pods`, with whatever sizes an edit
    /// would give them.
    pub(super) fn judge_as(&self, pods: &[TargetPod]) -> Result<Judgement, Overflow> {
        let mut judgement = Judgement::default();
        let mut by_first_writer = HashMap::<_, Vec<_>>::new();
        for dir in self.empty_dirs()? {
            by_first_writer.entry(dir.writers[0].container).or_default().push(dir);
        }
        for entry in &self.entries {
            let pod = &pods[entry.container.pod];
            let index = entry.container.index;
            let mut comparison = compare(entry, pod)?;
            let container_problems = [
                limit_problem(entry, pod, comparison.recommended_limit_bytes),
                self.pod_limit_problem(entry, pod),
                self.hidden_setting_problem(entry, pod),
                pod.rejection(index).map(|cause| {
                    Problem::failure(
                        Verdict::Rejected,
                        format!("would be rejected by Kubernetes: {cause}"),
                    )
                }),
            ];
            let mut findings = Vec::new();
            if let Some(problem) = request_problem(entry, &comparison) {
                let finding = problem.about(&entry.name, entry.line());
                findings.push(Finding { is_about_the_request: true, ..finding });
            }
            for problem in container_problems.into_iter().flatten() {
                findings.push(problem.about(&entry.name, entry.line()));
            }
            for dir in by_first_writer.get(&entry.container).into_iter().flatten() {
                comparison.size_limits.extend(dir.wanted().map(|recommended_bytes| SizeLimit {
                    name: dir.name.clone(),
                    current: pod.empty_dirs[dir.index].size_limit.clone(),
                    recommended_bytes,
                }));
                if let Some(problem) = size_limit_problem(dir, pod) {
                    findings.push(problem.about(&dir.name, dir.line));
                }
            }
            let first_failure = findings.iter().find_map(|finding| finding.failure);
            comparison.verdict = first_failure.unwrap_or(comparison.verdict);
            judgement.comparisons.push(comparison);
            judgement.findings.extend(findings);
        }
        Ok(judgement)
    }

    /// Warns where the request may depend on something that the file does not show: a patch's base,
    /// or the namespace whose LimitRange applies.
    fn hidden_setting_problem(&self, entry: &RequestEntry, pod: &TargetPod) -> Option<Problem> {
        let takes_default = pod.containers[entry.container.index].request.is_none()
            && pod.rules.default_request.is_some();
        let text = if pod.is_patch && self.rendering.is_none() {
            "is in a patch, whose base may hold a limit or another request: pass --render"
                .to_owned()
        } else if takes_default {
            let namespace = pod.rules.assumed_namespace.as_ref()?;
            format!("names no namespace, and is taken to get the LimitRange of {namespace}")
        } else {
            return None;
        };
        Some(Problem::warning(text))
    }

    /// Checks the cap on a container that has no limit of its own. The kubelet still holds its pod
    /// to the sum of the other containers' limits.
    fn pod_limit_problem(&self, entry: &RequestEntry, pod: &TargetPod) -> Option<Problem> {
        let cap = pod.total_limit()?;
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
        if cap >= requested {
            None
        } else if cap < worst_case {
            Some(Problem::failure(Verdict::LimitTooLow, text))
        } else {
            Some(Problem::warning(text))
        }
    }
}

/// A failure or a warning that does not yet name the container or emptyDir that it is about.
struct Problem {
    /// The verdict that fails the check, or `None` if this is only a warning.
    failure: Option<Verdict>,
    /// The message without its subject, such as "has no limit".
    text: String,
}

impl Problem {
    fn failure(verdict: Verdict, text: String) -> Self {
        Self { failure: Some(verdict), text }
    }

    fn warning(text: String) -> Self {
        Self { failure: None, text }
    }

    fn about(self, name: &str, line: usize) -> Finding {
        let message = format!("{name} {}", self.text);
        Finding { failure: self.failure, line, message, is_about_the_request: false }
    }
}

fn compare(entry: &RequestEntry, pod: &TargetPod) -> Result<Comparison, Overflow> {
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

fn request_problem(entry: &RequestEntry, comparison: &Comparison) -> Option<Problem> {
    let Comparison { current, verdict, .. } = comparison;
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
    if verdict.passes() {
        Some(Problem::warning(text))
    } else {
        Some(Problem::failure(*verdict, text))
    }
}

fn limit_problem(entry: &RequestEntry, pod: &TargetPod, wanted: Option<Bytes>) -> Option<Problem> {
    let index = entry.container.index;
    match (pod.effective_limit(index), wanted.map(Quantity)) {
        (None, Some(wanted)) => Some(Problem::failure(
            Verdict::LimitMissing,
            format!("has no limit, and the policy asks for {wanted}"),
        )),
        (Some(limit), Some(wanted)) if limit.bytes < wanted.0 => Some(Problem::failure(
            Verdict::LimitTooLow,
            format!("has a limit of {}, and the policy asks for {wanted}", limit.explained()),
        )),
        (Some(limit), None) if limit.bytes < entry.recommended => Some(Problem::failure(
            Verdict::LimitTooLow,
            format!("has a limit of {}, below the request that it needs", limit.explained()),
        )),
        (Some(limit), None) if pod.containers[index].limit.is_some() => {
            Some(Problem::warning(format!(
                "has an ephemeral-storage limit of {limit}, which evicts the pod even on an empty \
                 node: remove it, or set `limit` under [policy] if it is meant"
            )))
        }
        _ if entry.is_constant() && entry.policy_asks_for_a_limit() => Some(Problem::warning(
            "holds only a request, so the policy's limit is neither written nor checked".to_owned(),
        )),
        _ => None,
    }
}

fn size_limit_problem(dir: &UsedEmptyDir, pod: &TargetPod) -> Option<Problem> {
    let limit = pod.empty_dirs[dir.index].size_limit.as_ref();
    let measured = dir.need.measured;
    let wanted = dir.wanted().map(Quantity);
    let has_limit_policy = dir.writers[0].policy_asks_for_a_limit();

    match (limit, wanted, &dir.why_incomplete) {
        (Some(limit), ..) if limit.bytes < measured => {
            let remedy = match (wanted, &dir.path, &dir.why_incomplete) {
                (Some(wanted), ..) => format!("the policy asks for {wanted}"),
                (_, Some(_), None) => {
                    "raise it, or set `limit` under [policy] so that apply raises it".to_owned()
                }
                _ => "raise it by hand".to_owned(),
            };
            let limit = limit.explained();
            Some(Problem::failure(
                Verdict::SizeLimitTooLow,
                format!(
                    "has a sizeLimit of {limit}, below the {measured} measured, so the pod would be \
                 evicted: {remedy}"
                ),
            ))
        }
        (Some(limit), Some(wanted), _) if limit.bytes < wanted.0 => Some(Problem::failure(
            Verdict::SizeLimitTooLow,
            format!("has a sizeLimit of {limit}, and the policy asks for {wanted}"),
        )),
        (None, Some(wanted), _) => Some(Problem::failure(
            Verdict::SizeLimitMissing,
            format!("has no sizeLimit, and the policy asks for {wanted}"),
        )),
        (_, _, Some(reason)) if limit.is_some() || has_limit_policy => Some(Problem::warning(
            format!("has its sizeLimit neither checked in full nor edited, since {reason}"),
        )),
        (Some(limit), ..) if limit.bytes < dir.need.with_margin => Some(Problem::warning(format!(
            "has a sizeLimit of {limit}, which leaves less than the margin above the {measured} measured"
        ))),
        _ => None,
    }
}
