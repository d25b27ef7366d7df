//! One service's measurement, with the result that it is in.

use crate::record::{PodRecord, Record, ServiceRecord};

#[derive(Clone, Copy, Debug)]
pub struct Measurement<'a> {
    pub record: &'a Record,
    pub service: &'a ServiceRecord,
}

impl<'a> Measurement<'a> {
    pub fn all(records: &'a [Record]) -> impl Iterator<Item = Self> {
        records
            .iter()
            .flat_map(|record| record.services.iter().map(move |service| Self { record, service }))
    }

    pub fn pod(self) -> Option<&'a PodRecord> {
        self.record.pods.iter().find(|pod| pod.services.contains(&self.service.name))
    }
}
