//! Removes what a run created: at its end, or later for a run that was killed.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, ListVolumesOptions, RemoveContainerOptions,
    RemoveImageOptions,
};
use futures_util::future::join_all;

use super::error::{Fault, found};
use super::{Engine, EngineError, Result};
use crate::backend::owner::{self, RUN};

/// Deleting a layer of a million files takes far longer than an ordinary call.
const REMOVAL_FACTOR: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Container,
    Volume,
    Image,
}

pub struct Made {
    kind: Kind,
    id: String,
}

type Leftover = owner::Leftover<Made>;

impl fmt::Display for Made {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            Kind::Container => "container",
            Kind::Volume => "volume",
            Kind::Image => "image",
        };
        write!(f, "{kind} {:.12}", self.id.trim_start_matches("sha256:"))
    }
}

/// Of a removal. On Podman it may also be that of a container which shares this one's namespaces.
fn may_be_under_way(error: &EngineError) -> bool {
    match error {
        EngineError::Call { fault: Fault::Status { status, message }, .. } => {
            *status == 409 || message.contains("has dependent containers")
        }
        other => other.is_timeout(),
    }
}

impl Engine {
    /// Containers first, since they hold on to the rest.
    pub async fn leftovers(&self) -> Result<Vec<Leftover>> {
        self.labelled(RUN.to_owned()).await
    }

    async fn labelled(&self, label: String) -> Result<Vec<Leftover>> {
        let filters = || Some(HashMap::from([("label".to_owned(), vec![label.clone()])]));
        let docker = &self.docker;
        let (containers, volumes, images) = tokio::try_join!(
            self.call("list containers", || docker.list_containers(Some(ListContainersOptions {
                all: true,
                filters: filters(),
                ..Default::default()
            }))),
            self.call("list volumes", || docker
                .list_volumes(Some(ListVolumesOptions { filters: filters() }))),
            self.call("list images", || docker
                .list_images(Some(ListImagesOptions { filters: filters(), ..Default::default() }))),
        )?;
        let leftover = |kind, id, labels| self.claim.owner.leftover(Made { kind, id }, &labels);
        // Labels are inherited: someone's own container from our image, or their own commit of
        // our container, has them too. Only what also bears the run's id in its name is ours.
        let is_named =
            |found: &Leftover, names: &[String]| names.iter().any(|n| n.contains(&found.run));
        let containers = containers.into_iter().filter_map(|c| {
            Some(leftover(Kind::Container, c.id?, c.labels?))
                .filter(|l| is_named(l, &c.names.unwrap_or_default()))
        });
        let volumes =
            volumes.volumes.into_iter().flatten().map(|v| leftover(Kind::Volume, v.name, v.labels));
        let images = images.into_iter().filter_map(|i| {
            Some(leftover(Kind::Image, i.id, i.labels)).filter(|l| is_named(l, &i.repo_tags))
        });
        Ok(containers.chain(volumes).chain(images).collect())
    }

    pub async fn remove(&self, Made { kind, id }: &Made) -> Result<()> {
        match kind {
            Kind::Container => self.remove_container(id).await,
            Kind::Volume => self.remove_volume(id).await,
            Kind::Image => {
                let remove = || self.docker.remove_image(id, None::<RemoveImageOptions>, None);
                found(self.call("remove an image", remove).await).map(drop)
            }
        }
    }

    pub(super) async fn remove_container(&self, id: &str) -> Result<()> {
        let Some(ours) = self.containers_to_remove().iter().find(|one| one.id == id).cloned()
        else {
            return self.ask_until_removed(id).await;
        };
        ours.removed.get_or_try_init(|| self.ask_until_removed(id)).await?;
        self.containers_to_remove().retain(|other| other.id != id);
        Ok(())
    }

    async fn ask_until_removed(&self, id: &str) -> Result<()> {
        let options = || Some(RemoveContainerOptions { v: true, force: true, link: false });
        let started = Instant::now();
        loop {
            let remove = || self.docker.remove_container(id, options());
            match found(self.call("remove a container", remove).await) {
                Err(error)
                    if may_be_under_way(&error)
                        && started.elapsed() < self.timeout * REMOVAL_FACTOR =>
                {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    /// Removes the containers of one service, or of all, that are not to be kept.
    pub async fn remove_containers_of(&self, service: Option<&str>) -> Result<()> {
        let mut containers = self.containers_to_remove().clone();
        containers.retain(|one| service.is_none_or(|service| one.service == service));
        let (first, rest): (Vec<_>, Vec<_>) = containers.iter().partition(|one| one.goes_first);
        let mut outcomes = Vec::new();
        for group in [first, rest] {
            outcomes.extend(join_all(group.iter().map(|one| self.remove_container(&one.id))).await);
        }
        outcomes.into_iter().collect()
    }

    /// Removes all that this run made and is not to be kept, even if no reply ever told its id.
    pub async fn clean_up(&self) -> Result<()> {
        let (mut outcome, ()) =
            tokio::join!(self.remove_containers_of(None), self.claim.wait_for_creations());
        for leftover in self.labelled(format!("{RUN}={}", self.claim.id)).await? {
            if !leftover.kept {
                outcome = outcome.and(self.remove(&leftover.item).await);
            }
        }
        outcome
    }
}
