//! What all the pods of a run have in common.

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::task::JoinHandle;

use super::api::{Engine, Image};
use super::helper::{Helpers, ServiceHelpers};
use super::probe::ProbeChoice;
use crate::backend::Observer;
use crate::units::Platform;
use crate::workload::Service;

#[derive(Debug)]
pub struct DockerOptions {
    /// Leave the measured containers behind.
    pub keep: bool,
    pub platform: Option<Platform>,
    pub probe: ProbeChoice,
    pub helper_image: Option<String>,
}

pub struct Host<'a> {
    pub engine: &'a Engine,
    pub options: &'a DockerOptions,
    pub observer: &'a dyn Observer,
    /// By their references in the workload.
    pub images: HashMap<String, Image>,
    pub helpers: Helpers,
    /// Of what has ended.
    pub removals: RefCell<Vec<JoinHandle<()>>>,
}

impl Host<'_> {
    pub fn helpers_of<'a>(&'a self, service: &'a Service) -> ServiceHelpers<'a> {
        self.helpers.of(&service.name, &self.images[&service.image])
    }

    /// The run's clean-up removes whatever this leaves, and reports a failure.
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
