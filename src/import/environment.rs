//! Reads a container's environment, and expands Kubernetes' `$(NAME)` references to it.

use indexmap::IndexMap;
use serde_json::Value;

use super::fields::{FieldResult, Fields, Malformed};
use super::secrets::has_url_with_password;
use super::surroundings::Surroundings;
use crate::workload::escape;

/// The most bytes in an environment or an expanded value. References can double a value again and
/// again, and no workload may be larger than this anyway.
const LONGEST_VALUE: usize = 1 << 20;

/// A container's environment variables by name. Each value is a workload template: it may hold
/// `{{placeholders}}`, and its literal braces are escaped.
#[derive(Default)]
pub struct Environment(pub IndexMap<String, String>);

impl Environment {
    pub fn read(
        container: &Value,
        pod_name: &str,
        surroundings: &mut Surroundings,
    ) -> FieldResult<Self> {
        let mut env = Self::default();
        // No real Secret has a `/` in its name, so this one cannot be confused with any.
        let own_secret = format!("{pod_name}/{}", container.required("name")?);
        for source in container.maps("envFrom")? {
            let prefix = source.text("prefix")?.unwrap_or_default();
            if let Some(name) = source["configMapRef"].text("name")? {
                for (key, value) in surroundings.config_map(&name) {
                    env.insert(format!("{prefix}{key}"), escape(&value), &own_secret, surroundings);
                }
            }
            if let Some(name) = source["secretRef"].text("name")? {
                for key in surroundings.secret_keys(&name) {
                    env.0.insert(format!("{prefix}{key}"), surroundings.secret(&name, &key));
                }
            }
        }
        for variable in container.maps("env")? {
            let name = variable.required("name")?;
            let value = match &variable["valueFrom"] {
                Value::Null => Some(env.expand(&variable.text("value")?.unwrap_or_default())?),
                source => referenced(source, pod_name, surroundings)?,
            };
            match value {
                Some(value) => env.insert(name, value, &own_secret, surroundings),
                None => surroundings.leave_out(format!("the value of ${name}")),
            }
            if env.0.values().map(String::len).sum::<usize>() > LONGEST_VALUE {
                return Err(too_long());
            }
        }
        Ok(env)
    }

    /// Sets the variable `name`. A value that holds a URL with a password is not copied. It gets a
    /// secret variable, as if it were the key `name` of a Secret that is called `own_secret`.
    fn insert(
        &mut self,
        name: String,
        template: String,
        own_secret: &str,
        surroundings: &mut Surroundings,
    ) {
        let template = if has_url_with_password(&template) {
            surroundings.secret(own_secret, &name)
        } else {
            template
        };
        self.0.insert(name, template);
    }

    /// Turns `text` into a workload template, with each `$(NAME)` replaced by its value. As in
    /// Kubernetes, `$$` is one `$`, and a reference to an unknown variable stays as it is.
    pub fn expand(&self, mut text: &str) -> FieldResult<String> {
        let mut expanded = String::new();
        // Literal text is escaped a whole run at a time, so that no pair of braces is missed.
        let mut literal = String::new();
        while let Some((before, after)) = text.split_once('$') {
            literal += before;
            let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
            if let Some((name, rest)) = reference {
                if let Some(value) = self.0.get(name) {
                    expanded += &escape(&literal);
                    expanded += value;
                    literal.clear();
                } else {
                    literal += &format!("$({name})");
                }
                text = rest;
            } else {
                literal.push('$');
                text = after.strip_prefix('$').unwrap_or(after);
            }
            if expanded.len() > LONGEST_VALUE {
                return Err(too_long());
            }
        }
        Ok(expanded + &escape(&(literal + text)))
    }

    pub fn expand_all(&self, words: Option<Vec<String>>) -> FieldResult<Option<Vec<String>>> {
        words.map(|words| words.iter().map(|word| self.expand(word)).collect()).transpose()
    }
}

fn too_long() -> Malformed {
    Malformed("its environment or command comes to more than 1 MiB, which is the limit".to_owned())
}

/// Returns the template for a variable's `valueFrom`, or `None` if its value cannot be known.
fn referenced(
    source: &Value,
    pod_name: &str,
    surroundings: &mut Surroundings,
) -> FieldResult<Option<String>> {
    if let secret @ Value::Object(_) = &source["secretKeyRef"] {
        return Ok(Some(surroundings.secret(&secret.required("name")?, &secret.required("key")?)));
    }
    if let map @ Value::Object(_) = &source["configMapKeyRef"] {
        let entries = surroundings.config_map(&map.required("name")?);
        return Ok(entries.get(&map.required("key")?).map(|value| escape(value)));
    }
    Ok(match source["fieldRef"]["fieldPath"].as_str() {
        Some("metadata.name") => Some(pod_name.to_owned()),
        Some("metadata.namespace") => {
            Some(escape(surroundings.namespace.as_deref().unwrap_or("default")))
        }
        Some("status.podIP" | "status.podIPs") => Some("127.0.0.1".to_owned()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_as_in_kubernetes() {
        let env = Environment([("A".to_owned(), "{{secret}}".to_owned())].into());
        let expanded = env.expand("$(A) $$(A) $(cat f) $A $$ {{x}} $(").unwrap();
        assert_eq!(expanded, "{{secret}} $(A) $(cat f) $A $ {{{{x}} $(");
    }
}
