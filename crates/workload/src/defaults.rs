//! Finds a variable whose default now names another image than the one that was measured.

use model::record::Record;

use super::WorkloadFile;
use super::template::uses_variable;

impl WorkloadFile {
    /// Describes a default that has changed since `record` was measured, and that names an image.
    pub fn new_default(&self, record: &Record) -> Option<String> {
        let run = record.measured()?;
        self.raw.vars.iter().rev().find_map(|(variable, var)| {
            let default = var.table().default?;
            let measured = run.variables.get(variable)?;
            let (service, _) = self.raw.services.iter().find(|(name, service)| {
                record.service(name).is_some() && uses_variable(&service.image, variable)
            })?;
            (default != *measured && !run.given_variables.contains(variable)).then(|| {
                format!(
                    "{service} was measured with {variable}={measured}, and the default is now \
                     {default}, which names another image"
                )
            })
        })
    }
}
