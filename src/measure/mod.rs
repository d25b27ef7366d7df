//! Runs a workload's services in containers, and samples what they write.

mod bundle;
mod contents;
mod diagnosis;
mod execution;
mod feed;
mod guard;
mod helper;
mod logs;
mod output;
mod probe;
mod sampler;
mod series;
mod service;
mod size_rw;
mod staging;
mod start;
mod step;
mod survey;
mod track;

use std::cell::OnceCell;

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use bundle::Bundle;
pub use probe::ProbeChoice;
pub use staging::header as tar_header;

use crate::engine::{Engine, EngineError, Image, Platform};
use crate::record::{FORMAT, Record};
use crate::units::Bytes;
use crate::workload::{Service, Workload};
use output::Redactor;

#[derive(Debug)]
pub struct Options {
    pub jobs: usize,
    pub keep: bool,
    pub platform: Option<Platform>,
    pub probe: ProbeChoice,
    pub helper_image: Option<String>,
    /// A service that grows past this is stopped.
    pub max_size: Bytes,
    /// So is one that leaves the engine's disk less than this.
    pub min_free: Bytes,
}

/// Hears how a run is going. `subject` is a service, or an image that is being pulled.
pub trait Observer {
    /// Something that a log should keep.
    fn event(&self, subject: &str, text: &str);
    /// The latest state, which the next one replaces. Comes many times a second.
    fn status(&self, subject: &str, text: &str);
}

/// What all the services of one run share.
pub struct Run<'a> {
    engine: &'a Engine,
    workload: &'a Workload,
    options: &'a Options,
    observer: &'a dyn Observer,
    /// One for each service.
    images: Vec<Image>,
    helper_image: Option<Image>,
    redactor: Redactor,
    /// Our executable, packed when a helper first needs it.
    packed: OnceCell<Result<bundle::Packed, String>>,
}

/// One service of a run, and its image.
#[derive(Clone, Copy)]
struct Subject<'a> {
    run: &'a Run<'a>,
    service: &'a Service,
    image: &'a Image,
}

impl<'a> Run<'a> {
    /// Makes sure of every image, before any container exists.
    pub async fn prepare(
        engine: &'a Engine,
        workload: &'a Workload,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Result<Self, EngineError> {
        let ensure = async |reference: &str, platform| {
            engine.ensure_image(reference, platform, &|text| observer.status(reference, text)).await
        };
        let mut images = Vec::new();
        for service in &workload.services {
            images.push(ensure(&service.image, options.platform.as_ref()).await?);
        }
        let helper_image = match &options.helper_image {
            Some(reference) => Some(ensure(reference, None).await?),
            None => None,
        };
        let (redactor, packed) = (Redactor::for_workload(workload), OnceCell::new());
        Ok(Self { engine, workload, options, observer, images, helper_image, redactor, packed })
    }

    /// A service that fails or is interrupted is recorded as such. Nothing is sized yet.
    pub async fn measure(&self, interrupt: &CancellationToken) -> Record {
        let measured_at = jiff::Timestamp::now();
        let slots = Semaphore::new(self.options.jobs);
        let services =
            self.workload.services.iter().zip(&self.images).map(async |(service, image)| {
                let _slot = interrupt.run_until_cancelled(slots.acquire()).await;
                service::measure(Subject { run: self, service, image }, interrupt).await
            });
        let workload = self.workload;
        Record {
            format: FORMAT,
            workload: workload.name.clone(),
            workload_hash: workload.hash.clone(),
            pin: workload.pin.clone(),
            variables: workload.variables.clone(),
            given_variables: Some(workload.given_variables.clone()),
            complete: false,
            measured_at: measured_at.round(jiff::Unit::Second).unwrap_or(measured_at),
            layersize_version: env!("CARGO_PKG_VERSION").to_owned(),
            engine: self.engine.facts.record.clone(),
            policy: workload.policy,
            node: workload.node,
            omitted_services: workload.omitted_services.clone(),
            services: join_all(services).await,
        }
    }
}
