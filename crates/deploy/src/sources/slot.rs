//! Where a request is written, and the writes that edit a file.

use model::pod::EPHEMERAL_STORAGE;
use serde_json::Value;
use units::{Bytes, Quantity};

use super::error::SourceError;
use super::pod::CAMEL_CASE;
use super::yaml::{ValuePath, Yaml};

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

/// Returns the file's text with all of `writes` made, and every other byte as it was.
pub fn edited_yaml(original: &Yaml, writes: &[Write]) -> Result<String, SourceError> {
    if writes.is_empty() {
        return Ok(original.text.clone());
    }
    let mut values = Vec::new();
    for write in writes {
        let Write::Yaml { path, value } = write else {
            unreachable!("the slots of a YAML file are maps")
        };
        values.push((path, value));
    }
    Ok(original.with(&values)?.text)
}
