//! What all the pods of a run on Docker have in common.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use tokio::task::JoinHandle;
use units::Platform;
use workload::Service;

use super::api::{Engine, Image};
use super::helper::{HelperMaker, Helpers};
use super::layer::ProbeChoice;
use crate::backend::ProgressListener;

#[derive(Debug)]
pub struct DockerOptions {
    /// Whether the measured containers stay after the run.
    pub keep: bool,
    pub platform: Option<Platform>,
    pub probe: ProbeChoice,
    pub helper_image: Option<String>,
    pub agent: Option<PathBuf>,
}

pub struct DockerContext<'a> {
    pub engine: &'a Engine,
    pub options: &'a DockerOptions,
    pub progress: &'a dyn ProgressListener,
    /// The images, by the references that the workload gives for them.
    pub images: HashMap<String, Image>,
    pub helpers: Helpers,
    /// The name of the network that the pods share when the workload runs them all at once. The
    /// first pod makes it, and the run's clean-up removes it.
    pub private_network: tokio::sync::OnceCell<String>,
    /// The tasks that are removing the containers and volumes of the pods which have ended.
    pub removals: RefCell<Vec<JoinHandle<()>>>,
}

impl DockerContext<'_> {
    pub fn helpers_of<'a>(&'a self, service: &'a Service) -> HelperMaker<'a> {
        self.helpers.of(&service.name, &self.images[&service.image])
    }

    /// Starts to remove the containers of each of `owners`, which are services or pods, and then
    /// the volumes. If that fails, the run's clean-up tries again and reports it.
    pub fn remove_in_background(&self, owners: Vec<String>, volumes: Vec<String>) {
        let engine = self.engine.clone();
        self.removals.borrow_mut().push(tokio::spawn(async move {
            for owner in owners {
                drop(engine.remove_containers_of(Some(&owner)).await);
            }
            for volume in volumes {
                drop(engine.remove_volume(&volume).await);
            }
        }));
    }
}
