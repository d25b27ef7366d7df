//! Readings from `du`, for engines where our own executable cannot run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::Path;
use std::time::{Duration, Instant};

use super::line::Line;
use super::readers::Protocol;
use crate::agent::{EmptyDirReading, Message, Plan, Ranking, Reading, Subtotal, VolumeReading};
use crate::backend::docker::helper::{Helper, HelperError, Program};
use crate::record::Breakdown;
use crate::units::Bytes;

const SHORTEST_REST: Duration = Duration::from_millis(50);
/// A listing is slow, so unrequested ones take at most a fifth of the time.
const REST_PER_LISTING: u32 = 4;

pub struct Du {
    plan: Plan,
    /// The helper is made from the measured image, and so can tell a copy-up.
    sees_image: bool,
}

impl Du {
    pub fn new(plan: Plan, sees_image: bool) -> Self {
        Self { plan, sees_image }
    }

    pub fn program(&self) -> Program {
        let others = self.plan.empty_dirs.iter().chain(&self.plan.volumes).map(|root| &root.source);
        let roots = [&self.plan.layer].into_iter().chain(others);
        Program::Shell(
            include_str!("du.sh"),
            roots.map(|root| root.display().to_string()).collect(),
        )
    }

    /// An error from du, other than for an entry that vanished, loses the reading.
    fn parse_total(&self, lines: &[String]) -> Result<Reading, String> {
        let (mut sizes, mut free) = (HashMap::new(), None);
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
        let (mut bytes, mut empty_dirs) = (size(&self.plan.layer)?, Vec::new());
        for root in &self.plan.empty_dirs {
            let own = size(&root.source)?;
            bytes = bytes.plus(own).map_err(|error| error.to_string())?;
            empty_dirs.push(EmptyDirReading {
                path: root.path.clone(),
                bytes: own,
                born: Bytes::ZERO,
            });
        }
        let volumes = self.plan.volumes.iter().map(|root| {
            Ok(VolumeReading {
                path: root.path.clone(),
                bytes: size(&root.source)?,
                changed: Bytes::ZERO,
            })
        });
        Ok(Reading {
            bytes,
            born: Bytes::ZERO,
            began_at: None,
            breakdown: None,
            empty_dirs,
            volumes: volumes.collect::<Result<_, String>>()?,
            free,
        })
    }

    /// du prints a directory after its contents, with their sizes included.
    async fn list(&self, helper: &mut Helper) -> Result<Breakdown, HelperError> {
        let empty_dirs = self.plan.empty_dirs.iter().map(|root| (&root.source, root.path.as_str()));
        let roots: Vec<_> = [(&self.plan.layer, "")].into_iter().chain(empty_dirs).collect();
        let (mut open, mut ranking) = (HashMap::<String, Subtotal>::new(), Ranking::default());
        let (mut layer, mut all) = (Subtotal::default(), Subtotal::default());
        helper.send_line("list").await?;
        loop {
            let line = helper.next_line().await?;
            if line == "end" {
                break;
            }
            let Some((marks, entry)) = line.split_once(' ') else { continue };
            let Some((Bytes(size), path)) = sized_path(entry) else { continue };
            let under = |(source, shown)| Some((shown, Path::new(path).strip_prefix(source).ok()?));
            let Some((shown, below)) = roots.iter().copied().find_map(under) else { continue };
            let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
            let in_image = marks.ends_with('i') && shown.is_empty();
            if marks.starts_with('f') {
                open.entry(parent).or_default().add_inode(size, true, in_image);
                continue;
            }
            let mut done = open.remove(path).unwrap_or_default();
            done.add_inode(size.saturating_sub(done.bytes), false, in_image);
            let seen_at = format!("{shown}/{}", below.display());
            let depth = below.components().count();
            ranking.offer(seen_at.trim_end_matches('/').as_bytes(), depth, &done);
            match depth {
                0 => all.add_child(done),
                _ => open.entry(parent).or_default().add_child(done),
            }
            if depth == 0 && shown.is_empty() {
                layer = done;
            }
        }
        let mut breakdown = ranking.into_breakdown(layer, all);
        if !self.sees_image {
            breakdown.copied_up = None;
            breakdown.directories.iter_mut().for_each(|directory| directory.copied_up = None);
        }
        Ok(breakdown)
    }
}

impl Protocol for Du {
    async fn converse(
        &mut self,
        helper: &mut Helper,
        line: &mut Line,
    ) -> Result<Infallible, HelperError> {
        let (mut answered, mut listed, mut next_listing) = (0, None, Instant::now());
        loop {
            let (ticket, started) = (line.requests.borrow_and_update().ticket, Instant::now());
            helper.send_line("total").await?;
            let mut lines = Vec::new();
            while let Some(text) = Some(helper.next_line().await?).filter(|text| text != "end") {
                lines.push(text);
            }
            let (mut outcome, cost) = (self.parse_total(&lines), started.elapsed());
            if let Ok(reading) = &mut outcome {
                let has_grown = listed.is_none_or(|Bytes(old)| reading.bytes.0 > old + old / 10);
                let closes_a_step = ticket > answered && listed != Some(reading.bytes);
                if closes_a_step || (has_grown && Instant::now() >= next_listing) {
                    let breakdown = self.list(helper).await?;
                    next_listing = Instant::now() + started.elapsed() * REST_PER_LISTING;
                    listed = Some(reading.bytes);
                    // If the files have gone since the total, the listing does not explain it.
                    let explains =
                        breakdown.layer.0 + breakdown.empty_dirs.0 >= reading.bytes.0 / 10 * 9;
                    reading.breakdown = explains.then_some(breakdown);
                }
            }
            answered = ticket;
            line.send(Message { ticket, outcome });
            let _ =
                tokio::time::timeout(SHORTEST_REST.max(cost * 3), line.requests.changed()).await;
        }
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
        let du = Du::new(Plan { layer: "/l".into(), ..Plan::default() }, true);
        let total = |first: &str| du.parse_total(&[first, "8\t/l", "free 2"].map(String::from));
        let reading = total("du: cannot access '/l/x': No such file or directory").unwrap();
        assert_eq!((reading.bytes, reading.free), (Bytes(8192), Some(Bytes(2048))));
        assert!(total("du: can't open '/l/x': Permission denied").is_err());
        assert!(du.parse_total(&[]).is_err());
    }
}
