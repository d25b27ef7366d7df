//! Works out which Compose services can reach each other, and under which names.

use deploy::sources::ComposeService;
use indexmap::IndexSet;
use serde_json::Value;

/// Returns the host names under which the other services find `service`. There are none if it
/// shares no network with another service.
pub fn hostnames(service: &ComposeService, all: &[ComposeService]) -> IndexSet<String> {
    let fields = service.fields;
    let own_networks = networks_of(fields);
    let is_neighbour = |other: &ComposeService| {
        other.name != service.name
            && networks_of(other.fields).iter().any(|network| own_networks.contains(network))
    };
    if !all.iter().any(is_neighbour) {
        return IndexSet::new();
    }
    let mut names = vec![service.name];
    names.extend(["hostname", "container_name"].iter().filter_map(|key| fields[key].as_str()));
    for network in &own_networks {
        names.extend(strings(&fields["networks"][network]["aliases"]));
    }
    for link in all.iter().flat_map(|other| strings(&other.fields["links"])) {
        names.extend(link.strip_prefix(service.name).and_then(|rest| rest.strip_prefix(':')));
    }
    // A workload file allows no variable in a host name, so names that hold one are dropped.
    names.into_iter().filter(|name| !name.contains('$')).map(String::from).collect()
}

fn networks_of(fields: &Value) -> Vec<&str> {
    // The Inspect framework, which deploys Compose files to Kubernetes, treats the mode `bridge` as
    // the default network.
    if fields["network_mode"].as_str().is_some_and(|mode| mode != "bridge") {
        return Vec::new();
    }
    let named: Vec<_> = match &fields["networks"] {
        Value::Object(networks) => networks.keys().map(String::as_str).collect(),
        list => strings(list).collect(),
    };
    if named.is_empty() { vec!["default"] } else { named }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
