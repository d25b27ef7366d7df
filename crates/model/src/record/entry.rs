//! One service of a result, with the result and the pod that it is in.

use std::collections::HashMap;

use super::{PodRecord, Record, ServiceRecord};

#[derive(Clone, Copy, Debug)]
pub struct Measurement<'a> {
    pub record: &'a Record,
    pub service: &'a ServiceRecord,
    pub pod_index: Option<usize>,
}

impl<'a> Measurement<'a> {
    pub fn all(records: &'a [Record]) -> impl Iterator<Item = Self> {
        records.iter().flat_map(Self::all_in)
    }

    pub fn all_in(record: &'a Record) -> impl Iterator<Item = Self> {
        let mut pod_indices = HashMap::new();
        for (index, pod) in record.pods.iter().enumerate() {
            pod_indices.extend(pod.services.iter().map(|name| (name, index)));
        }
        record.services.iter().map(move |service| Self {
            record,
            service,
            pod_index: pod_indices.get(&service.name).copied(),
        })
    }

    pub fn pod(self) -> Option<&'a PodRecord> {
        self.record.pods.get(self.pod_index?)
    }
}
