//! Gets a pod past the cluster's admission rules, and finds what they changed in it.

use k8s_openapi::api::core::v1::{self as api, Container};
use model::record::{Failure, FailureKind};
use units::{Bytes, Quantity};

use super::context::ClusterContext;
use super::layout::{Layout, SETUP_CONTAINER};
use super::manifest::{Manifest, SecretData, deadline_seconds};
use crate::cluster::{ClusterError, amount_in};

/// The words by which a refusal shows its cause, each with the flag that helps. The first that the
/// refusal holds is taken.
const ADVICE: [(&str, &str); 8] = [
    ("minimum ephemeral-storage", "--storage-request sets each container's request"),
    ("requests.ephemeral-storage", "--storage-request sets each container's request"),
    (
        "ephemeral-storage max limit",
        "--storage-request and --max-size set each container's request and limit",
    ),
    (
        "ephemeral-storage",
        "--max-size sets each container's limit, and --storage-request its request",
    ),
    ("cpu", "--cpu sets each container's request, and its limit where one is demanded"),
    ("memory", "`memory` sets the limit, and --memory-request the request"),
    ("label", "--label adds a label"),
    ("annotation", "--annotation adds an annotation"),
];

/// Creates the pod as its owner would run it. Only after a refusal does it add a limit on CPU, or
/// what the `restricted` Pod Security Standard asks.
pub async fn create_pod(
    context: &ClusterContext<'_>,
    layout: &Layout<'_>,
) -> Result<SecretData, Failure> {
    let ClusterContext { objects, options, workload, agents, .. } = context;
    let mut groups = workload.groups().into_iter();
    let group = groups.find(|group| group.pods.iter().any(|pod| pod.name == layout.pod.name));
    let mut manifest = Manifest {
        layout,
        options,
        agents,
        secrets: &workload.secrets,
        deadline_seconds: deadline_seconds(
            &group.expect("every pod is in a group"),
            options.pod_timeout,
        ),
        is_restricted: false,
        limits_cpu: false,
    };
    let say = |text| context.progress.event(&layout.pod.services[0].name, text);
    loop {
        let (pod, secret_data) = manifest.pod(objects.metadata(&layout.name, options));
        let Err(error) = objects.create("create the pod", pod).await else {
            return Ok(secret_data);
        };
        let is_refusal = matches!(error.status(), Some(400 | 403 | 422));
        if is_refusal
            && options.cpu.is_some()
            && !manifest.limits_cpu
            && demands_a_cpu_limit(&error)
        {
            say("refused with no limit on CPU, so offering it with --cpu as its limit");
            manifest.limits_cpu = true;
        } else if is_refusal && !manifest.is_restricted && !error.is_over_quota() {
            say("refused as it is, so offering it as a restricted pod");
            manifest.is_restricted = true;
        } else {
            return Err(with_advice(error));
        }
    }
}

fn demands_a_cpu_limit(error: &ClusterError) -> bool {
    let message = error.to_string().to_lowercase();
    // A LimitRange's default limit may be below our request, which a limit of our own mends too.
    message.contains("cpu") && message.contains("limit") && !message.contains("exceeded quota")
}

/// Names the flag that helps, where the cluster has refused one of our objects.
pub fn with_advice(error: ClusterError) -> Failure {
    if !matches!(error.status(), Some(400..500)) {
        return error.into();
    }
    let message = error.to_string();
    let in_lower_case = message.to_lowercase();
    let advice = ADVICE.iter().find(|(words, _)| in_lower_case.contains(words));
    let advice = advice.map(|(_, advice)| format!(". {advice}")).unwrap_or_default();
    Failure::new(FailureKind::Setup, format!("{message}{advice}"))
}

/// One of our pods as the cluster stores it, after every admission rule has had its say.
pub struct Admitted<'a> {
    pub pod: &'a api::Pod,
    pub layout: &'a Layout<'a>,
}

impl Admitted<'_> {
    fn containers(&self) -> impl Iterator<Item = &Container> {
        let specs = self.pod.spec.iter();
        specs.flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers))
    }

    /// Returns the names of the containers that we did not ask for.
    pub fn added_containers(&self) -> Vec<&str> {
        let services = &self.layout.pod.services;
        let ours: Vec<_> = services.iter().map(|service| self.layout.container(service)).collect();
        let names = self.containers().map(|container| &container.name);
        names
            .filter(|name| *name != SETUP_CONTAINER && !ours.contains(name))
            .map(String::as_str)
            .collect()
    }

    pub fn limit_of(&self, container: &str, resource: &str) -> Option<Bytes> {
        let resources =
            self.containers().find(|found| found.name == container)?.resources.as_ref()?;
        amount_in(resources.limits.as_ref(), resource)
    }

    /// Tells the user of each change that bears on the measurement.
    pub fn report_changes(&self, context: &ClusterContext) {
        let services = &self.layout.pod.services;
        for name in self.added_containers() {
            let text = format!("admission added the container {name}, which is not measured");
            context.progress.event(&services[0].name, &text);
        }
        for service in services {
            let asked_for = [
                ("ephemeral-storage", Some(context.options.max_size)),
                ("memory", service.policy.memory),
            ];
            for (resource, asked) in asked_for {
                if let Some(limit) = self.limit_of(&self.layout.container(service), resource)
                    && asked.is_none_or(|asked| limit < asked)
                {
                    let text =
                        format!("admission lowered its {resource} limit to {}", Quantity(limit));
                    context.progress.event(&service.name, &text);
                }
            }
        }
    }
}
