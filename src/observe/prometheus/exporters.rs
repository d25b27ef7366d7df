//! The exporters that put the kubelet's storage statistics into Prometheus, and the names of their
//! metrics.

#[derive(Clone, Copy)]
pub struct Exporter<'a> {
    /// The metric of a pod's total.
    pub pods: &'a str,
    /// The names of the metrics for a container's writable layer and for its logs, if the exporter
    /// has them.
    pub layers_and_logs: Option<[&'a str; 2]>,
    /// The metric of an emptyDir, which has a series for each container that mounts it.
    pub volumes: Option<&'a str>,
}

pub const KNOWN_EXPORTERS: [Exporter; 4] = [
    // These are the metrics of the exporter k8s-ephemeral-storage-metrics.
    Exporter {
        pods: "ephemeral_storage_pod_usage",
        layers_and_logs: Some([
            "ephemeral_storage_container_rootfs_used_bytes",
            "ephemeral_storage_container_logs_used_bytes",
        ]),
        volumes: Some("ephemeral_storage_container_volume_usage"),
    },
    // These are the metrics of kube-summary-exporter.
    Exporter {
        pods: "kube_summary_pod_ephemeral_storage_used_bytes",
        layers_and_logs: Some([
            "kube_summary_container_rootfs_used_bytes",
            "kube_summary_container_logs_used_bytes",
        ]),
        volumes: None,
    },
    // These are OpenTelemetry's kubeletstats, with and without the unit in the name.
    Exporter::of_pods("k8s_pod_filesystem_usage_bytes"),
    Exporter::of_pods("k8s_pod_filesystem_usage"),
];

impl<'a> Exporter<'a> {
    const fn of_pods(pods: &'a str) -> Self {
        Self { pods, layers_and_logs: None, volumes: None }
    }

    pub fn is_known(self) -> bool {
        KNOWN_EXPORTERS.iter().any(|known| known.pods == self.pods)
    }

    /// Returns the exporter whose metric of a pod's total is `metric`, even if we do not know it.
    pub fn named_by(metric: &'a str) -> Self {
        let known = KNOWN_EXPORTERS.into_iter().find(|known| known.pods == metric);
        known.unwrap_or(Self::of_pods(metric))
    }
}
