//! Reads a layer with `du` in a helper, for engines where the agent cannot run.
//!
//! A helper that is made from `--helper-image` cannot tell copy-up from new files.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use agent::{
    Composition, EmptyDirReading, FileSizes, Filesystem, Message, Ranking, Reading, ReadingPlan,
    Subtotal, VolumeReading,
};
use units::Bytes;

use super::probe::{Protocol, ReaderChannels};
use crate::backend::docker::helper::{Helper, HelperError, Program};

const SHORTEST_REST: Duration = Duration::from_millis(50);
/// The rest after a listing of every file, as a multiple of the time that it took. Listings are
/// slow, so those that no one asked for take at most a fifth of the time.
const REST_PER_LISTING: u32 = 4;

pub struct Du {
    plan: ReadingPlan,
    /// Whether the helper is made from the measured image, and so can tell a copy-up from a new
    /// file.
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
        // These two are the ticket and the layer's size for which the last listing was started.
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
            // A ticket counts as answered only once the listing has come, so the step that it
            // closes waits for that listing.
            if self.listing.is_none() {
                answered = ticket;
            }
            self.composition = None;
            channels.send(Message { ticket: answered, outcome });
            self.rest(helper, channels, SHORTEST_REST.max(cost * 3)).await?;
        }
    }
}

/// Builds a reading's breakdown from what `du -a` lists. du prints a directory after its contents,
/// with their sizes included.
#[derive(Default)]
struct Listing {
    /// The sums so far of the directories whose own line is still to come, by their paths.
    open: HashMap<String, Subtotal>,
    ranking: Ranking,
    layer: Subtotal,
    /// The sums of the layer and of the charged emptyDirs.
    all: Subtotal,
}

impl Listing {
    /// Adds one line of du's listing. du.sh puts two letters in front of it: `d` or `f` for a
    /// directory or a file, and `i` or `n` for a path that is in the image or is new. Returns
    /// `None` if the line is malformed, or is about a directory that does not count.
    pub fn add(&mut self, plan: &ReadingPlan, line: &str) -> Option<()> {
        let (marks, entry) = line.split_once(' ')?;
        let (Bytes(size), path) = sized_path(entry)?;
        let empty_dirs = plan
            .empty_dirs
            .iter()
            .filter(|root| root.is_charged)
            .map(|root| (&root.source, root.path.as_str()));
        let mut roots = [(&plan.layer, "")].into_iter().chain(empty_dirs);
        let (root_in_container, below) = roots.find_map(|(source, root_in_container)| {
            let below = Path::new(path).strip_prefix(source).ok()?;
            Some((root_in_container, below))
        })?;
        let is_in_layer = root_in_container.is_empty();
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
        let in_image = marks.ends_with('i') && is_in_layer;
        if marks.starts_with('f') {
            self.open.entry(parent).or_default().add_inode(size, true, in_image);
            return Some(());
        }
        let mut done = self.open.remove(path).unwrap_or_default();
        done.add_inode(size.saturating_sub(done.bytes), false, in_image);
        let path_in_container = format!("{root_in_container}/{}", below.display());
        let depth = below.components().count();
        self.ranking.offer(path_in_container.trim_end_matches('/').as_bytes(), depth, &done);
        if depth == 0 {
            self.all.add_child(done);
        } else {
            self.open.entry(parent).or_default().add_child(done);
        }
        if depth == 0 && is_in_layer {
            self.layer = done;
        }
        Some(())
    }

    pub fn finish(self, sees_image: bool) -> Composition {
        self.ranking.into_composition(self.layer, self.all, sees_image)
    }
}

fn kibibytes(number: &str) -> Option<Bytes> {
    Bytes::KIB.times(number.parse().ok()?).ok()
}

fn sized_path(line: &str) -> Option<(Bytes, &str)> {
    let (size, path) = line.split_once('\t')?;
    Some((kibibytes(size)?, path))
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
