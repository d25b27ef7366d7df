//! Observes simulated clusters for a day, and holds `check` to what their kubelets reported.

use collect::cluster::PodStats;
use collect::observe::evictions::{Eviction, EvictionFinder};
use collect::observe::{RunningPod, Scope, Snapshot, Tally, WatchedPods};
use deploy::plan::{EditOptions, Plan, PlanInputs};
use deploy::sources::SourceFile;
use fastrand::Rng;
use jiff::Timestamp;
use model::diagnostic::Diagnostic;
use model::record::Record;
use model::sizing::{fill_requests, warnings};
use serde_json::{Value, from_value, json};
use units::{Bytes, Span};

const SECONDS_A_ROUND: u32 = 300;
const ROUNDS: u32 = 26 * 12;
const NODES: [&str; 3] = ["a", "b", "c"];
const MIB: u64 = 1 << 20;

struct Workload {
    namespace: &'static str,
    name: &'static str,
    has_an_injected_container: bool,
    usual: u64,
    pods: Vec<Pod>,
    /// The most that a kubelet reported of any of its pods, whether or not we heard it.
    reported: u64,
}

struct Pod {
    object: Value,
    running: RunningPod,
    /// The total and the statistics, once the kubelet has read the pod.
    figures: Option<(u64, PodStats)>,
}

struct Cluster {
    random: Rng,
    is_healthy: bool,
    workloads: Vec<Workload>,
    evictions: Vec<Eviction>,
    pods_made: u32,
}

fn time_of(round: u32) -> Timestamp {
    Timestamp::from_second((round * SECONDS_A_ROUND).into()).unwrap()
}

impl Cluster {
    fn new(seed: u64, is_healthy: bool) -> Self {
        let mut cluster = Self {
            random: Rng::with_seed(seed),
            is_healthy,
            workloads: Vec::new(),
            evictions: Vec::new(),
            pods_made: 0,
        };
        for (namespace, name) in
            [("ops", "agent"), ("blog", "web"), ("shop", "web"), ("shop", "db"), ("blog", "api")]
        {
            let random = &mut cluster.random;
            let (usual, has_an_injected_container) = (random.u64(1..3000) * MIB, random.bool());
            let replicas = if name == "agent" { NODES.len() } else { random.usize(1..=2) };
            let first_node = random.usize(..NODES.len());
            let mut workload = Workload {
                namespace,
                name,
                has_an_injected_container,
                usual,
                pods: Vec::new(),
                reported: 0,
            };
            for replica in 0..replicas {
                let pod =
                    cluster.new_pod(&workload, NODES[(first_node + replica) % NODES.len()], 0);
                workload.pods.push(pod);
            }
            cluster.workloads.push(workload);
        }
        cluster
    }

    fn new_pod(&mut self, workload: &Workload, node: &str, round: u32) -> Pod {
        self.pods_made += 1;
        let Workload { namespace, name, .. } = workload;
        let names = &["app", "proxy"][..1 + usize::from(workload.has_an_injected_container)];
        let each = |make: fn(&str) -> Value| names.iter().map(|name| make(name)).collect::<Value>();
        let owner = json!({"apiVersion": "v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": true});
        let pod_name = format!("{name}-{}", self.pods_made);
        let object = json!({
            "metadata": {"namespace": namespace, "name": pod_name, "uid": pod_name, "ownerReferences": [owner]},
            "spec": {"nodeName": node, "containers": each(|name| json!({"name": name, "image": "x:1"}))},
            "status": {
                "phase": "Running", "startTime": time_of(round),
                "containerStatuses": each(|name| json!({"name": name, "state": {"running": {}}})),
            },
        });
        let running = EvictionFinder::default().add_pod(from_value(object.clone()).unwrap());
        Pod { object, running, figures: None }
    }

    fn advance(&mut self, round: u32) {
        for mut workload in std::mem::take(&mut self.workloads) {
            let is_rolled_out = self.random.u32(..150) == 0;
            for index in 0..workload.pods.len() {
                let is_evicted = !self.is_healthy && self.random.u32(..2500) == 0;
                if is_evicted {
                    self.evict(&mut workload, index, round);
                }
                if is_evicted || is_rolled_out {
                    let node = workload.pods[index].running.node.clone().unwrap();
                    workload.pods[index] = self.new_pod(&workload, &node, round);
                }
                self.write(&mut workload, index);
            }
            self.workloads.push(workload);
        }
    }

    fn evict(&mut self, workload: &mut Workload, index: usize, round: u32) {
        let used = self.random.u64(1..40_000);
        workload.reported = workload.reported.max(used * MIB);
        let message = format!(
            "The node was low on resource: ephemeral-storage. Container app was using {used}Mi, request is 0"
        );
        let mut subject = workload.pods[index].object["metadata"].clone();
        subject["kind"] = "Pod".into();
        let event = json!({"metadata": {}, "reason": "Evicted", "involvedObject": subject, "message": message, "firstTimestamp": time_of(round)});
        let mut finder = EvictionFinder::default();
        finder.add_event(from_value(event).unwrap());
        self.evictions.extend(finder.finish(&Scope::default()).evictions);
    }

    /// Lets a pod's size wander, with a rare spike of one round in any of its containers.
    fn write(&mut self, workload: &mut Workload, index: usize) {
        let pod = &mut workload.pods[index];
        let is_usual = pod.figures.as_ref().is_some_and(|(total, _)| *total <= 2 * workload.usual);
        if is_usual && self.random.u32(..20) > 0 {
            return;
        }
        let mut total = 0;
        let layers = pod.running.spec.containers.iter().map(|container| {
            let factor = if self.random.u32(..10) == 0 { self.random.u64(3..30) } else { 1 };
            let bytes = self.random.u64(..=workload.usual) * factor;
            total += bytes;
            json!({"name": container.name, "rootfs": {"usedBytes": bytes, "inodesUsed": 14}})
        });
        let stats =
            json!({"podRef": {"uid": pod.running.uid}, "containers": layers.collect::<Value>()});
        pod.figures = Some((total, from_value(stats).unwrap()));
        workload.reported = workload.reported.max(total);
    }

    fn observe(&mut self) -> Record {
        let scope = Scope::default();
        let mut watched = WatchedPods::new(
            &scope,
            None,
            Tally::over(Span::seconds((ROUNDS * SECONDS_A_ROUND).into())),
        );
        let failing = self.random.choice(NODES).filter(|_| !self.is_healthy && self.random.bool());
        let outage_begins = self.random.u32(..ROUNDS);
        let outage = outage_begins..outage_begins + self.random.u32(1..200);
        for round in 0..ROUNDS {
            self.advance(round);
            let now = time_of(round);
            let pods = || self.workloads.iter().flat_map(|workload| &workload.pods);
            let snapshot = Snapshot {
                pods: pods().map(|pod| pod.running.clone()).collect(),
                evictions: self.evictions.clone(),
                unexplained: Default::default(),
                why_no_events: None,
            };
            watched.update(&snapshot, now);
            for node in watched.nodes_to_ask(now) {
                if failing == Some(&node) && outage.contains(&round) {
                    watched.failed_nodes.insert(node, "it failed".into());
                    continue;
                }
                let on_the_node = pods().filter(|pod| pod.running.node.as_ref() == Some(&node));
                on_the_node
                    .flat_map(|pod| &pod.figures)
                    .for_each(|(_, stats)| watched.read(stats, now));
            }
        }
        let mut record = watched.finish().into_record().unwrap();
        fill_requests(&mut record).unwrap();
        record
    }
}

/// Returns a manifest that lacks the injected container, and may lack its namespace.
fn manifest_of(workload: &Workload, random: &mut Rng) -> SourceFile {
    let container_name = if random.u32(..5) == 0 { "renamed" } else { "app" };
    let mut container = json!({"name": container_name, "image": "x:1"});
    if random.bool() {
        container["resources"]["requests"]["ephemeral-storage"] =
            format!("{}Mi", random.u64(1..30_000)).into();
    }
    let mut object = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": workload.name},
        "spec": {"selector": {}, "template": {"spec": {"containers": [container]}}},
    });
    if random.u32(..4) > 0 {
        object["metadata"]["namespace"] = workload.namespace.into();
    }
    SourceFile::of_yaml("app.yaml", &format!("{object:#}")).unwrap()
}

/// Returns the pod's request if `check` passes on `file`.
fn request_that_passes(records: &[Record], file: &SourceFile) -> Option<Bytes> {
    let inputs = PlanInputs::new(records, &Default::default()).unwrap();
    let passes = Plan::new(&inputs, std::slice::from_ref(file)).ok()?.judge().unwrap().passes();
    let pod = file.sources[0].pods().remove(0).unwrap();
    passes.then(|| pod.total_request().unwrap_or_default())
}

fn after_apply(records: &[Record], file: &SourceFile, may_lower: bool) -> Option<SourceFile> {
    let inputs = PlanInputs::new(records, &Default::default()).unwrap();
    let options = EditOptions { may_lower, ..Default::default() };
    let edit = Plan::new(&inputs, std::slice::from_ref(file)).ok()?.edit(&options).unwrap();
    Some(
        SourceFile::of_yaml(
            &file.name,
            edit.files.first().map_or(&file.text, |edited| &edited.new),
        )
        .unwrap(),
    )
}

#[test]
fn a_check_that_passes_covers_all_that_a_kubelet_reported() {
    let (mut passed, mut failed) = (0, 0);
    for seed in 0..40 {
        let mut cluster = Cluster::new(seed, false);
        let records = [cluster.observe()];
        for workload in &cluster.workloads {
            let before = manifest_of(workload, &mut cluster.random);
            let after = after_apply(&records, &before, cluster.random.bool());
            for file in [before].into_iter().chain(after) {
                let Some(request) = request_that_passes(&records, &file) else {
                    failed += 1;
                    continue;
                };
                passed += 1;
                assert!(request.0 >= workload.reported, "seed {seed}: {request} for {}", file.text);
            }
        }
    }
    assert!(passed > 50 && failed > 50, "{passed} passed, and {failed} failed");
}

#[test]
fn a_healthy_cluster_has_a_doubt_in_fewer_than_one_workload_in_twenty() {
    let (mut workloads, mut in_doubt) = (0, 0);
    for seed in 0..30 {
        let records = [Cluster::new(seed, true).observe()];
        let doubts =
            Vec::from_iter(warnings(&records).unwrap().into_iter().filter(Diagnostic::is_doubt));
        for pod in &records[0].pods {
            workloads += 1;
            let mut subjects = doubts.iter().flat_map(|doubt| &doubt.subject);
            in_doubt += usize::from(subjects.any(|subject| pod.services.contains(subject)));
        }
    }
    assert!(workloads == 150 && in_doubt * 20 < workloads, "{in_doubt} of {workloads}");
}
