//! A Python script that generates manifests, and holds each request in a constant.

use model::pod::{Container, Pod};

use super::destination::Destination;
use super::error::SourceError;
use super::pod::DeclaredPod;
use super::python::PythonFile;
use super::slot::{Slot, Write};
use super::source::{Naming, Place, Reading, Source};
use super::yaml::ValuePath;

pub struct Generator(pub PythonFile);

impl Source for Generator {
    fn edited(&self, writes: &[Write]) -> Result<String, SourceError> {
        if writes.is_empty() {
            return Ok(self.0.text.clone());
        }
        let mut values = Vec::new();
        for write in writes {
            let Write::Constant { name, count } = write else {
                unreachable!("the slots of a Python file are constants")
            };
            values.push((name.as_str(), *count));
        }
        Ok(self.0.with(&values)?)
    }

    fn pods(&self) -> Vec<Result<DeclaredPod, SourceError>> {
        Vec::new()
    }

    fn place_of(
        &self,
        destination: Destination,
        reading: Reading,
    ) -> Result<Option<Place>, SourceError> {
        let Some(name) = destination.constant() else { return Ok(None) };
        // With no rendering, a key can name nothing but a constant.
        if reading == Reading::Alone
            && destination.is_demanded()
            && destination.values_key() != Some(name)
        {
            return Ok(None);
        }
        let unit = destination.need.service_policy.constant_unit;
        let (request, line) = self.0.read(name, unit)?;
        let container = Container {
            name: name.into(),
            request: Some(request.into()),
            line,
            ..Default::default()
        };
        let pod = Pod {
            path: ValuePath::default().key(name),
            containers: vec![container],
            ..Pod::default()
        };
        let slot = Slot::Constant { name: name.to_owned(), unit };
        let is_unread = reading == Reading::Alone && !self.0.is_read(name)?;
        Ok(Some(Place { is_unread, ..Place::new(name.to_owned(), slot, pod, 0) }))
    }

    fn naming(&self, _: Reading) -> Naming {
        Naming { setting: "constant", remedy: "measure with `run --constant`" }
    }

    fn key_for(&self, _: &DeclaredPod, _: &str) -> String {
        "CONSTANT".to_owned()
    }
}
