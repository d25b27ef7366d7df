//! A file that holds requests, and the writes that edit it.

use std::path::Path;

use serde_json::Value;
use units::{Bytes, Quantity};

use super::python::PythonFile;
use super::{
    CAMEL_CASE, EPHEMERAL_STORAGE, FileKind, TargetContainer, TargetError, TargetPod, ValuePath,
    Yaml, compose_schema, manifests,
};

/// A file that holds requests.
#[derive(Debug)]
pub enum Target {
    Python(PythonFile),
    Values(Yaml),
    Compose(Yaml),
    Manifests(Yaml),
}

/// Where one container's request is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Constant {
        name: String,
        unit: Bytes,
    },
    /// The request goes in the `resources` map at `path`, where `spelling` is the file's name for
    /// ephemeral storage.
    Resources {
        path: ValuePath,
        spelling: &'static str,
    },
}

/// One value that an edit sets in a file: a Python constant, or a scalar or a list in YAML.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Constant { name: String, count: u64 },
    Yaml { path: ValuePath, value: Value },
}

impl Target {
    /// Parses `text` as a file of this `kind`. With no `kind`, the text is taken for YAML, and its
    /// keys and `path` tell what it holds.
    pub fn parse(
        text: String,
        kind: Option<FileKind>,
        path: Option<&Path>,
    ) -> Result<Self, TargetError> {
        if kind == Some(FileKind::Python) {
            return Ok(Self::Python(PythonFile::new(text)));
        }
        Self::of_yaml(Yaml::parse(text)?, kind, path)
    }

    pub fn of_yaml(
        mut yaml: Yaml,
        kind: Option<FileKind>,
        path: Option<&Path>,
    ) -> Result<Self, TargetError> {
        manifests::require_separators(&yaml)?;
        if yaml.documents[0][0]["op"].is_string() {
            return Err(TargetError::JsonPatch);
        }
        let kind = match kind {
            Some(kind) => kind,
            None => FileKind::of_yaml(&yaml, path)?,
        };
        Ok(match kind {
            FileKind::Compose => {
                compose_schema::validate(&yaml)?;
                yaml.is_for_kubernetes = false;
                Self::Compose(yaml)
            }
            FileKind::Manifests => Self::Manifests(yaml),
            FileKind::Values | FileKind::Python => Self::Values(yaml),
        })
    }

    /// Says whether the file holds manifests, or a custom resource that is read as values are.
    pub fn is_a_kubernetes_object(&self) -> bool {
        match self {
            Self::Manifests(_) => true,
            Self::Values(yaml) => !manifests::objects(yaml).is_empty(),
            Self::Python(_) | Self::Compose(_) => false,
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Python(file) => &file.text,
            Self::Values(yaml) | Self::Compose(yaml) | Self::Manifests(yaml) => &yaml.text,
        }
    }

    /// Returns the file's text with all of `writes` made, and every other byte as it was.
    pub fn edited(&self, writes: &[Write]) -> Result<String, TargetError> {
        match self {
            _ if writes.is_empty() => Ok(self.text().to_owned()),
            Self::Python(file) => edited_python(file, writes),
            Self::Values(yaml) | Self::Compose(yaml) | Self::Manifests(yaml) => {
                edited_yaml(yaml, writes)
            }
        }
    }
}

fn edited_python(original: &PythonFile, writes: &[Write]) -> Result<String, TargetError> {
    let mut values = Vec::new();
    for write in writes {
        let Write::Constant { name, count } = write else {
            unreachable!("the slots of a Python file are constants")
        };
        values.push((name.as_str(), *count));
    }
    Ok(original.with(&values)?)
}

fn edited_yaml(original: &Yaml, writes: &[Write]) -> Result<String, TargetError> {
    let mut values = Vec::new();
    for write in writes {
        let Write::Yaml { path, value } = write else {
            unreachable!("the slots of a YAML file are maps")
        };
        values.push((path, value));
    }
    Ok(original.with(&values)?.text)
}

/// Returns a pod of one container whose request is the Python constant `name`. A Python script that
/// generates manifests shows nothing more of its pod.
pub fn pod_of_constant(
    file: &PythonFile,
    name: &str,
    unit: Bytes,
) -> Result<TargetPod, TargetError> {
    let (request, line) = file.read(name, unit)?;
    let container = TargetContainer {
        name: name.into(),
        request: Some(request.into()),
        line,
        ..Default::default()
    };
    Ok(TargetPod {
        path: ValuePath::default().key(name),
        containers: vec![container],
        ..TargetPod::default()
    })
}

impl Slot {
    /// Returns the unit of this slot. A size that is written there is a whole multiple of it.
    pub fn unit(&self) -> Bytes {
        match self {
            Self::Constant { unit, .. } => *unit,
            Self::Resources { .. } => Bytes::MIB,
        }
    }

    /// Returns the same slot with `ephemeral-storage` swapped for `ephemeralStorage`, or the
    /// reverse. Returns `None` for a Python constant.
    pub fn respelled(&self) -> Option<Self> {
        let Self::Resources { path, spelling } = self else { return None };
        let spelling = if *spelling == CAMEL_CASE { EPHEMERAL_STORAGE } else { CAMEL_CASE };
        Some(Self::Resources { path: path.clone(), spelling })
    }

    /// Returns what a user types to name this slot.
    pub fn key(&self) -> String {
        match self {
            Self::Constant { name, .. } => name.clone(),
            Self::Resources { path, .. } => format!(".{path}"),
        }
    }

    pub fn request(&self, size: Bytes) -> Write {
        match self {
            Self::Constant { name, unit } => {
                Write::Constant { name: name.clone(), count: size.0.div_ceil(unit.0) }
            }
            Self::Resources { path, spelling } => {
                Write::size(path.key("requests").key(spelling), size)
            }
        }
    }

    /// Returns the write that sets the limit to `size`, or `None` for a Python constant, which
    /// holds only a request.
    pub fn limit(&self, size: Bytes) -> Option<Write> {
        match self {
            Self::Constant { .. } => None,
            Self::Resources { path, spelling } => {
                Some(Write::size(path.key("limits").key(spelling), size))
            }
        }
    }
}

impl Write {
    pub fn path(&self) -> Option<&ValuePath> {
        match self {
            Self::Constant { .. } => None,
            Self::Yaml { path, .. } => Some(path),
        }
    }

    pub fn size(path: ValuePath, size: Bytes) -> Self {
        Self::Yaml { path, value: Quantity(size).to_string().into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_changes_only_its_value_and_a_second_changes_nothing() {
        let constant = Slot::Constant { name: "GIB".into(), unit: Bytes::GIB };
        let path = ValuePath::document(0).key("services").key("a").key("resources");
        let resources = Slot::Resources { path, spelling: EPHEMERAL_STORAGE };
        let python = ["GIB = @", "GIB: Final[int]\t=\t@  # GIB = 1", "x = 'é'; GIB = (@)"];
        let yaml = [
            "services: {a: {resources: {requests: {ephemeral-storage: '@Gi', cpu: 1}}}}",
            "services:\n  a:\n    resources:\n      requests:\n        \"ephemeral-storage\": @Gi # 1Gi",
        ];
        let unrelated_lines =
            ["", "# GIB = 3, ephemeral-storage: 3Gi", "# naïve ∀ 🙂", "   ", "#\tGIB"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (kind, slot, forms) = if random.bool() {
                (Some(FileKind::Python), &constant, &python[..])
            } else {
                (None, &resources, &yaml[..])
            };
            let mut lines: Vec<&str> =
                (0..4).map(|_| random.choice(unrelated_lines).unwrap()).collect();
            lines.insert(random.usize(..=4), random.choice(forms).unwrap());
            let template =
                lines.join("\n").replace('\n', random.choice(["\n", "\r\n", "\r"]).unwrap());
            let old = random.u64(1..5000);
            let new = random.u64(1..5000);
            let with = |value: u64| template.replace('@', &value.to_string());

            let writes = [slot.request(Bytes(new << 30))];
            let edit = |text| Target::parse(text, kind, None).unwrap().edited(&writes).unwrap();
            assert_eq!(edit(with(old)), with(new));
            assert_eq!(edit(with(new)), with(new));
        }
    }
}
