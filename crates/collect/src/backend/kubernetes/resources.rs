//! Works out what each container of our pod requests, and what it is limited to.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource;
use units::{Bytes, Quantity};
use workload::Pod;

use super::options::KubernetesOptions;
use crate::backend::Bundle;

/// By default each container requests only this much storage, so that a measurement takes no room
/// from others.
const STORAGE_REQUEST: Bytes = Bytes::mib(16);
/// The memory limit of our own init container in a pod that states none.
const DEFAULT_SETUP_MEMORY: Bytes = Bytes::mib(256);
/// The memory that our own init container needs besides the room for the agent's files.
const SETUP_WORKING_MEMORY: Bytes = Bytes::mib(32);

/// `limits_cpu` says whether `--cpu` is a limit too, as some admission rules demand.
pub fn requirements(
    options: &KubernetesOptions,
    memory_limit: Option<Bytes>,
    limits_cpu: bool,
) -> ResourceRequirements {
    let storage_request = options.storage_request.unwrap_or(STORAGE_REQUEST).min(options.max_size);
    let memory_request = [memory_limit, options.memory_request].into_iter().flatten().min();
    let mut requests = resource_list(storage_request, memory_request);
    let mut limits = resource_list(options.max_size, memory_limit);
    if let Some(cpu) = &options.cpu {
        requests.insert("cpu".to_owned(), resource::Quantity(cpu.0.clone()));
        if limits_cpu {
            limits.insert("cpu".to_owned(), resource::Quantity(cpu.0.clone()));
        }
    }
    ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None }
}

/// Returns the memory limit of our own init container. It follows the workload's own, so that a
/// LimitRange which admits those admits it too. The agent is copied into a volume in memory, so it
/// is never too small for that.
pub fn setup_memory(pod: &Pod, options: &KubernetesOptions, agent: &Bundle) -> Bytes {
    let stated = pod.services.iter().filter_map(|service| service.policy.memory).max();
    let files =
        agent.files.iter().map(|(_, file)| Bytes(file.length.next_multiple_of(Bytes::MIB.0)));
    let least = Bytes::saturating_total(files.chain([SETUP_WORKING_MEMORY]));
    stated
        .unwrap_or(DEFAULT_SETUP_MEMORY.max(options.memory_request.unwrap_or_default()))
        .max(least)
}

fn resource_list(storage: Bytes, memory: Option<Bytes>) -> BTreeMap<String, resource::Quantity> {
    let quantity = |size| resource::Quantity(Quantity(size).to_string());
    let mut list = BTreeMap::from([("ephemeral-storage".to_owned(), quantity(storage))]);
    list.extend(memory.map(|size| ("memory".to_owned(), quantity(size))));
    list
}
