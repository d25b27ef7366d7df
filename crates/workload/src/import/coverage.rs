//! Decides, for every field of a pod's spec, whether it is converted into the workload file, cannot
//! change what the pod writes, or is reported to the user under `not_carried`. The fields are those
//! of Kubernetes 1.37.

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

/// Describes each thing that a security context allows and a workload file cannot reproduce.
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
pub fn added_capabilities(added: &Value) -> Option<String> {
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
