//! `services.<key>.resources.requests.ephemeral-storage` in the agent-env chart's values.
//!
//! Each edit is read back by a second parser, with aliases and merge keys resolved, and is kept
//! only if it changes that one value.

use serde_json::Value;

use super::Setting;
use super::syntax::SyntaxError;
use super::yaml::Yaml;
use crate::units::{Bytes, Quantity};

const RESOURCE: &str = "ephemeral-storage";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HelmError {
    #[error("not valid YAML: {0}")]
    Invalid(String),
    #[error("not valid YAML: {0}")]
    Syntax(#[from] SyntaxError),
    #[error("it holds several YAML documents, and a values file is one")]
    SeveralDocuments,
    #[error(
        "there is no `services.{key}` (found: {found}): add it, or mend `values_key` in the workload"
    )]
    NoService { key: String, found: String },
    #[error("`{path}` on line {line} must be a map")]
    NotAMap { path: String, line: usize },
    #[error("`{path}` on line {line}: {cause}")]
    BadQuantity { path: String, line: usize, cause: String },
    #[error(
        "`services.{key}` takes its request through the alias {alias} on line {line}, so an edit \
         would reach whatever shares that anchor: give the service resources of its own"
    )]
    ThroughAlias { key: String, alias: String, line: usize },
    #[error(
        "setting the request of `services.{key}` would also change `{other}`, through an anchor, \
         an alias or a merge key: give the service resources of its own"
    )]
    ReachesFurther { key: String, other: String },
    #[error("cannot edit `services.{key}` as line {line} writes it: set the request by hand")]
    Uneditable { key: String, line: usize },
}

fn path_to<'a>(key: &'a str, section: &'a str) -> [&'a str; 5] {
    ["services", key, "resources", section, RESOURCE]
}

pub fn read(text: &str, key: &str) -> Result<Setting, HelmError> {
    let values = meaning(text)?;
    let yaml = Yaml::parse(text)?;
    let services = values["services"].as_object();
    let Some(service) = services.and_then(|services| services.get(key)) else {
        let names: Vec<_> = services.into_iter().flat_map(|s| s.keys().cloned()).collect();
        let found = if names.is_empty() { "no services".to_owned() } else { names.join(", ") };
        return Err(HelmError::NoService { key: key.to_owned(), found });
    };
    let resources = service["resources"].as_object();
    Ok(Setting {
        request: quantity_at(&values, &yaml, &path_to(key, "requests"))?,
        line: yaml.line(&path_to(key, "requests")),
        limit: quantity_at(&values, &yaml, &path_to(key, "limits"))?,
        uses_chart_fallback: resources.is_none_or(|resources| resources.is_empty()),
    })
}

pub fn write(text: &str, key: &str, request: Quantity) -> Result<String, HelmError> {
    let line = read(text, key)?.line;
    let (yaml, path, scalar) = (Yaml::parse(text)?, path_to(key, "requests"), request.to_string());
    let key = key.to_owned();
    // An alias for the value alone can be replaced; one for a map is shared.
    if let Some(alias) = yaml.alias_on(&path[..4]) {
        return Err(HelmError::ThroughAlias { key, alias: alias.to_owned(), line });
    }
    let mut wanted = meaning(text)?;
    *path.iter().fold(&mut wanted, |value, key| &mut value[key]) = scalar.as_str().into();

    let mut refusal = HelmError::Uneditable { key: key.clone(), line };
    for edited in yaml.edits(&path, &scalar) {
        match meaning(&edited).map(|found| first_difference(&wanted, &found)) {
            Ok(None) => return Ok(edited),
            Ok(Some(other)) => {
                refusal = HelmError::ReachesFurther { key: key.clone(), other: other.join(".") };
            }
            Err(_) => {}
        }
    }
    Err(refusal)
}

fn meaning(text: &str) -> Result<Value, HelmError> {
    let documents = serde_saphyr::from_str_multiple::<Value, Vec<_>>(text);
    let mut documents =
        documents.map_err(|error| HelmError::Invalid(error.without_snippet().to_string()))?;
    documents.retain(|document| !document.is_null());
    if documents.len() > 1 {
        return Err(HelmError::SeveralDocuments);
    }
    Ok(documents.pop().unwrap_or_default())
}

fn quantity_at(values: &Value, yaml: &Yaml, path: &[&str]) -> Result<Option<Bytes>, HelmError> {
    let mut value = values;
    for (depth, key) in path.iter().enumerate() {
        if !value.is_object() && !value.is_null() {
            let parent = &path[..depth];
            return Err(HelmError::NotAMap { path: parent.join("."), line: yaml.line(parent) });
        }
        value = &value[key];
    }
    let text = match value {
        Value::Null => return Ok(None),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.parse().map(|Quantity(bytes)| Some(bytes)).map_err(|cause| HelmError::BadQuantity {
        path: path.join("."),
        line: yaml.line(path),
        cause: format!("{cause}"),
    })
}

/// The keys that lead to the first place where the two differ.
fn first_difference(a: &Value, b: &Value) -> Option<Vec<String>> {
    let (Value::Object(a_entries), Value::Object(b_entries)) = (a, b) else {
        return (a != b).then(Vec::new);
    };
    a_entries.keys().chain(b_entries.keys()).find_map(|key| {
        let below = match (a_entries.get(key), b_entries.get(key)) {
            (Some(a), Some(b)) => first_difference(a, b)?,
            _ => Vec::new(),
        };
        Some([vec![key.clone()], below].concat())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> Result<String, HelmError> {
        write(text, "a", Quantity(Bytes(3 << 30)))
    }

    /// Each case is the edited text, with what the edit adds between `«` and `»`.
    #[test]
    fn makes_the_missing_maps_in_the_files_own_style() {
        for case in [
            "services:\n  a:\n    image: x # why«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n\n  # about b\n  b: {}\n",
            "services:\n    a:\n        resources:\n            limits: {memory: 1Gi}«\n            requests:\n                ephemeral-storage: 3Gi»",
            "services:\r\n  a:\r\n    resources: # none«\r\n      requests:\r\n        ephemeral-storage: 3Gi»\r\n",
            "---\nservices:\n  a:\n    command:\n    - tail«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n",
            "services:\n  a:\n    script: |\n      # é\n      x«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n  b: 1\n",
            "services:\n  a:«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n    script: |+\n      x\n\n",
            "services:\n  a:\n    resources:\n      requests:\n        ephemeral-storage:« 3Gi» # empty\n",
            "services:\n  a:«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n    script: |\n      x",
            "services:\n  a:\n    resources: {«requests: {ephemeral-storage: 3Gi}»}\n---\n",
            "services:\n  a: { image: x«, resources: {requests: {ephemeral-storage: 3Gi}}» }\n",
            "services:\n  a:\n    resources: {«requests: {ephemeral-storage: 3Gi}»}\n",
            r#"{"services": {"a": {"resources": {"requests": {"cpu": 1«, "ephemeral-storage": "3Gi"»}}}}}"#,
            "base: &b {image: x}\nservices:\n  a: &unused\n    <<: *b«\n    resources:\n      requests:\n        ephemeral-storage: 3Gi»\n  b: *b\n",
        ] {
            let (start, end) = (case.find('«').unwrap(), case.find('»').unwrap());
            let before = [&case[..start], &case[end + '»'.len_utf8()..]].concat();
            assert_eq!(set(&before), Ok(case.replace(['«', '»'], "")));
        }
    }

    #[test]
    fn replaces_a_null_or_an_aliased_value() {
        assert_eq!(
            set("services:\n  a:\n    resources: ~\n").unwrap(),
            "services:\n  a:\n    resources: {requests: {ephemeral-storage: 3Gi}}\n"
        );
        let aliased =
            "size: &s 1Gi\nservices: {a: {resources: {requests: {ephemeral-storage: *s }}}}";
        assert_eq!(set(aliased).unwrap(), aliased.replace("*s", "3Gi"));
    }

    #[test]
    fn refuses_an_edit_that_would_reach_further() {
        for (text, cause) in [
            (
                "services:\n  a:\n    resources: &r {}\n  b:\n    resources: *r\n",
                "`services.b.resources.requests`",
            ),
            (
                "services:\n  b:\n    resources: &r {}\n  a:\n    resources: *r\n",
                "alias *r on line 5",
            ),
            ("services:\n  a: &a\n    image: x\n  b:\n    <<: *a\n", "`services.b.resources`"),
            (
                "x: &x {resources: {limits: {memory: 1Gi}}}\nservices:\n  a:\n    <<: *x\n",
                "`services.a.resources.limits`",
            ),
            ("services:\n  b: {}\n", "no `services.a` (found: b)"),
            ("services:\n  a:\n    resources: [1]\n", "line 3 must be a map"),
            (
                "services: {a: {resources: {requests: {ephemeral-storage: 8GiB}}}}",
                "`8GiB` is not a Kubernetes quantity",
            ),
            ("services:\n  a: {}\n  a: {}\n", "not valid YAML"),
            ("services:\n  a: {}\n---\nservices:\n  a: {}\n", "several YAML documents"),
            ("services:\n\ta: {}\n", "not valid YAML"),
            ("- 1\n", "no services"),
        ] {
            let error = set(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn reads_quantities_by_value() {
        let text = "r: &r\n  requests: {ephemeral-storage: 129e6}\n  limits: {ephemeral-storage: 2048Mi}\nservices:\n  a:\n    resources: *r\n";
        let found = read(text, "a").unwrap();
        assert_eq!((found.request, found.limit), (Some(Bytes(129_000_000)), Some(Bytes(2 << 30))));
    }
}
