//! Writes the Job that visits a node. A Job, unlike a bare pod, is deleted by the cluster once it has
//! ended, and so nothing stays even if we are killed.

use agent::HOME;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

/// The pod has the node's root directory here.
pub const HOST: &str = "/.layersize-host";
/// Only a pod of this class is admitted to a node under pressure.
pub const CRITICAL_CLASS: &str = "system-node-critical";
pub const DEADLINE_SECONDS: u16 = 1800;

/// This script ends once the line in the file `$0` has not changed for 20 s.
const STAY_WHILE_WANTED: &str =
    r#"while read -r beat <"$0"; [ "x$beat" != "$last" ]; do last=x$beat; sleep 20 || exit; done"#;
/// This script writes the line `$1` to that file.
const BEAT: &str = r#"echo "$1" >"$0""#;

pub struct Visitor<'a> {
    pub node: &'a str,
    /// The pod has one container for each.
    pub images: &'a [String],
    pub may_pull: bool,
    pub is_critical: bool,
}

pub fn beat_command(count: u64) -> Vec<String> {
    ["sh", "-c", BEAT, &beat_file(), &count.to_string()].map(String::from).into()
}

fn beat_file() -> String {
    format!("{HOME}/beat")
}

impl Visitor<'_> {
    pub fn pod(&self, metadata: ObjectMeta) -> Pod {
        let container = |(index, image): (usize, &String)| {
            json!({
                "name": format!("image-{index}"),
                "image": image,
                "imagePullPolicy": if self.may_pull { "IfNotPresent" } else { "Never" },
                "command": ["sh", "-c", STAY_WHILE_WANTED, beat_file()],
                "workingDir": "/",
                "env": [{"name": "LD_PRELOAD", "value": ""}],
                // A kubelet evicts others to make room for what a critical pod requests. The limit
                // keeps the walk from pushing others' files out of the node's cache.
                "resources": {
                    "requests": {"cpu": "0", "memory": "0", "ephemeral-storage": "0"},
                    "limits": {"memory": "256Mi"},
                },
                "securityContext": {
                    "runAsUser": 0,
                    "readOnlyRootFilesystem": true,
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"], "add": ["DAC_READ_SEARCH", "SYS_PTRACE"]},
                },
                "volumeMounts": [
                    {"name": "host", "mountPath": HOST, "readOnly": true, "recursiveReadOnly": "IfPossible"},
                    {"name": "agent", "mountPath": HOME},
                ],
            })
        };
        let spec = json!({
            "nodeName": self.node,
            "hostPID": true,
            "restartPolicy": "Never",
            "priorityClassName": self.is_critical.then_some(CRITICAL_CLASS),
            "tolerations": [{"operator": "Exists"}],
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "containers": Vec::from_iter(self.images.iter().enumerate().map(container)),
            "volumes": [
                {"name": "host", "hostPath": {"path": "/"}},
                {"name": "agent", "emptyDir": {"medium": "Memory"}},
            ],
        });
        Pod {
            metadata,
            spec: serde_json::from_value(spec).expect("it is a pod's spec"),
            status: None,
        }
    }
}

pub fn job_of(Pod { metadata, spec, .. }: Pod) -> Job {
    let template =
        PodTemplateSpec { metadata: Some(ObjectMeta { name: None, ..metadata.clone() }), spec };
    let spec = JobSpec {
        template,
        backoff_limit: Some(0),
        active_deadline_seconds: Some(DEADLINE_SECONDS.into()),
        ttl_seconds_after_finished: Some(0),
        ..JobSpec::default()
    };
    Job { metadata, spec: Some(spec), status: None }
}
