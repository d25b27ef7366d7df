//! Finds what a cluster cannot do, before anything is created there.

use agent::Accounts;
use workload::{Service, Workload};

use super::layout::ContainerUser;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{service} cannot be measured in a cluster: {cause}")]
    Unsupported { service: String, cause: String },
    #[error("cannot put layersize in a pod: {0}")]
    Agent(String),
}

pub fn require_supported(workload: &Workload) -> Result<(), Refusal> {
    for service in &workload.services {
        let uid = match ContainerUser::of(service) {
            ContainerUser::Numbers { uid, .. } => uid,
            _ => 0,
        };
        let cause = unsupported_main_process(service)
            .or(unsupported_network(service, workload))
            .or(unsupported_user(service, uid, None));
        if let Some(cause) = cause {
            return Err(Refusal::Unsupported { service: service.name.clone(), cause });
        }
    }
    Ok(())
}

fn unsupported_main_process(service: &Service) -> Option<String> {
    if !service.main.uses_image_entrypoint() {
        return None;
    }
    let cause = if service.may_end() || service.has_restarts() {
        "a process that ends or is restarted must run under our agent, and the API does not tell an image's \
         entrypoint: give it as `command`"
    } else if matches!(ContainerUser::of(service), ContainerUser::Named(_)) {
        "Kubernetes runs an entrypoint only as a number: give `user` as one, or give `command`"
    } else {
        return None;
    };
    Some(cause.to_owned())
}

fn unsupported_network(service: &Service, workload: &Workload) -> Option<String> {
    let pod = service.pod.as_ref()?;
    let network = service.network.as_deref()?;
    let is_neighbour =
        |other: &Service| other.pod_name() != pod && other.network.as_deref() == Some(network);
    let looks_up_names = !matches!(network, "default" | "bridge" | "host" | "none");
    (looks_up_names && workload.services.iter().any(is_neighbour)).then(|| {
        format!(
            "only Docker's network `{network}` makes `{pod}` a host name for other pods: put them in \
             one pod, or set network = true"
        )
    })
}

/// Finds a step that needs another user than the container's `uid`, which only root could become.
///
/// Without the image's `accounts`, a user who is given by name may be that same user, and passes.
pub fn unsupported_user(
    service: &Service,
    uid: u32,
    accounts: Option<&Accounts>,
) -> Option<String> {
    if uid == 0 {
        return None;
    }
    let is_other = |user: &&String| match accounts.unwrap_or(&Accounts::default()).ids_of(user) {
        Ok((other, _)) => other != uid,
        Err(_) => accounts.is_some(),
    };
    service.all_steps().find_map(|step| {
        let owners = step.files.iter().flat_map(|file| &file.owner);
        let user = step.user.iter().chain(owners).find(is_other)?;
        Some(format!(
            "step \"{}\" needs the user `{user}`, and a container that runs as {uid}, not as root, \
             cannot switch to another",
            step.name
        ))
    })
}
