//! Pods and their kubelets' figures, for the fake API server to serve to `observe`.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::api_server::{ApiServer, Reply, Request};
use super::{MIB, Ran, Sandbox, wait_until};

/// A running pod in `evals`, with the MiB in each container's layer and in each volume.
#[derive(Clone)]
pub struct FakePod {
    pub object: Value,
    pub layers: Vec<(&'static str, u64)>,
    pub volumes: Vec<(&'static str, u64)>,
    /// The inodes in each layer.
    pub inodes: u64,
}

impl FakePod {
    pub fn new(name: &str, layers: &[(&'static str, u64)]) -> Self {
        let each =
            |make: fn(&str) -> Value| layers.iter().map(|one| make(one.0)).collect::<Value>();
        let containers = each(|name| json!({"name": name, "image": "web:1"}));
        let statuses = each(|name| json!({"name": name, "state": {"running": {}}}));
        let object = json!({
            "metadata": {"name": name, "namespace": "evals", "uid": name},
            "spec": {"nodeName": "n1", "containers": containers},
            "status": {"phase": "Running", "containerStatuses": statuses},
        });
        Self { object, layers: layers.to_vec(), volumes: Vec::new(), inodes: 0 }
    }

    /// Sets the field at `path`, whose parts are divided by dots.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self.object, |parent, key| &mut parent[key]) = value.into();
        self
    }

    pub fn owned_by(self, kind: &str, name: &str) -> Self {
        self.with("metadata.ownerReferences", controller(kind, name))
    }

    fn stats(&self) -> Value {
        let layers = self.layers.iter();
        let layers =
            layers.map(|(name, mib)| json!({"name": name, "rootfs": {"usedBytes": mib * MIB, "inodesUsed": self.inodes}}));
        let volumes =
            self.volumes.iter().map(|(name, mib)| json!({"name": name, "usedBytes": mib * MIB}));
        json!({
            "podRef": {"uid": self.object["metadata"]["uid"]},
            "containers": layers.collect::<Value>(),
            "volume": volumes.collect::<Value>(),
        })
    }
}

pub fn controller(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true}])
}

pub fn summary_of(pods: &[FakePod], node: &str) -> Value {
    let on_node = pods.iter().filter(|pod| pod.object["spec"]["nodeName"] == node);
    json!({"pods": on_node.map(FakePod::stats).collect::<Value>()})
}

/// Serves the next of `rounds` each time that pods are listed, and then stays with the last.
/// `intercept` may answer any request first.
pub fn serve_rounds(
    rounds: Vec<Vec<FakePod>>,
    intercept: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> ApiServer {
    let lists = AtomicUsize::new(0);
    ApiServer::start(move |request| {
        if let Some(reply) = intercept(request) {
            return reply;
        }
        let is_a_list = request.path.ends_with("/pods");
        let count = lists.fetch_add(is_a_list.into(), Ordering::SeqCst) + usize::from(is_a_list);
        let pods = &rounds[count.clamp(1, rounds.len()) - 1];
        match request.of_kubelet() {
            Some((node, _)) => Reply::Json(summary_of(pods, node)),
            None if is_a_list => {
                request.page_of(&Vec::from_iter(pods.iter().map(|pod| pod.object.clone())))
            }
            None => request.page_of(&[]),
        }
    })
}

/// Returns the event by which a kubelet says that it evicted the pod `name`, whose UID is `uid`.
pub fn eviction(name: &str, uid: &str, message: &str) -> Value {
    let pod = json!({"kind": "Pod", "namespace": "evals", "name": name, "uid": uid});
    json!({"metadata": {"namespace": "evals", "name": uid}, "reason": "Evicted", "involvedObject": pod, "message": message})
}

/// Returns an `intercept` that serves each list of objects at the path that ends in its resource.
pub fn serving(
    lists: Vec<(&'static str, Vec<Value>)>,
) -> impl Fn(&Request) -> Option<Reply> + Send + Sync {
    move |request| {
        let (_, objects) = lists.iter().find(|(resource, _)| request.path.ends_with(resource))?;
        Some(request.page_of(objects))
    }
}

/// Returns a StatefulSet of the image `web:1`. `containers` are their further keys, under their names.
pub fn stateful_set(metadata: &str, containers: &[(&str, &str)]) -> String {
    let container = |(name, keys): &(&str, &str)| {
        format!("        - name: {name}\n          image: web:1\n          {keys}\n")
    };
    let containers: String = containers.iter().map(container).collect();
    format!(
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {{{metadata}}}\nspec:\n  selector: {{}}\n  \
         template:\n    spec:\n      containers:\n{containers}"
    )
}

impl Sandbox {
    /// With `r.json`, an observation of one round in all namespaces.
    #[track_caller]
    pub fn observing(pods: Vec<FakePod>, lists: Vec<(&'static str, Vec<Value>)>) -> Self {
        let sandbox = Self::with_cluster(&serve_rounds(vec![pods], serving(lists)));
        sandbox.run("observe -A --for 1ms --out r.json").exits(0);
        sandbox
    }

    /// Observes into `r.json` until `server` has served `rounds` whole rounds, and then interrupts.
    pub fn observe_rounds(&self, server: &ApiServer, rounds: usize) -> Ran {
        let running = self.spawn("observe --for 1h --interval 1ms --out r.json --format json");
        wait_until("the rounds", || {
            server.requests().iter().filter(|one| one.path.ends_with("/pods")).count() > rounds
        });
        running.signal(rustix::process::Signal::INT);
        running.finish()
    }
}

/// Returns the name and the peak in MiB of each entry of a result's `pods` or `services`.
pub fn peaks(list: &Value) -> Vec<(&str, u64)> {
    let entries = list.as_array().unwrap().iter();
    entries
        .map(|one| (one["name"].as_str().unwrap(), super::number(&one["on_disk"]["peak"]) / MIB))
        .collect()
}
