//! Adds up a pod as the kubelet does, from the latest reading of each of its parts.

use indexmap::IndexMap;
use tokio::time::Instant;

use super::track::Track;
use crate::record::{Part, PartRecord, PodRecord, Point, Usage};
use crate::units::Bytes;

pub struct Ledger {
    started: Instant,
    parts: IndexMap<Part, Account>,
    total: Account,
    /// Tails add to the series, but not to the peak.
    is_in_tails: bool,
}

#[derive(Default)]
struct Account {
    track: Track,
    ordinary: Option<Usage>,
}

impl Account {
    fn add(&mut self, point: Point, is_in_tails: bool) {
        self.track.add(0, point);
        if !is_in_tails {
            self.ordinary = self.track.phase.map(|window| window.usage());
        }
    }

    fn series(&self) -> Vec<Point> {
        self.track.sampling().map(|sampling| sampling.series).unwrap_or_default()
    }
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            parts: IndexMap::new(),
            total: Account::default(),
            is_in_tails: false,
        }
    }

    pub fn note(&mut self, sizes: impl IntoIterator<Item = (Part, Bytes)>) {
        let at = self.started.elapsed().into();
        for (part, size) in sizes {
            self.parts.entry(part).or_default().add(Point(at, size), self.is_in_tails);
        }
        let latest = self.parts.values().filter_map(|account| account.track.latest);
        self.total
            .add(Point(at, Bytes::saturating_total(latest.map(|point| point.1))), self.is_in_tails);
    }

    pub fn begin_tails(&mut self) {
        self.is_in_tails = true;
    }

    pub fn peak_of(&self, part: &Part) -> Option<Bytes> {
        Some(self.parts.get(part)?.ordinary?.peak)
    }

    /// `pod`, with its figures.
    pub fn fill(&self, pod: PodRecord) -> PodRecord {
        let parts = self.parts.iter().filter_map(|(part, account)| {
            let (Usage { peak, r#final, .. }, series) = (account.ordinary?, account.series());
            let is_used = series.iter().any(|point| point.1 > Bytes::ZERO);
            is_used.then(|| PartRecord { part: part.clone(), peak, r#final, series })
        });
        PodRecord {
            on_disk: self.total.ordinary,
            parts: parts.collect(),
            series: self.total.series(),
            ..pod
        }
    }
}
