//! One pod in the cluster, from its creation to each of its containers' turns.

use std::cell::RefCell;

use k8s_openapi::api::core::v1::{Pod as ApiPod, Secret};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use tokio_util::task::AbortOnDropHandle;

use super::error::ClusterError;
use super::exec::Container;
use super::host::Host;
use super::layout::{LOADER, Layout, label};
use super::manifest::{self, Manifest, Private};
use super::sandbox::ClusterSandbox;
use super::{loader, refusals, state};
use crate::agent::{ContainerFacts, PodCommand, View};
use crate::backend::{ImageFacts, PodSandbox, Sandbox};
use crate::record::{Failure, FailureKind, NodeFacts};
use crate::workload::{Pod, Service};

pub struct ClusterPod<'a> {
    host: &'a Host<'a>,
    layout: Layout<'a>,
    loader: Container,
    /// The container that the kubelet waits for, and that we hold until the next one's turn.
    held: RefCell<Option<Container>>,
    _follower: AbortOnDropHandle<()>,
}

impl<'a> ClusterPod<'a> {
    pub async fn open(host: &'a Host<'a>, pod: &'a Pod<'a>) -> Result<Self, Failure> {
        let name = format!(
            "layersize-{}-{}-{:04x}",
            host.cluster.claim.id,
            label(pod.name),
            fastrand::u16(..)
        );
        let opened = Self::open_as(host, Layout { pod, name: name.clone() }).await;
        opened.inspect_err(|_| host.remove_in_background(name))
    }

    async fn open_as(host: &'a Host<'a>, layout: Layout<'a>) -> Result<Self, Failure> {
        let (Host { cluster, options, .. }, name) = (host, layout.name.clone());
        let has_no_network = matches!(layout.pod.network(), None | Some("none"));
        if has_no_network {
            deny_network(host, &name).await?;
        }
        let private = create(host, &layout).await?;
        let (state, _follower) = state::follow((*cluster).clone(), name.clone());
        let agent = host.agent.argv.as_slice().into();
        let loader = Container {
            cluster: (*cluster).clone(),
            pod: name.clone(),
            name: LOADER.into(),
            agent,
            state,
        };
        host.wait_until_running(&loader, &layout.pod.services[0].name, loader::NEEDS).await?;
        loader::deliver_agent(&loader, host.agent.tar.path()).await?;
        if has_no_network && !options.allows_network {
            loader::require_no_network(&loader).await?;
        }
        let image = options.helper_image.as_ref().unwrap_or(&layout.pod.services[0].image);
        loader::fill_volumes(&loader, &layout, image).await?;
        if !private.is_empty() {
            let uid = loader.state.borrow().uid().to_owned();
            let secret = manifest::secret(cluster.metadata(&name, options.keep), &uid, &private);
            cluster.create::<Secret>("create a Secret for the pod's environment", secret).await?;
        }
        Ok(Self { host, layout, held: Some(loader.clone()).into(), loader, _follower })
    }

    async fn note_facts(&self, service: &Service, container: &Container, facts: &ContainerFacts) {
        let (Host { cluster, images, node, platform, .. }, state) =
            (self.host, container.state.borrow().clone());
        let (status, (digest, runtime_name)) =
            (cluster.node(state.node()).await, state.origin_of(&container.name));
        if let Some(found) = status.as_ref().and_then(|status| status.for_capacity()) {
            node.get_or_init(|| found);
        }
        let container_runtime =
            status.as_ref().and_then(|status| status.container_runtime()).unwrap_or(runtime_name);
        let unnamed = if facts.view == View::Gvisor { "gvisor" } else { "default" };
        let found = ImageFacts {
            id: digest.to_owned(),
            platform: platform.to_string(),
            runtime: self.layout.pod.runtime_class().unwrap_or(unnamed).to_owned(),
            workdir: facts.workdir.clone(),
            volumes: facts.volumes.clone(),
            node: Some(NodeFacts {
                name: state.node().to_owned(),
                container_runtime: container_runtime.to_owned(),
            }),
            ..ImageFacts::default()
        };
        images.borrow_mut().insert(service.name.clone(), found);
    }
}

async fn deny_network(Host { cluster, options, .. }: &Host<'_>, name: &str) -> Result<(), Failure> {
    let note = |has_policy| {
        (!options.keep).then(|| cluster.pods_to_remove().insert(name.to_owned(), has_policy))
    };
    note(true);
    let policy = manifest::network_policy(cluster.metadata(name, options.keep));
    match cluster.create::<NetworkPolicy>("create a NetworkPolicy", policy).await {
        Err(error) if error.status() == Some(403) => {
            note(false);
            let message = format!(
                "{error}. If the workload may have this cluster's network, pass --allow-network"
            );
            if options.allows_network {
                Ok(())
            } else {
                Err(Failure::new(FailureKind::Setup, message))
            }
        }
        other => Ok(other?),
    }
}

/// First as its owner would run it, and only if that is refused, as a restricted pod.
async fn create(host: &Host<'_>, layout: &Layout<'_>) -> Result<Private, Failure> {
    let Host { cluster, options, secrets, agent, platform, .. } = host;
    if !options.keep {
        cluster.pods_to_remove().entry(layout.name.clone()).or_insert(false);
    }
    let attempt = async |is_restricted| {
        let manifest =
            Manifest { layout, options, agent: &agent.argv, platform, secrets, is_restricted };
        let (pod, private) = manifest.pod(cluster.metadata(&layout.name, options.keep));
        cluster.create::<ApiPod>("create the pod", pod).await.map(|()| private)
    };
    let is_refusal = |error: &ClusterError| matches!(error.status(), Some(400..500));
    let outcome = match attempt(false).await {
        Err(error) if matches!(error.status(), Some(400 | 403 | 422)) && !error.is_over_quota() => {
            host.observer.event(
                &layout.pod.services[0].name,
                "refused as it is, so offering it as a restricted pod",
            );
            attempt(true).await
        }
        other => other,
    };
    outcome.map_err(|error| {
        if !is_refusal(&error) {
            return error.into();
        }
        let advice = match error.to_string() {
            text if text.contains("ephemeral-storage") => {
                ". --max-size sets each container's limit"
            }
            text if text.contains("memory") => {
                ". `memory` sets the limit, and --memory-request the request"
            }
            _ => "",
        };
        Failure::new(FailureKind::Setup, format!("{error}{advice}"))
    })
}

impl PodSandbox for ClusterPod<'_> {
    async fn open<'a>(&'a self, service: &'a Service) -> Result<impl Sandbox + 'a, Failure> {
        if let Some(held) = self.held.take() {
            let command = PodCommand::Proceed { container: held.name.clone() };
            // It may end before it can answer, and then it has heard.
            let told = held.ask::<()>("let the pod go on", command).await;
            let has_ended = || tokio::time::timeout(held.cluster.timeout, held.end());
            if told.is_err() && has_ended().await.is_err() {
                told?;
            }
        }
        let container = Container { name: self.layout.container(service), ..self.loader.clone() };
        let advice = "if it is meant to end, give its `command`, with a step of wait = \"end\"";
        self.host.wait_until_running(&container, &service.name, advice).await?;
        if !service.role.is_main() {
            self.held.replace(Some(container.clone()));
        }
        let facts: ContainerFacts =
            container.ask("look at the container", PodCommand::Facts).await?;
        self.note_facts(service, &container, &facts).await;
        if refusals::of_users(service, facts.uid, Some(&Default::default())).is_some() {
            let accounts = container.ask("read the image's users", PodCommand::Accounts).await?;
            if let Some(cause) = refusals::of_users(service, facts.uid, Some(&accounts)) {
                return Err(Failure::new(FailureKind::Setup, cause));
            }
        }
        Ok(ClusterSandbox::new(self.host, &self.layout, service, container, facts))
    }

    async fn close(&self) {
        if self.host.options.keep {
            self.host.observer.event(
                &self.layout.pod.services[0].name,
                &format!("kept pod {}", self.layout.name),
            );
        }
        self.host.remove_in_background(self.layout.name.clone());
    }
}
