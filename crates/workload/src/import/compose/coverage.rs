//! Decides which keys of a Compose service the workload file cannot reproduce, and so must list
//! under `not_carried` as a warning.

use serde_json::Value;

use crate::import::coverage::{added_capabilities, is_among};
use crate::import::fields::is_unset;

/// The keys of a Compose service that are converted into the workload file.
const CARRIED_KEYS: &str = "build command container_name entrypoint env_file environment \
    extra_hosts group_add healthcheck hostname image links mem_limit networks read_only runtime \
    tmpfs user volumes working_dir";
/// The keys that cannot change what a container writes.
const HARMLESS_KEYS: &str = "annotations attach cap_drop cpu_count cpu_percent cpu_period \
    cpu_quota cpu_shares cpus cpuset develop dns dns_opt dns_search domainname expose init \
    label_file labels logging mac_address mem_reservation mem_swappiness memswap_limit \
    oom_score_adj pids_limit ports pre_stop profiles pull_policy pull_refresh_after restart scale \
    stop_grace_period stop_signal tty";

/// Describes each key of a Compose service that can change what it writes, and that a workload file
/// cannot express. A key that this module does not know counts as one. `root` is the whole Compose
/// file.
pub fn omissions(fields: &Value, root: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    for (key, value) in fields.as_object().into_iter().flatten() {
        let is_settled = is_among(CARRIED_KEYS, key) || is_among(HARMLESS_KEYS, key);
        if is_settled || is_unset(value) || key.starts_with("x-") {
            continue;
        }
        match key.as_str() {
            "cap_add" => phrases.extend(added_capabilities(value)),
            "depends_on" => phrases.extend(waits_for_jobs(value)),
            "deploy" if is_unset(&value["resources"]["reservations"]["devices"]) => {}
            "deploy" => phrases.push("the devices that it reserves".to_owned()),
            "network_mode" if *value == "none" || *value == "bridge" => {}
            "security_opt" if !value.to_string().contains("unconfined") => {}
            _ => phrases.push(format!("its `{key}`")),
        }
    }
    let allows_outside_hosts = |extension: &&str| {
        ["allow_domains", "allow_entities"].iter().any(|key| !is_unset(&root[extension][key]))
    };
    if ["x-inspect_k8s_sandbox", "x-k8s"].iter().any(allows_outside_hosts)
        && fields["network_mode"] != "none"
    {
        phrases.push("its access to outside hosts".to_owned());
    }
    phrases
}

/// Describes each wait in `depends_on` for another service to complete. A workload file cannot
/// reproduce such a wait, since it starts its jobs only after its servers are ready.
fn waits_for_jobs(depends_on: &Value) -> impl Iterator<Item = String> {
    let entries = depends_on.as_object().into_iter().flatten();
    entries
        .filter(|(_, entry)| entry["condition"] == "service_completed_successfully")
        .map(|(job, _)| format!("its wait for {job} to end"))
}
