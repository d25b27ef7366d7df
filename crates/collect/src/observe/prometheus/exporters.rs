//! The exporters that put the kubelet's storage statistics into Prometheus, with the names of their
//! metrics and labels.

/// The labels under which an exporter names a pod, in order of preference.
///
/// Whatever scrapes an exporter adds labels that name the exporter's own pod, and Prometheus renames
/// a label that is in their way to `exported_...`. So only an exporter's own labels may be read.
#[derive(Clone, Copy, Debug)]
pub struct LabelNames {
    pub namespace: &'static [&'static str],
    pub pod: &'static [&'static str],
    pub uid: &'static [&'static str],
    pub node: &'static [&'static str],
    pub container: &'static [&'static str],
}

/// These are the labels of kube-state-metrics.
pub const PLAIN: LabelNames = LabelNames {
    namespace: &["exported_namespace", "namespace"],
    pod: &["exported_pod", "pod"],
    uid: &["uid"],
    node: &["exported_node", "node"],
    container: &["exported_container", "container"],
};

const OF_OPEN_TELEMETRY: LabelNames = LabelNames {
    namespace: &["k8s_namespace_name", "k8s.namespace.name"],
    pod: &["k8s_pod_name", "k8s.pod.name"],
    uid: &["k8s_pod_uid", "k8s.pod.uid"],
    node: &["k8s_node_name", "k8s.node.name"],
    container: &["k8s_container_name", "k8s.container.name"],
};

const OF_ANY_EXPORTER: LabelNames = LabelNames {
    namespace: &[
        "pod_namespace",
        "namespace_name",
        "exported_namespace",
        "namespace",
        "k8s_namespace_name",
        "k8s.namespace.name",
    ],
    pod: &["pod_name", "exported_pod", "pod", "k8s_pod_name", "k8s.pod.name"],
    uid: &["pod_uid", "uid"],
    node: &["node_name", "exported_node", "node", "k8s_node_name", "k8s.node.name"],
    container: &[
        "container_name",
        "exported_container",
        "container",
        "name",
        "k8s_container_name",
        "k8s.container.name",
    ],
};

#[derive(Clone, Copy)]
pub struct Exporter<'a> {
    /// The metric of a pod's use.
    pub pods: &'a str,
    pub labels: LabelNames,
    /// Whether `pods` has a series for each container, and so leaves emptyDirs out.
    pub is_per_container: bool,
    /// The metrics that add up to a container's use, without its emptyDirs.
    pub containers: &'a [&'a str],
    /// The metric of an emptyDir, which has a series for each container that mounts it.
    pub volumes: Option<&'a str>,
}

const OF_GKE: &str = "kubernetes_io:container_ephemeral_storage_used_bytes";

pub const KNOWN_EXPORTERS: [Exporter; 6] = [
    // These are the metrics of the exporter k8s-ephemeral-storage-metrics.
    Exporter {
        containers: &[
            "ephemeral_storage_container_rootfs_used_bytes",
            "ephemeral_storage_container_logs_used_bytes",
        ],
        volumes: Some("ephemeral_storage_container_volume_usage"),
        ..Exporter::of_pods(
            "ephemeral_storage_pod_usage",
            LabelNames {
                namespace: &["pod_namespace"],
                pod: &["pod_name"],
                uid: &[],
                node: &["node_name"],
                ..PLAIN
            },
        )
    },
    // These are the metrics of kube-summary-exporter.
    Exporter {
        containers: &[
            "kube_summary_container_rootfs_used_bytes",
            "kube_summary_container_logs_used_bytes",
        ],
        ..Exporter::of_pods(
            "kube_summary_pod_ephemeral_storage_used_bytes",
            LabelNames { container: &["name"], ..PLAIN },
        )
    },
    // OpenTelemetry's kubeletstats has one metric, which each kind of server spells its own way.
    Exporter::of_pods("k8s_pod_filesystem_usage_bytes", OF_OPEN_TELEMETRY),
    Exporter::of_pods("k8s_pod_filesystem_usage", OF_OPEN_TELEMETRY),
    Exporter::of_pods("k8s.pod.filesystem.usage", OF_OPEN_TELEMETRY),
    Exporter {
        is_per_container: true,
        containers: &[OF_GKE],
        ..Exporter::of_pods(
            OF_GKE,
            LabelNames {
                namespace: &["namespace_name"],
                pod: &["pod_name"],
                uid: &[],
                node: &["node_name"],
                container: &["container_name"],
            },
        )
    },
];

impl<'a> Exporter<'a> {
    const fn of_pods(pods: &'a str, labels: LabelNames) -> Self {
        Self { pods, labels, is_per_container: false, containers: &[], volumes: None }
    }

    pub fn is_known(self) -> bool {
        KNOWN_EXPORTERS.iter().any(|known| known.pods == self.pods)
    }

    /// Says whether the labels that a collector adds to a series are those of the pod that it is about.
    pub fn has_its_pods_labels(self) -> bool {
        !self.is_known() || self.labels.pod == OF_OPEN_TELEMETRY.pod
    }

    /// Returns the exporter whose metric of a pod's use is `metric`, even if we do not know it.
    pub fn named_by(metric: &'a str) -> Self {
        let known = KNOWN_EXPORTERS.into_iter().find(|known| known.pods == metric);
        // cAdvisor's metrics, and others with such a name, count a container's layer and logs at most.
        let is_per_container = metric.contains("container");
        known.unwrap_or(Self { is_per_container, ..Self::of_pods(metric, OF_ANY_EXPORTER) })
    }
}
