//! What a cluster cannot do, found before anything is made.

use super::error::{ClusterError, Result};
use super::layout::ContainerUser;
use crate::agent::Accounts;
use crate::workload::{Service, Workload};

pub fn require_supported(workload: &Workload) -> Result<()> {
    let unsupported = |service: &Service| {
        let uid = match ContainerUser::of(service) {
            ContainerUser::Numbers(uid, _) => uid,
            _ => 0,
        };
        let cause = of_main_process(service)
            .or(of_network(service, workload))
            .or(of_users(service, uid, None))?;
        Some(ClusterError::Unsupported { service: service.name.clone(), cause })
    };
    workload.services.iter().find_map(unsupported).map_or(Ok(()), Err)
}

fn of_main_process(service: &Service) -> Option<String> {
    let cause = match ContainerUser::of(service) {
        _ if !service.main.is_images_entrypoint() => return None,
        _ if service.runs_to_end() => {
            "a process that ends must run under our agent, and the API does not tell an image's \
             entrypoint: give it as `command`"
        }
        ContainerUser::Named(_) => {
            "Kubernetes runs an entrypoint only as a number: give `user` as one, or give `command`"
        }
        _ => return None,
    };
    Some(cause.to_owned())
}

fn of_network(service: &Service, workload: &Workload) -> Option<String> {
    let (pod, network) = (service.pod.as_ref()?, service.network.as_deref()?);
    let is_neighbour =
        |other: &Service| other.pod_name() != pod && other.network.as_deref() == Some(network);
    let has_names = !matches!(network, "default" | "bridge" | "host" | "none");
    (has_names && workload.services.iter().any(is_neighbour)).then(|| {
        format!(
            "only Docker's network `{network}` makes `{pod}` a host name for other pods: put them in \
             one pod, or set network = true"
        )
    })
}

/// Only root can act as another user. Until the image's `accounts` are known, a name may be anyone's.
pub fn of_users(service: &Service, uid: u32, accounts: Option<&Accounts>) -> Option<String> {
    let is_other = |user: &&String| match accounts.unwrap_or(&Accounts::default()).ids_of(user) {
        Ok((other, _)) => other != uid,
        Err(_) => accounts.is_some(),
    };
    service.all_steps().filter(|_| uid != 0).find_map(|step| {
        let owners = step.files.iter().flat_map(|file| &file.owner);
        let user = step.user.iter().chain(owners).find(is_other)?;
        Some(format!(
            "step \"{}\" needs the user `{user}`, and a container that runs as {uid}, not as root, \
             cannot switch to another",
            step.name
        ))
    })
}
