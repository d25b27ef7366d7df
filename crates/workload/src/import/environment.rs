//! Reads a container's environment, and expands Kubernetes' `$(NAME)` references to it.

use indexmap::IndexMap;
use serde_json::Value;

use super::draft::append;
use super::fields::{FieldResult, Fields, Malformed};
use super::found_pod::FoundPod;
use super::surroundings::{Reference, Surroundings};
use crate::escape;

/// The most bytes in an environment or an expanded value. References can double a value again and
/// again, and no workload may be larger than this anyway.
const LONGEST_VALUE: usize = 1 << 20;

/// A container's environment variables by name. Each value is a template.
#[derive(Default)]
pub struct Environment(pub IndexMap<String, String>);

impl Environment {
    pub fn read(
        container: &Value,
        pod: &FoundPod,
        surroundings: &mut Surroundings,
    ) -> FieldResult<Self> {
        let mut env = Self::default();
        for source in container.maps("envFrom")? {
            let prefix = source.text("prefix")?.unwrap_or_default();
            if source["configMapRef"].is_object() {
                let reference = Reference::read(&source["configMapRef"])?;
                for (key, value) in surroundings.config_map(&reference, None) {
                    let name = format!("{prefix}{key}");
                    let value = surroundings.hide_in_variable(&name, &escape(&value));
                    env.0.insert(name, value);
                }
            }
            if source["secretRef"].is_object() {
                let reference = Reference::read(&source["secretRef"])?;
                for (key, template) in surroundings.secret(&reference, None) {
                    env.0.insert(format!("{prefix}{key}"), template);
                }
            }
        }
        for variable in container.maps("env")? {
            let name = variable.required("name")?;
            let value = match &variable["valueFrom"] {
                Value::Null => Some(env.expand(&variable.text("value")?.unwrap_or_default())?),
                source => referenced(&name, source, container, pod, surroundings)?,
            };
            if let Some(value) = value {
                // It is hidden at once, so that no `$(NAME)` carries it elsewhere.
                let value = surroundings.hide_in_variable(&name, &value);
                env.0.insert(name, value);
            }
            if env.0.values().map(String::len).sum::<usize>() > LONGEST_VALUE {
                return Err(too_long());
            }
        }
        Ok(env)
    }

    /// Turns `text` into a template, with each `$(NAME)` replaced by its value. As in Kubernetes,
    /// `$$` is one `$`, and a reference to an unknown variable stays as it is.
    pub fn expand(&self, mut text: &str) -> FieldResult<String> {
        let mut expanded = String::new();
        // Literal text is escaped a whole run at a time, so that no pair of braces is missed.
        let mut literal = String::new();
        while let Some((before, after)) = text.split_once('$') {
            literal += before;
            let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
            if let Some((name, rest)) = reference {
                if let Some(value) = self.0.get(name) {
                    append(&mut expanded, &escape(&literal));
                    append(&mut expanded, value);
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
        append(&mut expanded, &escape(&(literal + text)));
        Ok(expanded)
    }

    pub fn expand_all(&self, words: Option<Vec<String>>) -> FieldResult<Option<Vec<String>>> {
        words.map(|words| words.iter().map(|word| self.expand(word)).collect()).transpose()
    }
}

fn too_long() -> Malformed {
    Malformed("its environment or command comes to more than 1 MiB, which is the limit".to_owned())
}

/// Resolves the `valueFrom` of the environment variable `name` into a template. Returns `None` if
/// the variable stays unset.
fn referenced(
    name: &str,
    source: &Value,
    container: &Value,
    pod: &FoundPod,
    surroundings: &mut Surroundings,
) -> FieldResult<Option<String>> {
    if let secret @ Value::Object(_) = &source["secretKeyRef"] {
        let wanted = Some(vec![secret.required("key")?]);
        return Ok(surroundings.secret(&Reference::read(secret)?, wanted).into_values().next());
    }
    if let map @ Value::Object(_) = &source["configMapKeyRef"] {
        let wanted = Some(vec![map.required("key")?]);
        let entries = surroundings.config_map(&Reference::read(map)?, wanted);
        return Ok(entries
            .iter()
            .next()
            .map(|(key, value)| surroundings.hide_in_variable(key, &escape(value))));
    }
    let value = pod.identity.downward_value(source, pod.spec, container);
    if value.is_none() {
        surroundings.leave_out(format!("the value of ${name}"));
    }
    Ok(value.as_deref().map(escape))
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
