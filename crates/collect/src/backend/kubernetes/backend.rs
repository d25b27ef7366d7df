//! One run in one cluster, and each of its pods, from its creation to the start of its containers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use agent::{Accounts, ContainerFacts, DescribeContainer, HOME, Proceed, View};
use futures_util::future::join_all;
use model::record::{EngineRecord, Failure, FailureKind, Node, NodeFacts};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use units::Percent;
use workload::{Pod, Service, VolumeKind, Workload};

use super::admission::{Admitted, create_pod, with_advice};
use super::container::{ContainerState, PodContainer, follow_pod};
use super::context::ClusterContext;
use super::layout::{HOSTS_FILE, Layout, SETUP_CONTAINER, dns_label, mount_point};
use super::objects::{CreatedPod, RunObjects};
use super::options::KubernetesOptions;
use super::refusals::{Refusal, require_supported, unsupported_user};
use super::sandbox::ClusterSandbox;
use super::{manifest, network, node, pod_agent};
use crate::backend::{
    AgentLink, Backend, Bundle, FileAccess, ImageFacts, PodSandbox, ProgressListener, Sandbox,
    staging,
};
use crate::payload::{Archive, FileSource};

/// We give up on an image's entrypoint once this many of its containers in a row have ended before
/// we could look into them.
const MAX_MISSED_CONTAINERS: u32 = 5;

pub struct Kubernetes<'a>(ClusterContext<'a>);

impl<'a> Kubernetes<'a> {
    /// Checks that the workload can run in a cluster, and chooses the executable that we will copy
    /// into its pods. Nothing is created in the cluster yet.
    pub fn prepare(
        objects: &'a RunObjects,
        workload: &'a Workload,
        options: &'a KubernetesOptions,
        progress: &'a dyn ProgressListener,
    ) -> Result<Self, Refusal> {
        require_supported(workload)?;
        let stated_threshold = workload.node.as_ref().map(|node| node.eviction_threshold);
        Ok(Self(ClusterContext {
            objects,
            options,
            progress,
            workload,
            eviction_threshold: stated_threshold.unwrap_or(Percent::FIFTEEN),
            agents: pod_agent::choose_agents(options.platform.as_ref(), options.agent.as_deref())
                .map_err(Refusal::Agent)?,
            images: Default::default(),
            node: Default::default(),
            removals: Default::default(),
        }))
    }
}

impl Backend for Kubernetes<'_> {
    fn engine(&self) -> EngineRecord {
        EngineRecord {
            name: Some("Kubernetes".to_owned()),
            version: self.0.objects.cluster.version.clone(),
            // The driver can be stated without asking, since outside gVisor we refuse to measure a
            // container whose root is not an overlay.
            storage_driver: "overlayfs".to_owned(),
            ..EngineRecord::default()
        }
    }

    fn node(&self) -> Option<Node> {
        self.0.node.get().cloned()
    }

    fn image_of(&self, service: &Service) -> ImageFacts {
        self.0.images.borrow().get(&service.name).cloned().unwrap_or_default()
    }

    async fn open<'a>(&'a self, pod: &'a Pod<'a>) -> Result<impl PodSandbox + 'a, Failure> {
        // Earlier pods must be gone first, or they would still count against a quota.
        join_all(self.0.removals.take()).await;
        ClusterPod::open(&self.0, pod).await
    }
}

struct ClusterPod<'a> {
    context: &'a ClusterContext<'a>,
    layout: Layout<'a>,
    setup: PodContainer,
    /// The agent that the pod's node was sent.
    agent: &'a Bundle,
    /// The init container or sidecar that the kubelet is waiting for. We hold it back until the
    /// next container is wanted.
    held: RefCell<Option<PodContainer>>,
    /// For each container's name, the restart count at which we last opened it.
    restarts: RefCell<HashMap<String, i32>>,
    _follower: AbortOnDropHandle<()>,
}

impl<'a> ClusterPod<'a> {
    pub async fn open(context: &'a ClusterContext<'a>, pod: &'a Pod<'a>) -> Result<Self, Failure> {
        let run = &context.objects.claim.id;
        let name = format!("layersize-{run}-{}-{:04x}", dns_label(pod.name), fastrand::u16(..));
        let opened = Self::open_as(context, Layout { pod, name: name.clone() }).await;
        opened.inspect_err(|_| context.remove_in_background(name))
    }

    async fn open_as(context: &'a ClusterContext<'a>, layout: Layout<'a>) -> Result<Self, Failure> {
        let ClusterContext { objects, options, .. } = context;
        let first_service = layout.pod.services[0];
        let has_no_network = matches!(layout.pod.network(), None | Some("none"));
        if has_no_network {
            deny_network(context, &layout).await?;
        } else {
            remember(context, &layout.name, false);
        }
        let secret_data = create_pod(context, &layout).await?;
        let (state, _follower) = follow_pod(objects.cluster.clone(), layout.name.clone());
        let setup = PodContainer {
            cluster: objects.cluster.clone(),
            pod: layout.name.clone(),
            name: SETUP_CONTAINER.to_owned(),
            restarts: 0,
            agent_argv: context.agents[0].argv(HOME).into(),
            view: View::default(),
            state,
        };
        let must_be_cut_off = has_no_network && !options.allows_network;
        look_at_admitted(context, &layout, &setup, must_be_cut_off).await?;
        context.wait_until_running(&setup, &first_service.name, pod_agent::TOOLS_NEEDED).await?;
        let agent = setup.agent().deliver(&context.agents).await?;
        if must_be_cut_off {
            network::require_policy_enforced(&setup).await?;
        }
        let setup_image = options.helper_image.as_ref().unwrap_or(&first_service.image);
        fill_volumes(&setup, &layout, setup_image).await?;
        if !secret_data.is_empty() {
            let pod_uid = setup.state.borrow().uid().to_owned();
            let metadata = objects.metadata(&layout.name, options);
            let secret = manifest::secret(metadata, &pod_uid, secret_data);
            objects
                .create("create a Secret for the pod's environment", secret)
                .await
                .map_err(with_advice)?;
        }
        let held = Some(setup.clone()).into();
        Ok(Self { context, layout, held, setup, agent, restarts: RefCell::default(), _follower })
    }

    /// Lets the kubelet go on from the container that we are holding back, if there is one.
    async fn release_held_container(&self) -> Result<(), Failure> {
        let Some(held) = self.held.take() else { return Ok(()) };
        let told = held.ask(Proceed { container: held.name.clone() }).await;
        // Being told to proceed may end the container before it can answer, and that counts as
        // success.
        if told.is_err() && timeout(held.timeout(), held.end()).await.is_ok() {
            return Ok(());
        }
        told
    }

    /// Waits for the next container of `service` to run, and asks it to describe itself.
    ///
    /// Nothing holds back an image's own entrypoint. If it may be restarted, it can end and come
    /// again several times before one lives long enough to answer.
    async fn next_container(
        &self,
        service: &Service,
    ) -> Result<(PodContainer, ContainerFacts), Failure> {
        let name = self.layout.container(service);
        let is_unheld =
            service.main.uses_image_entrypoint() && self.layout.pod.may_restart(service);
        let mut tries_left = if is_unheld { MAX_MISSED_CONTAINERS } else { 0 };
        loop {
            let mut restarts = self.restarts.borrow().get(&name).map_or(0, |last| last + 1);
            if is_unheld {
                restarts = restarts.max(self.setup.state.borrow().restart_count(&name));
            }
            self.restarts.borrow_mut().insert(name.clone(), restarts);
            let container = PodContainer { name: name.clone(), restarts, ..self.setup.clone() };
            let advice = "if it is meant to end, give its `command`, with a step of wait = \"end\"";
            let described = async {
                self.context.wait_until_running(&container, &service.name, advice).await?;
                container.ask(DescribeContainer).await
            };
            match described.await {
                Err(_) if tries_left > 0 && container.has_ended() => tries_left -= 1,
                Err(failure) => {
                    return Err(self.with_preload_as_a_cause(failure, service, &container));
                }
                Ok(facts) => return Ok((container, facts)),
            }
        }
    }

    /// Adds that `LD_PRELOAD` may be why the agent failed in a container that did start. The agent
    /// has run in the setup container by now, so the cause is particular to this one.
    fn with_preload_as_a_cause(
        &self,
        mut failure: Failure,
        service: &Service,
        container: &PodContainer,
    ) -> Failure {
        let has_started =
            matches!(container.own_state(), ContainerState::Running | ContainerState::Ended { .. });
        let is_pod_alive = container.state.borrow().ending().is_none();
        let ran_our_agent = !service.main.uses_image_entrypoint() || !container.has_ended();
        if self.agent.loader().is_some() && has_started && is_pod_alive && ran_our_agent {
            failure.message += &format!(". {}", pod_agent::blame_preload(service.preload()));
        }
        failure
    }

    async fn note_facts(
        &self,
        service: &Service,
        container: &PodContainer,
        facts: &ContainerFacts,
    ) {
        let state = container.state.borrow().clone();
        let node_status =
            container.cluster.node(state.node()).await.ok().and_then(|node| node.status);
        if let Some(found) = node_status.as_ref().and_then(node::for_capacity) {
            self.context.node.get_or_init(|| found);
        }
        let container_runtime = match node_status.and_then(|status| status.node_info) {
            Some(info) => info.container_runtime_version,
            None => state.runtime_name(&container.name).to_owned(),
        };
        let default_class = if facts.view == View::Gvisor { "gvisor" } else { "default" };
        let image = ImageFacts {
            id: state.image_digest(&container.name).to_owned(),
            platform: self.agent.platform.to_string(),
            runtime: self.layout.pod.runtime_class().unwrap_or(default_class).to_owned(),
            workdir: facts.workdir.clone(),
            volumes: facts.volumes.clone(),
            node: Some(NodeFacts { name: state.node().to_owned(), container_runtime }),
            log_rotation: node::log_rotation(&container.cluster, state.node()).await,
            ..ImageFacts::default()
        };
        self.context.images.borrow_mut().insert(service.name.clone(), image);
    }
}

/// Notes the pod for clean-up, unless it is to be kept.
fn remember(context: &ClusterContext, name: &str, has_policy: bool) {
    if !context.options.keep {
        context.objects.remember(CreatedPod { name: name.to_owned(), has_policy });
    }
}

async fn deny_network(context: &ClusterContext<'_>, layout: &Layout<'_>) -> Result<(), Failure> {
    let name = &layout.name;
    let ClusterContext { objects, options, .. } = context;
    remember(context, name, true);
    let policy = network::network_policy(objects.metadata(name, options), layout.pod.is_together);
    match objects.create("create a NetworkPolicy", policy).await {
        Err(error) if error.status() == Some(403) => {
            remember(context, name, false);
            if options.allows_network {
                return Ok(());
            }
            let error = with_advice(error).message;
            let message = format!(
                "{error}. If the workload may have this cluster's network, pass --allow-network"
            );
            Err(Failure::new(FailureKind::Setup, message))
        }
        other => other.map_err(with_advice),
    }
}

/// Waits for the pod as the cluster has stored it, and checks what admission has made of it.
async fn look_at_admitted(
    context: &ClusterContext<'_>,
    layout: &Layout<'_>,
    setup: &PodContainer,
    must_be_cut_off: bool,
) -> Result<(), Failure> {
    let mut state = setup.state.clone();
    let first_news = state.wait_for(|pod| !pod.uid().is_empty() || pod.ending().is_some());
    if timeout(setup.timeout() * 2, first_news).await.is_err() {
        return Err(Failure::new(FailureKind::Engine, "cannot read the pod back from the cluster"));
    }
    let pod = state.borrow().pod();
    let admitted = Admitted { pod: &pod, layout };
    admitted.report_changes(context);
    if must_be_cut_off {
        network::require_no_mesh(&admitted)?;
        network::require_no_granted_egress(&setup.cluster, &admitted).await?;
    }
    Ok(())
}

async fn require_usable_users(
    service: &Service,
    container: &PodContainer,
    uid: u32,
) -> Result<(), Failure> {
    // Most steps run as the container's own user, and then the image's /etc/passwd need not be
    // read.
    if unsupported_user(service, uid, Some(&Accounts::default())).is_none() {
        return Ok(());
    }
    match unsupported_user(service, uid, Some(&container.accounts().await?)) {
        Some(cause) => Err(Failure::new(FailureKind::Setup, cause)),
        None => Ok(()),
    }
}

impl PodSandbox for ClusterPod<'_> {
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        let is_first_start = !self.restarts.borrow().contains_key(&self.layout.container(service));
        if is_first_start {
            self.release_held_container().await?;
        }
        let (mut container, facts) = self.next_container(service).await?;
        let is_held = self.held.borrow().as_ref().is_some_and(|held| held.name == container.name);
        if !service.role.is_main() && (is_first_start || is_held) {
            self.held.replace(Some(container.clone()));
        }
        container.view = facts.view.clone();
        self.note_facts(service, &container, &facts).await;
        require_usable_users(service, &container, facts.uid).await?;
        Ok(ClusterSandbox::new(self.context, &self.layout, service, container, facts))
    }

    async fn close(&self) {
        let Layout { pod, name } = &self.layout;
        if self.context.options.keep {
            self.context.progress.event(&pod.services[0].name, &format!("kept pod {name}"));
        }
        self.context.remove_in_background(name.clone());
    }

    fn address(&self) -> Option<IpAddr> {
        self.setup.state.borrow().address()
    }

    async fn learn_of(&self, hosts: &[(&str, IpAddr)]) -> Result<(), Failure> {
        let has_no_address = || Failure::new(FailureKind::Engine, "the pod has no IP address");
        let text =
            network::hosts_file(&self.layout, self.address().ok_or_else(has_no_address)?, hosts);
        write_hosts_file(&self.setup, text).await
    }
}

/// Puts the services' `mounts` and `files` into their volumes.
///
/// An owner's name can be looked up only for a service that runs `setup_image`.
async fn fill_volumes(
    setup: &PodContainer,
    layout: &Layout<'_>,
    setup_image: &str,
) -> Result<(), Failure> {
    let services = &layout.pod.services;
    let all_files = services.iter().flat_map(|service| &service.files);
    let accounts_of_setup_image = staging::accounts_for(setup, all_files).await?;
    let no_accounts = Accounts::default();
    let mut archive = Archive::default();
    for service in services {
        for mount in &service.mounts {
            let VolumeKind::Tree(local) = &mount.volume.kind else { continue };
            let root = Path::new(&mount_point(&layout.volume(&mount.volume))).to_owned();
            match &mount.sub_path {
                Some(name) => archive.add_tree(&root.join(name), local),
                None => archive.add_contents(&root, local),
            }
        }
        let accounts =
            if service.image == setup_image { &accounts_of_setup_image } else { &no_accounts };
        for (index, file) in service.files.iter().enumerate() {
            let (volume, name) = layout.file(service, index, file);
            let path = Path::new(&mount_point(volume)).join(name);
            staging::add_file(&mut archive, &path, file, accounts)?;
        }
    }
    staging::upload(setup, "/", archive).await
}

async fn write_hosts_file(setup: &PodContainer, text: String) -> Result<(), Failure> {
    let mut archive = Archive::default();
    archive.add_file(HOSTS_FILE.as_ref(), FileSource::Text(text), 0o644, (0, 0));
    staging::upload(setup, HOME, archive).await
}
