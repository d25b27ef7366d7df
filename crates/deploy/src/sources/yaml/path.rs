//! Addresses one value in a YAML file by the keys and indices that lead to it.

use std::fmt;

use serde_json::Value;

/// The keys and indices that lead to one value in a YAML file. The first segment is the index of a
/// document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ValuePath(pub Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl ValuePath {
    pub fn document(index: usize) -> Self {
        Self::default().index(index)
    }

    pub fn key(&self, key: &str) -> Self {
        self.with(Segment::Key(key.to_owned()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.with(Segment::Index(index))
    }

    pub fn with(&self, segment: Segment) -> Self {
        Self([self.0.as_slice(), &[segment]].concat())
    }

    /// Appends `rest`, which starts at this path's value and so has no document's index.
    pub fn join(&self, rest: &Self) -> Self {
        Self([self.0.as_slice(), &rest.0].concat())
    }

    /// Returns the way from `above` to this path.
    pub fn below(&self, above: &Self) -> Option<Self> {
        Some(Self(self.0.strip_prefix(above.0.as_slice())?.to_vec()))
    }

    /// Returns how many of the segments lead to something in `documents`.
    pub fn depth_in(&self, documents: &Value) -> usize {
        self.and_above()
            .find(|above| !above.get(documents).is_null())
            .map_or(0, |above| above.0.len())
    }

    pub fn parent(&self) -> Self {
        Self(self.0.split_last().map_or(&[][..], |(_, above)| above).to_vec())
    }

    /// Returns this path as messages show it: from `object`, which encloses it, and not from the top
    /// of the file.
    pub fn shown_within(&self, object: &Self) -> String {
        Self(self.0[object.0.len() - 1..].to_vec()).to_string()
    }

    /// Returns this path, and then each one above it up to its document's.
    pub fn and_above(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).rev().map(|length| Self(self.0[..length].to_vec()))
    }

    pub fn last_key(&self) -> Option<&str> {
        match self.0.last()? {
            Segment::Key(key) => Some(key),
            Segment::Index(_) => None,
        }
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// Returns the value at this path, or `None` if there is none.
    pub fn find<'a>(&self, documents: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(documents, |value, segment| match segment {
            Segment::Key(key) => value.get(key),
            Segment::Index(index) => value.get(index),
        })
    }

    /// Returns the value at this path, or null if there is none.
    pub fn get<'a>(&self, documents: &'a Value) -> &'a Value {
        self.find(documents).unwrap_or(&Value::Null)
    }

    /// Puts `new` at this path, and makes the maps above it that are missing. Returns `None` if
    /// something other than a map is in the way.
    pub fn set(&self, documents: &mut Value, new: Value) -> Option<()> {
        let place = self.0.iter().try_fold(documents, |value, segment| match segment {
            Segment::Key(key) if value.is_object() || value.is_null() => Some(&mut value[key]),
            Segment::Key(_) => None,
            Segment::Index(index) => value.get_mut(index),
        })?;
        *place = new;
        Some(())
    }

    /// Lists the paths, at or below this one, of every value that is not a map with entries.
    pub fn leaves(&self, documents: &Value) -> Vec<Self> {
        match self.get(documents).as_object() {
            Some(map) if !map.is_empty() => {
                map.keys().flat_map(|key| self.key(key).leaves(documents)).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// Returns the path of every difference between `a` and `b`. It goes into a map or a list only
    /// where both sides have one.
    pub fn differences(a: &Value, b: &Value) -> Vec<Self> {
        let mut found = Vec::new();
        Self::default().collect_differences(Some(a), Some(b), &mut found);
        found
    }

    fn collect_differences(&self, a: Option<&Value>, b: Option<&Value>, found: &mut Vec<Self>) {
        match (a, b) {
            _ if a == b => {}
            (Some(Value::Object(a)), Some(Value::Object(b))) => {
                for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                    self.key(key).collect_differences(a.get(key), b.get(key), found);
                }
            }
            (Some(Value::Array(a)), Some(Value::Array(b))) => {
                for index in 0..a.len().max(b.len()) {
                    self.index(index).collect_differences(a.get(index), b.get(index), found);
                }
            }
            _ => found.push(self.clone()),
        }
    }
}

impl fmt::Display for ValuePath {
    /// Writes the path as `a.b[0]."c.d"`, without the index of its document.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, segment) in self.0.iter().skip(1).enumerate() {
            let dot = if depth == 0 { "" } else { "." };
            match segment {
                Segment::Key(key) if key.contains(['.', '[']) => write!(f, "{dot}\"{key}\"")?,
                Segment::Key(key) => write!(f, "{dot}{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
