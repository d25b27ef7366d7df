//! Converts a Compose service's `environment` and `env_file`. The workload only names the env files.

use serde_json::Value;

use super::service::ServiceReader;
use super::variables::{ValueUse, is_from_dot_env};
use crate::env_file;
use crate::import::draft::{Draft, table};
use crate::import::fields::{FieldResult, Fields, Malformed, scalar};
use crate::raw::EnvFormat;

impl ServiceReader<'_> {
    pub(super) fn carry_environment(&mut self, draft: &mut Draft) -> FieldResult<()> {
        let fields = self.service.fields;
        let files = match &fields["env_file"] {
            Value::Null => &[],
            Value::Array(files) => files.as_slice(),
            file => std::slice::from_ref(file),
        };
        for file in files {
            draft.push("env_files", self.env_file(file)?);
        }
        for (name, value) in fields.assignments("environment")? {
            let value = value.unwrap_or_else(|| format!("${{{name}}}"));
            draft.insert("env", &name, self.variables.template(&value, ValueUse::Private)?);
        }
        Ok(())
    }

    /// Converts one entry of `env_file` into one of `env_files`.
    fn env_file(&mut self, file: &Value) -> FieldResult<toml::Value> {
        let written = scalar(file).map_or_else(|| file.required("path"), Ok)?;
        let format = match file.text("format")?.as_deref() {
            None | Some("" | "dotenv") => EnvFormat::Dotenv,
            Some("raw") => EnvFormat::Raw,
            Some(other) => {
                return Err(Malformed(format!("an env file's `format` is `raw`, not `{other}`")));
            }
        };
        let is_optional = file["required"] == false;
        let name = self.variables.default_value(&written)?;
        let local = self.locations.resolve(&name);
        if local.exists() {
            self.variables.note_env_file(env_file::read(&local, format)?);
        } else if !is_optional && !is_from_dot_env(&name) {
            let shown = local.display();
            self.outline.advice.push(format!("Add {shown} before measuring: it is missing"));
        }
        let template = self.variables.template(&written, ValueUse::Private)?;
        let path = self.locations.relative_to_workload(&self.locations.resolve(&template));
        let is_raw = matches!(format, EnvFormat::Raw);
        if !is_raw && !is_optional {
            return Ok(path.into());
        }
        Ok(table([
            ("path", Some(path.into())),
            ("format", is_raw.then_some("raw".into())),
            ("required", is_optional.then_some(false.into())),
        ]))
    }
}
