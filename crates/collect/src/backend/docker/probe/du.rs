//! Measures a layer with `du` in an extra container, for engines where our own executable cannot
//! run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use agent::Composition;
use agent::{EmptyDirReading, FileSizes, Filesystem, Message, Reading, ReadingPlan, VolumeReading};
use units::Bytes;

use super::du_listing::{Listing, kibibytes, sized_path};
use super::handle::ReaderChannels;
use super::readers::Protocol;
use crate::backend::docker::helper::{Helper, HelperError, Program};

const SHORTEST_REST: Duration = Duration::from_millis(50);
/// The rest after a listing of every file, as a multiple of the time that it took. Listings are
/// slow, so those that no one asked for take at most a fifth of the time.
const REST_PER_LISTING: u32 = 4;

pub struct Du {
    plan: ReadingPlan,
    /// Whether the container that runs `du` is made from the measured image, and so can tell a copy
    /// of the image's file from a new one.
    sees_image: bool,
    /// The listing of every file that `du -a` is printing now, if there is one.
    listing: Option<Listing>,
    /// The breakdown from a finished listing, which goes out with the next reading.
    composition: Option<Composition>,
}

impl Du {
    pub fn new(plan: ReadingPlan, sees_image: bool) -> Self {
        Self { plan, sees_image, listing: None, composition: None }
    }

    pub fn program(&self) -> Program {
        let others = self.plan.empty_dirs.iter().chain(&self.plan.volumes).map(|root| &root.source);
        let roots = [&self.plan.layer].into_iter().chain(others);
        let marker = self.plan.marker.clone().unwrap_or_default();
        let arguments = [marker].into_iter().chain(roots.map(|root| root.display().to_string()));
        Program::Shell(include_str!("du.sh"), arguments.collect())
    }

    /// Parses the script's answer to `total`. Any error from du fails the reading, except one about
    /// an entry that vanished.
    fn parse_total(&self, lines: &[String]) -> Result<Reading, String> {
        let mut sizes = HashMap::new();
        let mut free = None;
        for line in lines {
            if let Some(number) = line.strip_prefix("free ") {
                free = kibibytes(number);
            } else if let Some((size, path)) = sized_path(line) {
                sizes.insert(Path::new(path), size);
            } else if !line.ends_with("No such file or directory") {
                return Err(format!("{line:.200}"));
            }
        }
        let size = |source: &Path| sizes.get(source).copied().ok_or("du gave no total".to_owned());
        let mut bytes = size(&self.plan.layer)?;
        let mut empty_dirs = Vec::new();
        for root in &self.plan.empty_dirs {
            let own = size(&root.source)?;
            if root.is_charged {
                bytes = Bytes::saturating_total([bytes, own]);
            }
            empty_dirs.push(EmptyDirReading {
                files: FileSizes::default(),
                path: root.path.clone(),
                bytes: own,
                born: Bytes::ZERO,
                is_charged: root.is_charged,
            });
        }
        let volumes = self.plan.volumes.iter().map(|root| {
            Ok(VolumeReading {
                path: root.path.clone(),
                bytes: size(&root.source)?,
                changed: Bytes::ZERO,
            })
        });
        let volumes = volumes.collect::<Result<_, String>>()?;
        Ok(Reading { bytes, empty_dirs, volumes, free, ..Reading::default() })
    }

    fn parse_facts(&self, lines: &[String]) -> Result<Filesystem, String> {
        if lines.iter().any(|line| line == "unmarked") {
            return Err(ReadingPlan::NOT_THE_LAYER.to_owned());
        }
        let text = |mark| {
            lines.iter().filter_map(|line| line.strip_prefix(mark)).collect::<Vec<_>>().join("\n")
        };
        Ok(Filesystem::from_texts(&self.plan.layer, &text("mount "), &text("metacopy ")))
    }

    async fn ask(
        &mut self,
        helper: &mut Helper,
        request: &str,
    ) -> Result<Vec<String>, HelperError> {
        helper.send_line(request).await?;
        let mut answer = Vec::new();
        loop {
            match self.unless_listed(helper.next_line().await?) {
                Some(line) if line == "end" => return Ok(answer),
                Some(line) => answer.push(line),
                None => {}
            }
        }
    }

    /// Consumes a line of output if it belongs to the listing of every file, and otherwise returns
    /// it.
    fn unless_listed(&mut self, line: String) -> Option<String> {
        match (&mut self.listing, line.strip_prefix('L')) {
            (Some(listing), Some(entry)) => drop(listing.add(&self.plan, entry)),
            _ if line == "listed" => {
                self.composition = self.listing.take().map(|done| done.finish(self.sees_image));
            }
            _ => return Some(line),
        }
        None
    }

    /// Waits for `time`, while taking in the lines of a listing. Returns early when a reading is
    /// requested, or when the listing ends.
    async fn rest(
        &mut self,
        helper: &mut Helper,
        channels: &mut ReaderChannels,
        time: Duration,
    ) -> Result<(), HelperError> {
        let deadline = tokio::time::Instant::now() + time;
        while self.composition.is_none() {
            tokio::select! {
                () = tokio::time::sleep_until(deadline) => break,
                _ = channels.requests.changed() => break,
                text = helper.next_line() => drop(self.unless_listed(text?)),
            }
        }
        Ok(())
    }
}

impl Protocol for Du {
    async fn converse(
        &mut self,
        helper: &mut Helper,
        channels: &mut ReaderChannels,
    ) -> Result<Infallible, HelperError> {
        self.listing = None;
        let facts = self.ask(helper, "facts").await?;
        let filesystem = self.parse_facts(&facts);
        let mut answered = 0;
        // The next two variables hold the request's serial number, and the layer's size, for which
        // the last listing of every file was started.
        let mut listed_for = 0;
        let mut listed_size = None;
        let mut listing_began = Instant::now();
        let mut next_listing = Instant::now();
        loop {
            let ticket = channels.requests.borrow_and_update().ticket;
            let started = Instant::now();
            let lines = self.ask(helper, "total").await?;
            let mut outcome = filesystem.clone().and(self.parse_total(&lines));
            let cost = started.elapsed();
            if let Ok(reading) = &mut outcome {
                reading.filesystem = filesystem.clone().ok();
                reading.composition = self.composition.take();
                if reading.composition.is_some() {
                    next_listing = Instant::now() + listing_began.elapsed() * REST_PER_LISTING;
                }
                let has_grown =
                    listed_size.is_none_or(|Bytes(old)| reading.bytes.0 > old + old / 10);
                let closes_a_step =
                    ticket > answered.max(listed_for) && listed_size != Some(reading.bytes);
                if self.listing.is_none()
                    && (closes_a_step || (has_grown && Instant::now() >= next_listing))
                {
                    helper.send_line("list").await?;
                    self.listing = Some(Listing::default());
                    listing_began = Instant::now();
                    listed_for = ticket;
                    listed_size = Some(reading.bytes);
                }
            }
            // A request for a reading counts as answered only once the listing of every file has
            // come, so the step that made the request waits for that listing.
            if self.listing.is_none() {
                answered = ticket;
            }
            self.composition = None;
            channels.send(Message { ticket: answered, outcome });
            self.rest(helper, channels, SHORTEST_REST.max(cost * 3)).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_vanished_entry_is_forgiven() {
        let du = Du::new(ReadingPlan { layer: "/l".into(), ..ReadingPlan::default() }, true);
        let total = |first: &str| du.parse_total(&[first, "8\t/l", "free 2"].map(String::from));
        let reading = total("du: cannot access '/l/x': No such file or directory").unwrap();
        assert_eq!((reading.bytes, reading.free), (Bytes(8192), Some(Bytes(2048))));
        assert!(total("du: can't open '/l/x': Permission denied").is_err());
        assert!(du.parse_total(&[]).is_err());
    }
}
