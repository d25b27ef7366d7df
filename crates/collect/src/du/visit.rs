//! Runs our pod on the node, puts the questions to the agent in it, and removes it.

use std::path::PathBuf;
use std::time::Duration;

use agent::{DescribeNode, HOME, SizeAreas};
use deploy::sources::listed;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ContainerStatus, NodeStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use model::record::Failure;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use units::Platform;

use super::account::Account;
use super::images::candidates;
use super::manifest::{CRITICAL_CLASS, DEADLINE_SECONDS, HOST, Visitor, beat_command, job_of};
use super::owners::{NodePod, Ownership};
use crate::backend::Bundle;
use crate::backend::kubernetes::pod_agent::{PodAgent, choose_agents};
use crate::backend::kubernetes::{is_hopeless, with_opt_outs};
use crate::backend::owner::{Claim, RUN};
use crate::cluster::{Cluster, ClusterError, ExecInput, Selection, amount_in, has_disk_pressure};
use crate::observe::{RunningPod, Scope};

const TIME_TO_START: Duration = Duration::from_secs(120);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_millis(300);
const TIME_BETWEEN_BEATS: Duration = Duration::from_secs(4);
const ITEMS_OF_AN_ENTRY: usize = 5;
const ITEMS_OF_ONE_PODS_ENTRY: usize = 20;

/// The words by which a refusal shows its cause, each with what helps. The first that it holds is taken.
const ADVICE: [(&str, &str); 4] = [
    ("is forbidden: User", "layersize's docs/du-role.yaml has the rights that du needs"),
    (
        "PodSecurity",
        "The pod needs a hostPath and hostPID: give -n a namespace that is privileged, such as kube-system",
    ),
    (
        "scopes",
        "Under pressure the pod must be critical, which this cluster may allow only with -n kube-system",
    ),
    ("", "-n names another namespace for the pod, such as kube-system"),
];

pub struct DuRequest {
    pub node: String,
    /// The namespace and the name of the one pod to show.
    pub pod: Option<(String, String)>,
    pub depth: Option<usize>,
    pub image: Option<String>,
    pub agent: Option<PathBuf>,
}

impl DuRequest {
    /// Returns the one pod to show, if the user named one.
    fn pod_among<'a>(&self, pods: &'a [NodePod]) -> Result<Option<&'a RunningPod>, DuError> {
        let Some((namespace, name)) = &self.pod else { return Ok(None) };
        let mut pods = pods.iter().map(|one| &one.pod);
        let pod = pods.find(|pod| pod.namespace == *namespace && pod.name == *name);
        pod.map(Some).ok_or_else(|| DuError::NoSuchPod(format!("{namespace}/{name}")))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DuError {
    #[error("{0}")]
    Cluster(ClusterError),
    #[error("{error}. {advice}")]
    Refused { error: ClusterError, advice: &'static str },
    #[error("cannot put layersize on the node: {0}")]
    Agent(String),
    #[error("the node has no pod {0}")]
    NoSuchPod(String),
    #[error(
        "the node is under pressure and has no room for one more pod, so ours would evict another: delete or move one first"
    )]
    NoRoom,
    #[error(
        "{cause}. Give --image one that has sh, sleep, head and chmod, and that you trust with the whole node. The node has: {on_node}"
    )]
    NoImage { cause: String, on_node: String },
    #[error("our pod did not run: {0}")]
    DidNotRun(String),
    #[error("{0}")]
    InPod(Failure),
    #[error("interrupted")]
    Interrupted,
}

impl From<ClusterError> for DuError {
    fn from(error: ClusterError) -> Self {
        let message = error.to_string();
        let advice = ADVICE.iter().find(|(words, _)| message.contains(words));
        match advice.filter(|_| matches!(error.status(), Some(400 | 403 | 422))) {
            Some((_, advice)) => Self::Refused { error, advice },
            None => Self::Cluster(error),
        }
    }
}

/// `say` is told what will be created, before it is.
pub async fn account_for_node(
    cluster: &Cluster,
    request: &DuRequest,
    say: &dyn Fn(&str),
    interrupt: &CancellationToken,
) -> Result<Account, DuError> {
    let mut status = cluster.node(&request.node).await?.status.unwrap_or_default();
    loop {
        let visit = Visit { cluster, request, claim: Claim::for_a_new_run(), status: &status, say };
        let outcome = interrupt.run_until_cancelled(visit.run()).await;
        let outcome = outcome.unwrap_or(Err(DuError::Interrupted));
        if let Err(error) = visit.leave().await
            && error.status() != Some(403)
        {
            say(&format!("The Job {} will go by itself, since we {error}", visit.name()));
        }
        if has_disk_pressure(&status)
            || !matches!(outcome, Err(DuError::DidNotRun(_) | DuError::InPod(_)))
        {
            return outcome;
        }
        status = cluster.node(&request.node).await?.status.unwrap_or_default();
        if !has_disk_pressure(&status) {
            return outcome;
        }
        say("The node has come under pressure meanwhile.");
    }
}

struct Visit<'a> {
    cluster: &'a Cluster,
    request: &'a DuRequest,
    claim: Claim,
    status: &'a NodeStatus,
    say: &'a dyn Fn(&str),
}

impl Visit<'_> {
    fn name(&self) -> String {
        format!("layersize-{}-du", self.claim.id)
    }

    async fn run(&self) -> Result<Account, DuError> {
        let info = self.status.node_info.as_ref();
        let platform = info.map(|info| Platform::new(&info.operating_system, &info.architecture));
        let agents = choose_agents(platform.as_ref(), self.request.agent.as_deref())
            .map_err(DuError::Agent)?;
        let pods = self.pods_of_the_node().await?;
        self.request.pod_among(&pods)?;
        self.create_job(&pods).await?;
        let (pod, containers) = self.wait_for_containers().await?;

        let argv = agents[0].argv(HOME);
        let mut cause = String::new();
        for container in &containers {
            let agent = PodAgent::new(self.cluster, &pod, container, &argv);
            tokio::select! {
                never = self.beat(&pod, container) => match never {},
                outcome = self.work_with(&agent, &agents, &pod) => match outcome {
                    Ok(account) => return account,
                    Err(failure) => cause = failure.message,
                },
            }
        }
        Err(self.no_image(format!("no image could take the agent in ({cause:.300})")))
    }

    /// The outer error means that this container's image will not do.
    async fn work_with(
        &self,
        agent: &PodAgent<'_>,
        agents: &[Bundle],
        own_pod: &str,
    ) -> Result<Result<Account, DuError>, Failure> {
        agent.deliver(agents).await?;
        Ok(self.ask(agent, own_pod).await)
    }

    async fn ask(&self, agent: &PodAgent<'_>, own_pod: &str) -> Result<Account, DuError> {
        let limit = Duration::from_secs(DEADLINE_SECONDS.into());
        let layout = agent
            .ask(DescribeNode { host: HOST.into() }, None, limit)
            .await
            .map_err(DuError::InPod)?;
        // The pods are listed again, so that none that the layout shows is too new to have a name.
        let pods = self.pods_of_the_node().await?;
        let ownership = Ownership::of(&layout, &pods, own_pod);
        let listed =
            if self.request.pod.is_some() { ITEMS_OF_ONE_PODS_ENTRY } else { ITEMS_OF_AN_ENTRY };
        let question = SizeAreas {
            host: HOST.into(),
            disks: layout.disks.clone(),
            areas: ownership.areas.iter().map(|(path, _)| path.clone()).collect(),
            listed,
            depth: self.request.depth,
        };
        let disks = agent.ask(question, None, limit).await.map_err(DuError::InPod)?;
        let mut account = Account::of(&self.request.node, &layout, &ownership, disks, listed);
        account.has_pressure = has_disk_pressure(self.status);
        if let Some(pod) = self.request.pod_among(&pods)? {
            account.narrow_to(pod);
        }
        Ok(account)
    }

    async fn pods_of_the_node(&self) -> Result<Vec<NodePod>, ClusterError> {
        let scope = Scope { node: Some(self.request.node.clone()), ..Scope::default() };
        let mut pods = Vec::new();
        let keep = |pod| pods.push(NodePod::of(pod));
        self.cluster.list("list the node's pods", &scope.selection_of_pods()?, keep).await?;
        Ok(pods)
    }

    async fn create_job(&self, pods: &[NodePod]) -> Result<(), DuError> {
        let images = match &self.request.image {
            Some(image) => vec![image.clone()],
            None => candidates(self.status.images.as_deref().unwrap_or_default(), pods),
        };
        if images.is_empty() {
            return Err(
                self.no_image("no image on the node is official or the cluster's own".into())
            );
        }
        let is_critical = has_disk_pressure(self.status);
        let live_pods = pods.iter().filter(|one| !one.pod.has_ended).count() as u64;
        let most_pods = amount_in(self.status.allocatable.as_ref(), "pods");
        if is_critical && most_pods.is_some_and(|most| live_pods >= most.0) {
            return Err(DuError::NoRoom);
        }
        let class = if is_critical {
            format!(" It is {CRITICAL_CLASS}, since the node is under pressure.")
        } else {
            String::new()
        };
        (self.say)(&format!(
            "Creating the Job {}/{}, with one pod on {} that sees its files and processes, as root. It runs {}.{class}",
            self.cluster.namespace,
            self.name(),
            self.request.node,
            images.join(", ")
        ));
        let may_pull = self.request.image.is_some();
        let visitor = Visitor { node: &self.request.node, images: &images, may_pull, is_critical };
        let pod = visitor.pod(with_opt_outs(ObjectMeta {
            name: Some(self.name()),
            labels: Some([(RUN.to_owned(), self.claim.id.clone())].into()),
            annotations: Some(self.claim.labels(false).into_iter().collect()),
            ..ObjectMeta::default()
        }));
        // Admission refuses a Job's pod only to the controller, where we would not hear of it.
        self.cluster.rehearse("create the pod", &pod).await?;
        let cluster = self.cluster.clone();
        Ok(self
            .claim
            .shielded(async move { cluster.create("create the Job", &job_of(pod)).await })
            .await?)
    }

    fn no_image(&self, cause: String) -> DuError {
        let images = self.status.images.iter().flatten();
        let names = images.filter_map(|image| image.names.as_ref()?.last().cloned());
        DuError::NoImage { cause, on_node: listed(names.collect()) }
    }

    async fn own_pod(&self) -> Result<Option<Pod>, ClusterError> {
        let selection = Selection {
            namespace: Some(self.cluster.namespace.clone()),
            labels: Some(format!("{RUN}={}", self.claim.id)),
            fields: None,
        };
        let mut found = None;
        self.cluster.list("look for our pod", &selection, |pod| found = Some(pod)).await?;
        Ok(found)
    }

    /// Returns the name of our pod, and those of its containers that run.
    async fn wait_for_containers(&self) -> Result<(String, Vec<String>), DuError> {
        let deadline = Instant::now() + TIME_TO_START;
        let mut was_made = false;
        while Instant::now() < deadline {
            sleep(TIME_BETWEEN_LOOKS).await;
            let Some(pod) = self.own_pod().await? else {
                if was_made {
                    return Err(self.no_image("our pod ended at once".into()));
                }
                continue;
            };
            was_made = true;
            let status = pod.status.unwrap_or_default();
            if status.phase.as_deref() == Some("Failed")
                && let Some(message) = status.message
            {
                return Err(DuError::DidNotRun(message));
            }
            let containers = status.container_statuses.unwrap_or_default();
            let runs = |one: &&ContainerStatus| {
                one.state.as_ref().is_some_and(|state| state.running.is_some())
            };
            let running: Vec<_> =
                containers.iter().filter(runs).map(|one| one.name.clone()).collect();
            if !running.is_empty() {
                return Ok((pod.metadata.name.unwrap_or_default(), running));
            }
            let causes: Option<Vec<_>> = containers.iter().map(why_it_will_not_run).collect();
            if let Some(cause) = causes.and_then(|causes| causes.into_iter().next()) {
                return Err(
                    self.no_image(format!("no container of ours could start ({cause:.300})"))
                );
            }
        }
        let cause = if was_made {
            "the kubelet has not started it"
        } else {
            "the Job's controller has not made it"
        };
        Err(DuError::DidNotRun(format!(
            "{cause} in {} s. `kubectl get events -n {}` says why",
            TIME_TO_START.as_secs(),
            self.cluster.namespace
        )))
    }

    /// Tells the pod again and again that we still want it.
    async fn beat(&self, pod: &str, container: &str) -> std::convert::Infallible {
        loop {
            let command = beat_command(fastrand::u64(..));
            let once = async {
                self.cluster
                    .exec(pod, container, &command)
                    .await?
                    .finish(ExecInput::default(), drop)
                    .await
            };
            let _ = tokio::join!(
                tokio::time::timeout(TIME_BETWEEN_BEATS * 2, once),
                sleep(TIME_BETWEEN_BEATS)
            );
        }
    }

    async fn leave(&self) -> Result<(), ClusterError> {
        self.claim.wait_for_creations().await;
        self.cluster.delete::<Job>("delete the Job", &self.name(), None).await?;
        let deadline = Instant::now() + self.cluster.timeout;
        while self.own_pod().await?.is_some() && Instant::now() < deadline {
            sleep(TIME_BETWEEN_LOOKS).await;
        }
        Ok(())
    }
}

fn why_it_will_not_run(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    let of_end = state.terminated.as_ref().map(|end| end.message.as_ref().or(end.reason.as_ref()));
    let of_wait =
        state.waiting.as_ref().filter(|wait| is_hopeless(wait)).map(|wait| wait.message.as_ref());
    of_end.or(of_wait).map(|cause| cause.cloned().unwrap_or_default())
}
