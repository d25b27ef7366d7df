//! The name of a Kubernetes object, and of a pod in it.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// Which of the object's pods is meant, if it describes several.
    pub part: Option<String>,
}

impl Object {
    pub fn of(fields: &Value) -> Self {
        let metadata = &fields["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
        Self {
            kind: fields["kind"].as_str().unwrap_or_default().to_owned(),
            name: name.unwrap_or_default().to_owned(),
            namespace: metadata["namespace"].as_str().map(String::from),
            part: None,
        }
    }

    /// Says whether `wanted` names this object, as `Kind/name`, `namespace/Kind/name` or a name
    /// alone. The name may be followed by `:part`.
    pub fn is_named(&self, wanted: &str) -> bool {
        let mut pieces = wanted.rsplit('/');
        let name = pieces.next().unwrap_or_default();
        let with_part = self.part.as_deref().map(|part| (self.name.as_str(), part));
        (name == self.name || (with_part.is_some() && name.split_once(':') == with_part))
            && pieces.next().is_none_or(|kind| kind.eq_ignore_ascii_case(&self.kind))
            && pieces.next().is_none_or(|namespace| self.namespace.as_deref() == Some(namespace))
    }

    /// Returns the bare name from a reference such as `namespace/Kind/name:part`, in any of the
    /// forms that [`Self::is_named`] takes.
    pub fn name_in(wanted: &str) -> &str {
        let name = wanted.rsplit('/').next().unwrap_or_default();
        name.split(':').next().unwrap_or_default()
    }

    /// Returns `Kind/name`, with the namespace in front if the object names one.
    pub fn full_title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{self}"),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        self.part.iter().try_for_each(|part| write!(f, ":{part}"))
    }
}
