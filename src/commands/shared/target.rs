//! A generator or values file, read beside the requests that belong in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use indexmap::IndexSet;

use super::console;
use crate::files::Text;
use crate::record::Record;
use crate::report::Comparison;
use crate::sizing::{Largest, Source, Verdict, largest_by};
use crate::targets::{Kind, Setting, Slot};
use crate::units::{Bytes, Quantity};

const MAX_FILE_SIZE: Bytes = Bytes::mib(4);

pub struct TargetFile<'a> {
    pub path: PathBuf,
    pub text: Text,
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    pub slot: Slot,
    pub setting: Setting,
    pub largest: Largest<'a>,
    /// The request, rounded up to what the slot can hold.
    pub recommended: Bytes,
}

impl<'a> TargetFile<'a> {
    /// Services that failed have no entry.
    pub fn open(path: &Path, records: &'a [Record]) -> anyhow::Result<Self> {
        let shown = path.display();
        let kind = Kind::of(path).with_context(|| {
            format!("cannot tell what {shown} is: its name must end in .py, .yaml or .yml")
        })?;
        let text = Text::read(path, MAX_FILE_SIZE)?;
        let unnamed = Source::all(records).filter(|source| kind.slot(source.service).is_none());
        let key = kind.workload_key();
        for name in unnamed.map(|source| &source.service.name).collect::<IndexSet<_>>() {
            console::warn(&format!("{name} is skipped: its workload gives it no `{key}`"));
        }
        let slots = largest_by(records, |service| kind.slot(service));
        ensure!(
            !slots.is_empty(),
            "no service has a name in {shown}: set `{key}` in the workload and pass --workload, or \
             measure with `run --{}`",
            key.replace('_', "-")
        );
        let mut entries: Vec<Entry> = Vec::new();
        for (slot, largest) in slots {
            let name = slot.name();
            ensure!(
                entries.iter().all(|e| e.slot.name() != name),
                "the results give {name} different units"
            );
            let setting = slot.read(&text.content).with_context(|| {
                let Source { record, service } = largest.set_by;
                format!("{shown}, for {} of the workload {}", service.name, record.workload)
            })?;
            if let Some(request) = largest.request {
                entries.push(Entry { recommended: slot.fit(request)?, slot, setting, largest });
            }
        }
        Ok(Self { path: path.to_owned(), text, entries })
    }

    /// Kubernetes rejects a pod whose request is above its limit.
    pub fn require_no_limit_in_the_way(&self) -> anyhow::Result<()> {
        for Entry { slot, setting, recommended, .. } in &self.entries {
            if let Some(limit) = setting.limit.filter(|limit| limit < recommended) {
                bail!(
                    "{}: {} needs a request of {}, above its ephemeral-storage limit of {}: raise \
                     or remove the limit",
                    self.path.display(),
                    slot.name(),
                    Quantity(*recommended),
                    Quantity(limit)
                );
            }
        }
        Ok(())
    }

    pub fn comparisons(&self) -> Vec<Comparison> {
        let compare = |Entry { slot, setting, largest, recommended }: &Entry| Comparison {
            service: largest.set_by.service.name.clone(),
            name: slot.name(),
            line: setting.line,
            current_bytes: setting.request,
            recommended_bytes: *recommended,
            limit_bytes: setting.limit,
            verdict: Verdict::of(setting.request, *recommended),
        };
        self.entries.iter().map(compare).collect()
    }
}
