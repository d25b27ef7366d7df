//! The rules for services that run at the same time, in one pod or in several.

use std::collections::HashMap;

use super::mistake::{Checked, KeyPath, suggest};
use super::{Group, Service, Step, Tail, TailSource};

/// Checks the services that each step claims to put to work. Then gives each service the tails
/// (rare extra work) of those that run beside it, since they may make it grow too.
pub fn join_groups(key_path: &KeyPath, services: &mut [Service], is_together: bool) -> Checked<()> {
    for service in services.iter() {
        for step in service.all_steps() {
            let key_path = key_path.at(&service.name).at("steps");
            check_loads(&key_path, service, step, services, is_together)?;
        }
    }
    let mut by_service = HashMap::new();
    for group in Group::all(services, is_together) {
        for service in group.long_running() {
            by_service.insert(service.name.clone(), neighbours_tails(&group, service));
        }
    }
    for service in services {
        service.tails.extend(by_service.remove(&service.name).unwrap_or_default());
    }
    Ok(())
}

/// Checks that `step` can reach each service that its `loads` claims to put to work. A false claim
/// would silence the warning that the service was measured with no load.
fn check_loads(
    key_path: &KeyPath,
    service: &Service,
    step: &Step,
    all: &[Service],
    is_together: bool,
) -> Checked<()> {
    let has_network = |one: &Service| {
        all.iter().any(|other| other.pod_name() == one.pod_name() && other.network.is_some())
    };
    for name in &step.loads {
        let subject = format!("step \"{}\" loads `{name}`", step.name);
        let Some(loaded) = all.iter().find(|other| other.name == *name) else {
            let hint = suggest(name, all.iter().map(|other| other.name.as_str()));
            return Err(key_path.mistake(format!("{subject}, which is no service: {hint}")));
        };
        let can_reach = is_together
            || loaded.pod_name() == service.pod_name()
            || (has_network(service) && has_network(loaded));
        key_path.require(
            can_reach,
            format!("{subject}, which it cannot reach: set `together = true` at the top"),
        )?;
    }
    Ok(())
}

/// Returns a copy, for `service`, of each measured or projected tail (a piece of rare extra work)
/// of the other services that run at the same time. Load in one container can fill another's layer
/// and logs, so every container that is still running is measured under every tail.
fn neighbours_tails(group: &Group, service: &Service) -> Vec<Tail> {
    let mut tails = Vec::new();
    for other in group.long_running().filter(|other| other.name != service.name) {
        for tail in &other.tails {
            let source = match &tail.source {
                TailSource::Measured(_) | TailSource::Restarts(_) => TailSource::Neighbours,
                TailSource::Projected(projection) => TailSource::Projected(projection.clone()),
                _ => continue,
            };
            let name = tail.name_beside(&other.name);
            tails.push(Tail { name, source, reason: tail.reason.clone(), ..*tail });
        }
    }
    tails
}
