//! Adds up a pod as the kubelet does, from the latest reading of each of its parts.

use indexmap::IndexMap;
use model::record::{Part, PartRecord, PodRecord, Point, Usage};
use tokio::time::Instant;
use units::Bytes;

use super::figure_readings::FigureReadings;

pub struct PodUsage {
    started: Instant,
    parts: IndexMap<Part, SizeOverTime>,
    total: SizeOverTime,
    /// Once the tails have begun, readings add to the series, but not to the peak.
    is_in_tails: bool,
}

/// The readings of one part of the pod, or of the pod's total.
#[derive(Default)]
struct SizeOverTime {
    readings: FigureReadings,
    /// The usage over the ordinary steps alone.
    ordinary: Option<Usage>,
}

impl SizeOverTime {
    fn add(&mut self, point: Point, is_in_tails: bool) {
        self.readings.add(0, point);
        if !is_in_tails {
            self.ordinary = self.readings.phase.map(|window| window.usage());
        }
    }

    fn series(&self) -> Vec<Point> {
        self.readings.sampling().map(|sampling| sampling.series).unwrap_or_default()
    }
}

impl PodUsage {
    pub fn new() -> Self {
        Self {
            started: Instant::now(),
            parts: IndexMap::new(),
            total: SizeOverTime::default(),
            is_in_tails: false,
        }
    }

    pub fn note(&mut self, sizes: impl IntoIterator<Item = (Part, Bytes)>) {
        let at = self.started.elapsed().into();
        for (part, size) in sizes {
            self.parts.entry(part).or_default().add(Point(at, size), self.is_in_tails);
        }
        let latest = self.parts.values().filter_map(|part| part.readings.latest);
        let total = Bytes::saturating_total(latest.map(|Point(_, size)| size));
        self.total.add(Point(at, total), self.is_in_tails);
    }

    pub fn begin_tails(&mut self) {
        self.is_in_tails = true;
    }

    pub fn latest_of(&self, part: &Part) -> Bytes {
        let latest = self.parts.get(part).and_then(|sizes| sizes.readings.latest);
        latest.map_or(Bytes::ZERO, |Point(_, size)| size)
    }

    pub fn peak_of(&self, part: &Part) -> Option<Bytes> {
        Some(self.parts.get(part)?.ordinary?.peak)
    }

    /// Returns `pod` with its usage and series filled in. Parts that were always empty are left
    /// out.
    pub fn fill(&self, pod: PodRecord) -> PodRecord {
        let parts = self.parts.iter().filter_map(|(part, sizes)| {
            let Usage { peak, r#final, .. } = sizes.ordinary?;
            let series = sizes.series();
            let is_used = series.iter().any(|&Point(_, size)| size > Bytes::ZERO);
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
