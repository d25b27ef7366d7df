//! Validates environments, and reads a service's `env_files` if it is to be run.

use indexmap::IndexMap;

use super::env_file::{self, Variables};
use super::mistake::{Checked, KeyPath};
use super::raw;
use super::validate::Validator;

impl Validator<'_> {
    /// Returns the container's environment. A later file overrides an earlier one, and `env`
    /// overrides them all.
    pub fn service_env(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::Service,
    ) -> Checked<Vec<(String, String)>> {
        let mut variables = Variables::default();
        for (index, file) in raw.env_files.iter().enumerate() {
            let key_path = key_path.at("env_files").at(index);
            let file = file.table();
            key_path.require(!file.path.is_empty(), "the path is empty")?;
            let path = self.directory.join(self.private_text(&key_path, &file.path)?);
            if !self.values_required || (file.required == Some(false) && !path.exists()) {
                continue;
            }
            if variables.project.is_empty() {
                variables.project = env_file::of_project(self.raw, self.directory)
                    .map_err(|error| KeyPath::default().at("vars_file").mistake(error))?;
            }
            let format = file.format.unwrap_or_default();
            variables.read(&path, format).map_err(|error| key_path.mistake(error))?;
        }
        self.put_into_env_files.extend(variables.referred_to);
        variables.values.extend(self.env(&key_path.at("env"), &raw.env)?);
        Ok(variables.values.into_iter().collect())
    }

    pub fn env(
        &mut self,
        key_path: &KeyPath,
        raw: &IndexMap<String, String>,
    ) -> Checked<Vec<(String, String)>> {
        let entries = raw.iter().map(|(name, value)| {
            let key_path = key_path.at(name);
            key_path.require(
                !name.is_empty() && !name.contains('='),
                "this is not a variable's name",
            )?;
            Ok((name.clone(), self.private_text(&key_path, value)?))
        });
        entries.collect()
    }
}
