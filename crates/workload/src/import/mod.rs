//! Generates a workload from the pods in manifests, in a Compose file, or in agent-env's values.

mod agent_env;
mod cluster_services;
mod compose;
mod coverage;
mod draft;
mod environment;
mod fields;
mod found_pod;
mod made_up;
mod manifests;
mod operators;
mod outline;
mod pod;
mod secret_values;
mod surroundings;
mod volumes;

pub use compose::Locations;
pub use outline::{ImportError, Imported};

use deploy::sources::ParsedFile;

/// Generates a workload file for the pods in `source`. If `only` names any objects, the pods of all
/// other objects are left out.
pub fn workload_from(
    source: &ParsedFile,
    only: &[String],
    locations: &Locations,
) -> Result<Imported, ImportError> {
    match source {
        ParsedFile::Manifests(yaml) => manifests::workload_from(yaml, only),
        _ if !only.is_empty() => Err(ImportError::OnlyWithoutManifests),
        ParsedFile::Values(yaml) => agent_env::workload_from(yaml),
        ParsedFile::Compose(yaml) => compose::workload_from(yaml, locations),
        ParsedFile::Python(_) => Err(ImportError::NoPods),
    }
}
