//! Decides, for every field of a pod's spec or a Compose service, whether it is converted, cannot
//! change what is written, or is listed under `not_carried`. A pod's fields are those of
//! Kubernetes 1.37.

use serde_json::Value;

use super::fields::{is_true, is_unset};

/// Sorts the fields of one Kubernetes type by what importing does with them. Names are separated by
/// spaces. A field that is not named here is reported to the user as not converted, since nobody
/// has decided that it cannot matter.
pub struct Coverage {
    /// The fields that the importer converts. The code that reads one reports any value that it
    /// cannot convert.
    carried: &'static str,
    /// The fields that cannot change what is written.
    harmless: &'static str,
    /// The fields that are reported as not converted if they are set, each with the words that
    /// describe it to the user.
    listed: &'static [(&'static str, &'static str)],
}

pub const POD: Coverage = Coverage {
    carried: "automountServiceAccountToken containers hostAliases hostname hostnameOverride \
        initContainers restartPolicy runtimeClassName securityContext serviceAccount \
        serviceAccountName subdomain volumes",
    harmless: "activeDeadlineSeconds affinity dnsConfig dnsPolicy enableServiceLinks \
        evictionResponders hostUsers imagePullSecrets nodeName nodeSelector os overhead \
        preemptionPolicy priority priorityClassName readinessGates resources schedulerName \
        schedulingGates schedulingGroup setHostnameAsFQDN terminationGracePeriodSeconds \
        tolerations topologySpreadConstraints",
    listed: &[
        ("ephemeralContainers", "its ephemeral containers"),
        ("hostIPC", "the node's IPC namespace"),
        ("hostNetwork", "the node's network"),
        ("hostPID", "its view of the node's processes"),
        ("resourceClaims", "the devices that it claims"),
        ("shareProcessNamespace", "its containers' view of each other's processes"),
    ],
};

pub const CONTAINER: Coverage = Coverage {
    carried: "args command env envFrom image lifecycle livenessProbe name ports readinessProbe \
        resources restartPolicy securityContext startupProbe volumeMounts workingDir",
    harmless: "imagePullPolicy resizePolicy restartPolicyRules stdinOnce terminationMessagePath \
        terminationMessagePolicy tty",
    listed: &[("stdin", "its open standard input"), ("volumeDevices", "its block devices")],
};

/// The fields of a pod's or a container's security context. A field that only restricts a process
/// is harmless, since a process without the restriction can write at least as much.
const SECURITY_CONTEXT: Coverage = Coverage {
    carried: "appArmorProfile capabilities fsGroup procMount readOnlyRootFilesystem runAsGroup \
        runAsUser seccompProfile supplementalGroups",
    harmless: "allowPrivilegeEscalation fsGroupChangePolicy runAsNonRoot seLinuxChangePolicy \
        seLinuxOptions supplementalGroupsPolicy",
    listed: &[
        ("privileged", "its privileges"),
        ("sysctls", "its sysctls"),
        ("windowsOptions", "its Windows options"),
    ],
};

/// The kinds of volume that the importer can reproduce. Every other kind, such as `hostPath`,
/// `nfs`, `csi`, `image`, `gitRepo` or a cloud provider's disk, holds data from outside the pod, so
/// its contents are reported as missing.
pub const CARRIED_VOLUMES: &str =
    "configMap downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret";

pub const VOLUME_MOUNT: Coverage = Coverage {
    carried: "mountPath name subPath subPathExpr",
    // `mountPropagation` has an effect only with a host path or a privileged container, and the
    // user is warned of each of those already.
    harmless: "bindMountOptions mountPropagation readOnly recursiveReadOnly",
    listed: &[],
};

pub const PROBE: Coverage = Coverage {
    carried: "exec failureThreshold grpc httpGet initialDelaySeconds periodSeconds tcpSocket",
    harmless: "successThreshold terminationGracePeriodSeconds timeoutSeconds",
    listed: &[],
};

pub const LIFECYCLE: Coverage = Coverage {
    carried: "postStart",
    // These act only when the container is about to be removed, with all that it wrote.
    harmless: "preStop stopSignal",
    listed: &[],
};

pub const POST_START: Coverage = Coverage {
    carried: "exec",
    // The kubelet does not run a `tcpSocket` hook.
    harmless: "sleep tcpSocket",
    listed: &[("httpGet", "its postStart hook over HTTP")],
};

/// The capabilities that Docker and containerd give to every container, so that to add one changes
/// nothing.
const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD \
    NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";

impl Coverage {
    /// Describes each field of `object` that is set, and is neither converted nor harmless.
    pub fn omissions(&self, object: &Value) -> Vec<String> {
        let mut phrases = Vec::new();
        for (field, value) in object.as_object().into_iter().flatten() {
            if is_unset(value) || is_among(self.carried, field) || is_among(self.harmless, field) {
                continue;
            }
            phrases.push(match self.listed.iter().find(|(name, _)| name == field) {
                Some((_, phrase)) => (*phrase).to_owned(),
                None => format!("its `{field}`, which layersize does not know"),
            });
        }
        phrases
    }
}

/// Describes what a security context allows, and a workload cannot carry.
pub fn security_omissions(context: &Value) -> Vec<String> {
    let mut phrases = SECURITY_CONTEXT.omissions(context);
    // A privileged container has all the rights that are checked below, and is already reported as
    // privileged.
    if is_true(&context["privileged"]) {
        return phrases;
    }
    phrases.extend(added_capabilities(&context["capabilities"]["add"]));
    for profile in ["seccompProfile", "appArmorProfile"] {
        if context[profile]["type"] == "Unconfined" {
            phrases.push(format!("its unconfined {profile}"));
        }
    }
    if context["procMount"] == "Unmasked" {
        phrases.push("its unmasked /proc".to_owned());
    }
    phrases
}

/// Describes, for a warning, those capabilities in the list `added` that a container lacks by
/// default. Returns `None` if there are none.
fn added_capabilities(added: &Value) -> Option<String> {
    let names = added.as_array()?.iter().filter_map(Value::as_str);
    let is_extra = |name: &&str| {
        !is_among(DEFAULT_CAPABILITIES, name.to_ascii_uppercase().trim_start_matches("CAP_"))
    };
    let extra: Vec<_> = names.filter(is_extra).collect();
    if extra.is_empty() {
        return None;
    }
    Some(format!("its added capabilities ({})", extra.join(", ")))
}

/// Says whether `name` is one of `names`, which are separated by spaces.
pub fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// The keys of a Compose service that are converted into the workload file.
const CARRIED_COMPOSE_KEYS: &str = "build command container_name entrypoint env_file environment \
    extra_hosts group_add healthcheck hostname image links mem_limit networks read_only runtime \
    tmpfs user volumes working_dir";
/// The keys that cannot change what a container writes.
const HARMLESS_COMPOSE_KEYS: &str = "annotations attach cap_drop cpu_count cpu_percent cpu_period \
    cpu_quota cpu_shares cpus cpuset develop dns dns_opt dns_search domainname expose init \
    label_file labels logging mac_address mem_reservation mem_swappiness memswap_limit \
    oom_score_adj pids_limit ports pre_stop profiles pull_policy pull_refresh_after restart scale \
    stop_grace_period stop_signal tty";

/// Describes each key of a Compose service that can change what it writes, and that a workload file
/// cannot express. A key that this module does not know counts as one. `root` is the whole Compose
/// file.
pub fn compose_omissions(fields: &Value, root: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    for (key, value) in fields.as_object().into_iter().flatten() {
        let is_settled =
            is_among(CARRIED_COMPOSE_KEYS, key) || is_among(HARMLESS_COMPOSE_KEYS, key);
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
