//! A container's environment, and Kubernetes' `$(NAME)` references to it.

use indexmap::IndexMap;
use serde_json::Value;

use super::fields::{Fields, Malformed, Read};
use super::surroundings::Surroundings;
use crate::workload::escape;

/// References can double a value again and again. No workload may be larger than this anyway.
const LONGEST_VALUE: usize = 1 << 20;

/// Its values are templates of the workload.
#[derive(Default)]
pub struct Environment(pub IndexMap<String, String>);

impl Environment {
    pub fn read(container: &Value, pod_name: &str, around: &mut Surroundings) -> Read<Self> {
        let mut env = Self::default();
        for source in container.maps("envFrom")? {
            let prefix = source.text("prefix")?.unwrap_or_default();
            if let Some(name) = source["configMapRef"].text("name")? {
                let entries = around.config_map(&name).into_iter();
                env.0
                    .extend(entries.map(|(key, value)| (format!("{prefix}{key}"), escape(&value))));
            }
            if let Some(name) = source["secretRef"].text("name")? {
                for key in around.secret_keys(&name) {
                    env.0.insert(format!("{prefix}{key}"), around.secret(&name, &key));
                }
            }
        }
        for variable in container.maps("env")? {
            let name = variable.required("name")?;
            let value = match &variable["valueFrom"] {
                Value::Null => Some(env.expand(&variable.text("value")?.unwrap_or_default())?),
                source => referenced(source, pod_name, around)?,
            };
            match value {
                Some(value) => drop(env.0.insert(name, value)),
                None => around.leave_out(format!("the value of ${name}")),
            }
            if env.0.values().map(String::len).sum::<usize>() > LONGEST_VALUE {
                return Err(too_long());
            }
        }
        Ok(env)
    }

    /// `$$` is one `$`, and a reference to no variable stays as it is.
    pub fn expand(&self, mut text: &str) -> Read<String> {
        let (mut expanded, mut literal) = (String::new(), String::new());
        while let Some((before, after)) = text.split_once('$') {
            literal += before;
            let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
            text = match reference.map(|(name, rest)| (name, self.0.get(name), rest)) {
                Some((_, Some(value), rest)) => {
                    expanded += &(escape(&std::mem::take(&mut literal)) + value);
                    rest
                }
                Some((name, None, rest)) => {
                    literal += &format!("$({name})");
                    rest
                }
                None => {
                    literal.push('$');
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
            if expanded.len() > LONGEST_VALUE {
                return Err(too_long());
            }
        }
        Ok(expanded + &escape(&(literal + text)))
    }

    pub fn expand_all(&self, words: Option<Vec<String>>) -> Read<Option<Vec<String>>> {
        words.map(|words| words.iter().map(|word| self.expand(word)).collect()).transpose()
    }
}

fn too_long() -> Malformed {
    Malformed("its environment or command comes to more than 1 MiB, which is the limit".to_owned())
}

fn referenced(source: &Value, pod_name: &str, around: &mut Surroundings) -> Read<Option<String>> {
    if let secret @ Value::Object(_) = &source["secretKeyRef"] {
        return Ok(Some(around.secret(&secret.required("name")?, &secret.required("key")?)));
    }
    if let map @ Value::Object(_) = &source["configMapKeyRef"] {
        let entries = around.config_map(&map.required("name")?);
        return Ok(entries.get(&map.required("key")?).map(|value| escape(value)));
    }
    Ok(match source["fieldRef"]["fieldPath"].as_str() {
        Some("metadata.name") => Some(pod_name.to_owned()),
        Some("metadata.namespace") => {
            Some(escape(around.namespace.as_deref().unwrap_or("default")))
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
