//! Writes a workload for the pods in manifests, in agent-env values or in a Compose file.

mod agent_env;
mod compose;
mod container;
mod draft;
mod environment;
mod fields;
mod manifests;
mod outline;
mod pod;
mod secrets;
mod surroundings;
mod volumes;

pub use compose::Locations;
pub use outline::{ImportError, Imported};

use crate::targets::Target;

pub fn workload_from(source: &Target, locations: &Locations) -> Result<Imported, ImportError> {
    match source {
        Target::Manifests(yaml) => manifests::workload_from(yaml),
        Target::Values(yaml) => agent_env::workload_from(yaml),
        Target::Compose(yaml) => compose::workload_from(yaml, locations),
        Target::Python(_) => Err(ImportError::NoPods),
    }
}
