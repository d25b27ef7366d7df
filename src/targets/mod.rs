//! Reads and edits the files that hold requests. Text in, text out.

mod helm;
mod python;
mod syntax;
mod yaml;

use std::path::Path;

use crate::record::ServiceRecord;
use crate::units::{Bytes, Overflow, Quantity};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Python,
    HelmValues,
}

/// Where one request goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Constant { name: String, unit: Bytes },
    ValuesKey(String),
}

/// What a file says of one slot.
#[derive(Debug, Default, PartialEq)]
pub struct Setting {
    pub request: Option<Bytes>,
    /// Of the request, or of the nearest enclosing key that is there.
    pub line: usize,
    pub limit: Option<Bytes>,
    /// The service has no `resources`, so the chart gives it its own.
    pub uses_chart_fallback: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error(transparent)]
    Python(#[from] python::PythonError),
    #[error(transparent)]
    Helm(#[from] helm::HelmError),
}

impl Kind {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "py" => Some(Self::Python),
            "yaml" | "yml" => Some(Self::HelmValues),
            _ => None,
        }
    }

    /// The workload's key that names a service's slot in this kind of file.
    pub fn workload_key(self) -> &'static str {
        match self {
            Self::Python => "constant",
            Self::HelmValues => "values_key",
        }
    }

    pub fn slot(self, service: &ServiceRecord) -> Option<Slot> {
        let policy = &service.policy;
        match self {
            Self::Python => {
                Some(Slot::Constant { name: policy.constant.clone()?, unit: policy.constant_unit })
            }
            Self::HelmValues => policy.values_key.clone().map(Slot::ValuesKey),
        }
    }
}

impl Slot {
    pub fn name(&self) -> String {
        match self {
            Self::Constant { name, .. } => name.clone(),
            Self::ValuesKey(key) => helm::name_of(key),
        }
    }

    /// The least that this slot can hold which covers `request`.
    pub fn fit(&self, request: Bytes) -> Result<Bytes, Overflow> {
        request.round_up_to(match self {
            Self::Constant { unit, .. } => *unit,
            Self::ValuesKey(_) => Bytes::MIB,
        })
    }

    pub fn read(&self, text: &str) -> Result<Setting, TargetError> {
        Ok(match self {
            Self::Constant { name, unit } => python::read(text, name, *unit)?,
            Self::ValuesKey(key) => helm::read(text, key)?,
        })
    }

    pub fn write(&self, text: &str, request: Bytes) -> Result<String, TargetError> {
        Ok(match self {
            Self::Constant { name, unit } => python::write(text, name, request.0.div_ceil(unit.0))?,
            Self::ValuesKey(key) => helm::write(text, key, Quantity(request))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_changes_only_its_value_and_a_second_changes_nothing() {
        let constant = Slot::Constant { name: "GIB".into(), unit: Bytes::GIB };
        let key = Slot::ValuesKey("a".into());
        let python = ["GIB = @", "GIB: Final[int]\t=\t@  # GIB = 1", "x = 'é'; GIB = (@)"];
        let yaml = [
            "services: {a: {resources: {requests: {ephemeral-storage: '@Gi', cpu: 1}}}}",
            "services:\n  a:\n    resources:\n      requests:\n        \"ephemeral-storage\": @Gi # 1Gi",
        ];
        let filler = ["", "# GIB = 3, ephemeral-storage: 3Gi", "# naïve ∀ 🙂", "   ", "#\tGIB"];
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let (slot, forms) =
                if random.bool() { (&constant, &python[..]) } else { (&key, &yaml[..]) };
            let mut lines: Vec<&str> = (0..4).map(|_| random.choice(filler).unwrap()).collect();
            lines.insert(random.usize(..=4), random.choice(forms).unwrap());
            let template =
                lines.join("\n").replace('\n', random.choice(["\n", "\r\n", "\r"]).unwrap());
            let (old, new) = (random.u64(1..5000), random.u64(1..5000));
            let with = |value: u64| template.replace('@', &value.to_string());

            let edited = slot.write(&with(old), Bytes(new << 30)).unwrap();
            assert_eq!(edited, with(new));
            assert_eq!(slot.read(&edited).unwrap().request, Some(Bytes(new << 30)));
            assert_eq!(slot.write(&edited, Bytes(new << 30)).unwrap(), edited);
        }
    }
}
