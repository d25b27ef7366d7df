//! Projects the growth of one long step over a pod's life.

use units::{Bytes, Overflow, Span};

use crate::record::{EmptyDirRate, EmptyDirRecord, Evidence, Method, PerFigure, Projection, Trend};

const HOUR: Span = Span::seconds(3600);

#[derive(Debug, thiserror::Error)]
pub enum NoRate {
    #[error(
        "step \"{0}\" was too short to give a rate of growth: keep it at work for {least} or more, \
         and better for 30 s",
        least = Trend::SHORTEST_STEP
    )]
    TooShort(String),
    #[error(
        "step \"{0}\" grew too unevenly to give a rate: run it for longer under an even load, move \
         any warm-up to a step before it, or declare the growth with `allow`"
    )]
    TooUneven(String),
    #[error(transparent)]
    Overflow(#[from] Overflow),
}

impl Trend {
    pub const SHORTEST_STEP: Span = Span::seconds(5);

    pub fn is_for(&self, projection: &Projection) -> bool {
        self.service == projection.service && self.step == projection.step
    }

    /// Returns how much the files and the logs grow in `time` at this trend's rates. Logs stop
    /// growing once they fill the room that rotation leaves them.
    pub fn over(&self, time: Span) -> Result<Bytes, NoRate> {
        let files = self.files_per_hour.ok_or_else(|| NoRate::TooUneven(self.step.clone()))?;
        let in_files = files.over(time)?;
        let in_logs = self.logs_per_hour.over(time)?.min(self.log_room);
        Ok(in_files.plus(in_logs)?)
    }

    fn inodes_over(&self, time: Span) -> u64 {
        self.inodes_per_hour.unwrap_or(0).saturating_mul(time.0) / HOUR.0
    }

    /// Returns how long this trend takes to add `count` inodes, or `None` if it never does.
    pub fn time_for_inodes(&self, count: u64) -> Option<Span> {
        count.saturating_mul(HOUR.0).checked_div(self.inodes_per_hour?).map(Span)
    }

    /// Returns how long this trend takes to add `growth`, or `None` if it never does or has no
    /// rate.
    pub fn time_for(&self, growth: Bytes) -> Option<Span> {
        let files = self.files_per_hour?;
        let unrotated = files.plus(self.logs_per_hour).time_for(growth)?;
        match growth.above(self.log_room) {
            Bytes::ZERO => Some(unrotated),
            rest => Some(files.time_for(rest)?.max(unrotated)),
        }
    }
}

impl Evidence {
    /// Returns the inodes that the service holds in its worst case.
    pub fn most_inodes(&self) -> Option<u64> {
        let tails = self.tails.iter().filter(|tail| self.adds(tail));
        let in_tails = tails.flat_map(|tail| &tail.breakdown).map(|one| one.inodes).max();
        in_tails
            .max(self.measured()?.peak_inodes)
            .map(|most| most.saturating_add(self.projected_inodes()))
    }

    /// Returns how many inodes the counted `growth_of` tails add over the pod's life.
    fn projected_inodes(&self) -> u64 {
        let counted = self.tails.iter().filter(|tail| tail.counted);
        let added = counted.flat_map(|tail| &tail.projection).filter_map(|projection| {
            let trend = self.measured()?.trends.iter().find(|trend| trend.is_for(projection))?;
            Some(trend.inodes_over(projection.over_ms))
        });
        added.fold(0, u64::saturating_add)
    }

    /// Sizes each of the service's `growth_of` entries, by extending the rate of growth of the step
    /// that it names over the pod's life.
    pub fn project_tails(&mut self) -> Result<(), NoRate> {
        let Method::Measured(measured) = &self.method else { return Ok(()) };
        for tail in &mut self.tails {
            let Some(projection) = &tail.projection else { continue };
            let trend = measured.trends.iter().find(|trend| trend.is_for(projection));
            let trend = trend.ok_or_else(|| NoRate::TooShort(projection.step.clone()))?;
            let bytes = trend.over(projection.over_ms)?;
            tail.bytes = PerFigure::from_fn(|figure| (figure == self.basis).then_some(bytes));
            let in_dir = |EmptyDirRate { path, per_hour }: &EmptyDirRate| {
                let peak = per_hour.over(projection.over_ms)?;
                Ok(EmptyDirRecord { path: path.clone(), name: None, peak })
            };
            tail.empty_dirs = trend.empty_dirs.iter().map(in_dir).collect::<Result<_, NoRate>>()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use units::Rate;

    #[test]
    fn logs_stop_at_their_room_and_files_go_on() {
        let hour = 3600;
        let a_mebibyte_an_hour = Rate::of(Bytes::MIB, Span::seconds(hour));
        let mut trend = Trend {
            files_per_hour: Some(a_mebibyte_an_hour),
            logs_per_hour: a_mebibyte_an_hour,
            log_room: Bytes::mib(20),
            ..Trend::default()
        };
        for (hours, mebibytes) in [(5, 10), (20, 40), (100, 120)] {
            let time = Span::seconds(hours * hour);
            let size = Bytes::mib(mebibytes);
            assert_eq!((trend.over(time).unwrap(), trend.time_for(size)), (size, Some(time)));
        }
        trend.files_per_hour = Some(Rate::ZERO);
        assert_eq!(trend.time_for(Bytes::mib(21)), None);
    }
}
