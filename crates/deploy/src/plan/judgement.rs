//! Holds each container's request, limit and emptyDirs to what it needs.

use std::collections::HashMap;

use indexmap::IndexSet;
use model::diagnostic::{Code, Diagnostic};
use model::pod::Amount;
use serde::Serialize;
use units::{Bytes, Overflow, Quantity};

use super::entry::{RequestEntry, Setting, SettingChange};
use super::other_pods::OtherPod;
use super::placement::Placement;
use super::size_limits::UsedEmptyDir;
use crate::sources::{ContainerId, DeclaredPod, Position};

/// The first failure of a container, or else whether its request is far above its need.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Enough,
    #[serde(untagged)]
    Found(Code),
}

impl Verdict {
    pub fn passes(self) -> bool {
        matches!(self, Self::Enough | Self::Found(Code::FarAbove))
    }
}

/// One request in a file, beside the request that the measurements recommend.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The name of the measured container whose result sets the recommended request.
    pub service: String,
    /// The names of all the measured containers that share this request in the file.
    #[serde(skip)]
    pub services: Vec<String>,
    /// The name of what holds the request: a Python constant, a key in a values file, or a
    /// container in manifests.
    pub name: String,
    pub file: String,
    pub line: usize,
    pub worst_case_bytes: Bytes,
    /// The effective request, which may come from a limit or from a LimitRange.
    #[serde(rename = "current_bytes")]
    pub current: Option<Amount>,
    pub recommended_bytes: Bytes,
    pub limit_bytes: Option<Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommended_limit_bytes: Option<Bytes>,
    /// The emptyDirs of this container for which the policy asks for a `sizeLimit`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub size_limits: Vec<SizeLimit>,
    pub verdict: Verdict,
    /// What a plain `apply` sets out to do with the request, and then with each limit.
    #[serde(skip)]
    pub changes: Vec<SettingChange>,
}

/// The current and the recommended `sizeLimit` of one emptyDir.
#[derive(Clone, Debug, Serialize)]
pub struct SizeLimit {
    pub name: String,
    #[serde(rename = "current_bytes")]
    pub current: Option<Amount>,
    pub recommended_bytes: Bytes,
}

#[derive(Debug, Default)]
pub struct Judgement {
    pub comparisons: Vec<Comparison>,
    pub other_pods: Vec<OtherPod>,
    /// The failures and warnings about one size on one line of the file.
    pub findings: Vec<Diagnostic>,
    /// All the other warnings, and the doubts.
    pub warnings: Vec<Diagnostic>,
    /// The observed workloads that none of several files holds.
    pub workloads_elsewhere: Vec<String>,
}

impl Judgement {
    /// Returns the codes of the failures, and of the doubts that were not accepted.
    pub fn open_codes(&self) -> IndexSet<Code> {
        let all = self.findings.iter().chain(&self.warnings);
        all.filter(|one| one.fails_the_check()).map(|one| one.code).collect()
    }

    pub fn passes(&self) -> bool {
        self.open_codes().is_empty()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.warnings.iter().any(Diagnostic::fails_the_check)
    }
}

impl Placement<'_> {
    /// Checks `pods` against the measurements. They are `self.pods`, with whatever sizes an edit
    /// would give them.
    pub fn judge_as(&self, pods: &[DeclaredPod]) -> Result<Judgement, Overflow> {
        let mut judgement = Judgement { warnings: self.warnings.clone(), ..Judgement::default() };
        let mut by_first_writer = HashMap::<_, Vec<_>>::new();
        for dir in self.empty_dirs()? {
            by_first_writer.entry(dir.writers[0].container).or_default().push(dir);
        }
        for entry in &self.entries {
            let dirs = by_first_writer.get(&entry.container).map_or(&[][..], Vec::as_slice);
            let pod = &pods[entry.container.pod];
            let position = self.position_of(entry);
            let findings = self.findings_about(entry, pod, dirs, &position)?;
            judgement.comparisons.push(compare(entry, pod, dirs, position, verdict_of(&findings))?);
            judgement.findings.extend(findings);
            judgement.warnings.extend(self.image_doubt(entry.container, &entry.largest));
            if entry.place.as_ref().is_ok_and(|place| place.is_unread) {
                let message =
                    "nothing else in its file names this constant, so perhaps no pod gets it";
                judgement
                    .warnings
                    .push(Diagnostic::new(Code::UnreadConstant, message).about(&entry.name));
            }
        }
        judgement.warnings.extend(self.cluster_warnings(pods));
        judgement.other_pods = self.other_pods();
        for pod in &judgement.other_pods {
            if self.inputs.judges_all_pods {
                judgement.findings.extend(pod.as_failure());
            }
            judgement.warnings.extend(pod.as_warning());
        }
        Ok(judgement)
    }

    fn findings_about(
        &self,
        entry: &RequestEntry,
        pod: &DeclaredPod,
        dirs: &[UsedEmptyDir],
        position: &Position,
    ) -> Result<Vec<Diagnostic>, Overflow> {
        let rejected = |cause| {
            Diagnostic::new(Code::Rejected, format!("would be rejected by Kubernetes: {cause}"))
        };
        let of_container = [
            request_finding(entry, pod),
            limit_finding(entry, pod)?,
            self.pod_limit_finding(entry, pod),
            assumed_namespace(entry, pod),
            pod.rejection(entry.container.index).map(rejected),
        ];
        let of_container = of_container.into_iter().flatten();
        let of_dirs = dirs.iter().filter_map(|dir| {
            let path = &pod.empty_dirs[dir.index].path;
            let Position { file, line } = self.position(path, dir.path.as_ref(), dir.line);
            Some(size_limit_finding(dir, pod)?.about(&dir.name).in_file(&file).at_line(line))
        });
        Ok(of_container
            .map(|one| one.about(&entry.name).in_file(&position.file).at_line(position.line))
            .chain(of_dirs)
            .collect())
    }

    /// Returns the cap that other containers' limits put on a pod in which `entry` has none, if it
    /// is less than the measured containers need. The kubelet holds a pod to the sum of its limits.
    pub fn short_cap(&self, entry: &RequestEntry, pod: &DeclaredPod) -> Option<ShortCap> {
        let cap = pod.total_limit()?;
        let measured = |index| self.entry_of(ContainerId { index, ..entry.container });
        let worst_case = pod.total(|index| measured(index)?.largest.worst_case())?;
        let needed = pod.total(|index| Some(measured(index)?.recommended))?;
        let has_no_limit = pod.effective_limit(entry.container.index).is_none();
        (has_no_limit && cap < needed).then_some(ShortCap { cap, worst_case, needed })
    }

    fn pod_limit_finding(&self, entry: &RequestEntry, pod: &DeclaredPod) -> Option<Diagnostic> {
        let ShortCap { cap, worst_case, .. } = self.short_cap(entry, pod)?;
        let message = format!(
            "has no limit, but other containers' limits cap its whole pod at {}, and the pod's \
             worst case is {worst_case}",
            Quantity(cap)
        );
        let code = if cap < worst_case { Code::LimitTooLow } else { Code::TightLimit };
        Some(Diagnostic::new(code, message))
    }
}

pub(super) struct ShortCap {
    pub cap: Bytes,
    pub worst_case: Bytes,
    pub needed: Bytes,
}

fn verdict_of(findings: &[Diagnostic]) -> Verdict {
    let failure = findings.iter().find(|one| one.fails_the_check());
    let excess = findings.iter().find(|one| one.code == Code::FarAbove);
    failure.or(excess).map_or(Verdict::Enough, |one| Verdict::Found(one.code))
}

fn compare(
    entry: &RequestEntry,
    pod: &DeclaredPod,
    dirs: &[UsedEmptyDir],
    position: Position,
    verdict: Verdict,
) -> Result<Comparison, Overflow> {
    let largest = &entry.largest;
    let index = entry.container.index;
    let size_limits = dirs.iter().filter_map(|dir| {
        let current = pod.empty_dirs[dir.index].size_limit.clone();
        Some(SizeLimit { name: dir.name.clone(), current, recommended_bytes: dir.wanted()? })
    });
    let size_limits: Vec<_> = size_limits.collect();
    let limit = pod.effective_limit(index).map(|limit| limit.bytes);
    let recommended_limit_bytes = entry.limit_for(entry.recommended)?;
    let change = |name: &str, setting, old, wanted| SettingChange {
        may_advise_lowering: entry.may_advise_lowering(),
        ..SettingChange::new(name, setting, old, wanted, false)
    };
    let mut changes = vec![entry.request_change(pod.effective_request(index), false)?];
    changes.extend(
        recommended_limit_bytes
            .map(|wanted| change(&entry.name, Setting::Limit, limit.map(Amount::from), wanted)),
    );
    changes.extend(size_limits.iter().map(|dir| {
        change(&dir.name, Setting::SizeLimit, dir.current.clone(), dir.recommended_bytes)
    }));
    Ok(Comparison {
        service: largest.set_by().service.clone(),
        services: largest.all().iter().map(|need| need.service.clone()).collect(),
        name: entry.name.clone(),
        file: position.file,
        line: position.line,
        worst_case_bytes: largest.worst_case().unwrap_or_default(),
        current: pod.effective_request(index),
        recommended_bytes: entry.recommended,
        limit_bytes: limit,
        recommended_limit_bytes,
        size_limits,
        verdict,
        changes,
    })
}

fn request_finding(entry: &RequestEntry, pod: &DeclaredPod) -> Option<Diagnostic> {
    let needed = Quantity(entry.recommended);
    let Some(current) = pod.effective_request(entry.container.index) else {
        return Some(Diagnostic::new(Code::Missing, format!("has no request, and needs {needed}")));
    };
    let is_far_above = current.bytes.above(needed.0) > needed.0.max(Bytes::GIB);
    if current.bytes < needed.0 {
        let message = format!("is {}, and needs {needed}", current.explained());
        Some(Diagnostic::new(Code::TooLow, message))
    } else if is_far_above && entry.may_advise_lowering() {
        let message = format!("is {current}, far above the {needed} needed");
        Some(Diagnostic::new(Code::FarAbove, message))
    } else {
        None
    }
}

fn assumed_namespace(entry: &RequestEntry, pod: &DeclaredPod) -> Option<Diagnostic> {
    let namespace = pod.rules.assumed_namespace.as_ref()?;
    let takes_default = pod.containers[entry.container.index].request.is_none()
        && pod.rules.default_request.is_some();
    let message = format!("names no namespace, and is taken to get the LimitRange of {namespace}");
    takes_default.then(|| Diagnostic::new(Code::AssumedNamespace, message))
}

fn limit_finding(entry: &RequestEntry, pod: &DeclaredPod) -> Result<Option<Diagnostic>, Overflow> {
    let index = entry.container.index;
    let wanted = entry.limit_for(entry.recommended)?.map(Quantity);
    let is_its_own = pod.containers[index].stated_limit().is_some();
    Ok(Some(match (pod.effective_limit(index), wanted) {
        (None, Some(wanted)) => {
            let message = format!("has no limit, and the policy asks for {wanted}");
            Diagnostic::new(Code::LimitMissing, message)
        }
        (Some(limit), Some(wanted)) if limit.bytes < wanted.0 => {
            let limit = limit.explained();
            let message = format!("has a limit of {limit}, and the policy asks for {wanted}");
            Diagnostic::new(Code::LimitTooLow, message).with_help("Raise it.")
        }
        (Some(limit), None) if limit.bytes < entry.recommended => {
            let limit = limit.explained();
            let message = format!("has a limit of {limit}, below the request that it needs");
            let failure = Diagnostic::new(Code::LimitTooLow, message);
            if is_its_own { failure } else { failure.with_help("Raise the LimitRange's default.") }
        }
        (Some(limit), None) if is_its_own => {
            let message = format!(
                "has an ephemeral-storage limit of {limit}, which evicts the pod even on an empty node"
            );
            Diagnostic::new(Code::HasLimit, message)
        }
        _ if entry.is_constant() && entry.policy_asks_for_a_limit() => {
            let message =
                "holds only a request, so the policy's limit is neither written nor checked";
            Diagnostic::new(Code::UncheckedLimit, message)
        }
        _ => return Ok(None),
    }))
}

fn size_limit_finding(dir: &UsedEmptyDir, pod: &DeclaredPod) -> Option<Diagnostic> {
    let limit = pod.empty_dirs[dir.index].size_limit.as_ref();
    let measured = dir.need.measured;
    let has_limit_policy = dir.writers[0].policy_asks_for_a_limit();
    Some(match (limit, dir.wanted().map(Quantity), &dir.why_incomplete) {
        (Some(limit), Some(wanted), _) if limit.bytes < wanted.0 => {
            let limit = limit.explained();
            let message = format!("has a sizeLimit of {limit}, and the policy asks for {wanted}");
            Diagnostic::new(Code::SizeLimitTooLow, message).with_help("Raise it.")
        }
        (Some(limit), ..) if limit.bytes < measured => {
            let message = format!(
                "has a sizeLimit of {}, below the {measured} measured, so the pod would be evicted",
                limit.explained()
            );
            let failure = Diagnostic::new(Code::SizeLimitTooLow, message);
            if dir.path.is_some() {
                failure
            } else {
                failure.with_help("Raise it where it is set.")
            }
        }
        (None, Some(wanted), _) => {
            let message = format!("has no sizeLimit, and the policy asks for {wanted}");
            Diagnostic::new(Code::SizeLimitMissing, message)
        }
        (_, _, Some(reason)) if limit.is_some() || has_limit_policy => {
            let message =
                format!("has its sizeLimit neither checked in full nor edited, since {reason}");
            Diagnostic::new(Code::UncheckedLimit, message)
        }
        (Some(limit), ..) if limit.bytes < dir.need.with_margin => {
            let message = format!(
                "has a sizeLimit of {limit}, which leaves less than the margin above the {measured} measured"
            );
            Diagnostic::new(Code::TightLimit, message)
        }
        _ => return None,
    })
}
