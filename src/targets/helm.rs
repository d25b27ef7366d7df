//! `resources.requests.ephemeral-storage` in a Helm values file.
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
        "there is no `{name}` (found there: {found}): add it, or mend `values_key` in the \
         workload. For a chart with `resources` at its top level, `values_key` is \".\""
    )]
    NoService { name: String, found: String },
    #[error("`{path}` on line {line} must be a map")]
    NotAMap { path: String, line: usize },
    #[error("`{path}` on line {line}: {cause}")]
    BadQuantity { path: String, line: usize, cause: String },
    #[error(
        "`{name}` takes its request through the alias {alias} on line {line}, so an edit \
         would reach whatever shares that anchor: give the service resources of its own"
    )]
    ThroughAlias { name: String, alias: String, line: usize },
    #[error(
        "setting the request of `{name}` would also change `{other}`, through an anchor, \
         an alias or a merge key: give the service resources of its own"
    )]
    ReachesFurther { name: String, other: String },
    #[error("cannot edit `{name}` as line {line} writes it: set the request by hand")]
    Uneditable { name: String, line: usize },
}

/// The keys above `resources`. A plain key is a service of the agent-env chart; one that starts
/// with a dot is a path from the top, as in Helm's `.Values`.
fn owner_of(key: &str) -> Vec<&str> {
    match key.strip_prefix('.') {
        Some(path) => path.split_terminator('.').collect(),
        None => vec!["services", key],
    }
}

/// What must be in the file already: the sign that the chart reads this place.
fn required_by(key: &str) -> Vec<&str> {
    Some(owner_of(key)).filter(|owner| !owner.is_empty()).unwrap_or(vec!["resources"])
}

pub fn name_of(key: &str) -> String {
    required_by(key).join(".")
}

fn path_to<'a>(key: &'a str, section: &'a str) -> Vec<&'a str> {
    [owner_of(key), vec!["resources", section, RESOURCE]].concat()
}

pub fn read(text: &str, key: &str) -> Result<Setting, HelmError> {
    let values = meaning(text)?;
    let yaml = Yaml::parse(text)?;
    let required =
        required_by(key).into_iter().try_fold(&values, |map, key| map.get(key).ok_or(map));
    let required = required.map_err(|map| {
        let keys: Vec<_> =
            map.as_object().into_iter().flat_map(|map| map.keys().cloned()).collect();
        let found = if keys.is_empty() { "nothing".to_owned() } else { keys.join(", ") };
        HelmError::NoService { name: name_of(key), found }
    })?;
    let has_resources = required["resources"].as_object().is_some_and(|map| !map.is_empty());
    Ok(Setting {
        request: quantity_at(&values, &yaml, &path_to(key, "requests"))?,
        line: yaml.line(&path_to(key, "requests")),
        limit: quantity_at(&values, &yaml, &path_to(key, "limits"))?,
        uses_chart_fallback: !key.starts_with('.') && !has_resources,
    })
}

pub fn write(text: &str, key: &str, request: Quantity) -> Result<String, HelmError> {
    let (name, line) = (name_of(key), read(text, key)?.line);
    let (yaml, path, scalar) = (Yaml::parse(text)?, path_to(key, "requests"), request.to_string());
    // An alias for the value alone can be replaced; one for a map is shared.
    if let Some(alias) = yaml.alias_on(&path[..path.len() - 1]) {
        return Err(HelmError::ThroughAlias { name, alias: alias.to_owned(), line });
    }
    let mut wanted = meaning(text)?;
    *path.iter().fold(&mut wanted, |value, key| &mut value[key]) = scalar.as_str().into();

    let mut reached = None;
    for edited in yaml.edits(&path, &scalar) {
        match meaning(&edited).map(|found| first_difference(&wanted, &found)) {
            Ok(None) => return Ok(edited),
            Ok(Some(other)) => reached = Some(other.join(".")),
            Err(_) => {}
        }
    }
    Err(match reached {
        Some(other) => HelmError::ReachesFurther { name, other },
        None => HelmError::Uneditable { name, line },
    })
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
            ("services:\n  b: {}\n", "no `services.a` (found there: b)"),
            ("services:\n  a:\n    resources: [1]\n", "line 3 must be a map"),
            (
                "services: {a: {resources: {requests: {ephemeral-storage: 8GiB}}}}",
                "`8GiB` is not a Kubernetes quantity",
            ),
            ("services:\n  a: {}\n  a: {}\n", "not valid YAML"),
            ("services:\n  a: {}\n---\nservices:\n  a: {}\n", "several YAML documents"),
            ("services:\n\ta: {}\n", "not valid YAML"),
            ("- 1\n", "found there: nothing"),
        ] {
            let error = set(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_key_with_a_leading_dot_is_a_path_from_the_top() {
        let set = |text, key| write(text, key, Quantity(Bytes::GIB));
        assert_eq!(
            set("resources: {}\n  # cpu: 1\n", ".").unwrap(),
            "resources: {requests: {ephemeral-storage: 1Gi}}\n  # cpu: 1\n"
        );
        assert_eq!(
            set("a:\n  b:\n    c: 1\n", ".a.b").unwrap(),
            "a:\n  b:\n    c: 1\n    resources:\n      requests:\n        ephemeral-storage: 1Gi\n"
        );
        assert!(set("image: x\n", ".").unwrap_err().to_string().contains("no `resources`"));
    }

    #[test]
    fn reads_quantities_by_value() {
        let text = "r: &r\n  requests: {ephemeral-storage: 129e6}\n  limits: {ephemeral-storage: 2048Mi}\nservices:\n  a:\n    resources: *r\n";
        let found = read(text, "a").unwrap();
        assert_eq!((found.request, found.limit), (Some(Bytes(129_000_000)), Some(Bytes(2 << 30))));
    }
}
