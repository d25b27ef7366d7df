//! Remembers how far a log has been counted, so that a new connection can go on from there.
//!
//! The API can start a log only at a whole second. So a new connection starts a little early, and
//! what it repeats is passed over up to the last line that was counted, which its timestamp marks.

use jiff::{SignedDuration, Timestamp};

/// The lines of stdout and stderr may be stored slightly out of order, though by less than this.
const MOST_DISORDER: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct LogPosition {
    /// The timestamp of the last line that was counted.
    last_stamp: Option<Timestamp>,
    /// The latest timestamp of any line that was counted.
    pub latest_stamp: Option<Timestamp>,
    /// The bytes that were counted, without timestamps, since the first line with `last_stamp`.
    bytes_since_stamp: usize,
    repeat: Repeat,
}

/// How much of what was counted the current connection has yet to repeat.
#[derive(Clone, Copy, Default)]
enum Repeat {
    #[default]
    Nothing,
    /// The line with the last timestamp has not come yet.
    UpToTheLastStamp,
    Bytes(usize),
}

/// The log was rotated while we were cut off, so lines are missing and their size is unknown.
#[derive(Debug, PartialEq)]
pub struct LinesAreMissing;

impl LogPosition {
    /// Prepares for a new connection, and returns the time from which it must ask for lines.
    pub fn reconnect(&mut self) -> Option<Timestamp> {
        let since = self.last_stamp?.checked_sub(MOST_DISORDER).ok()?;
        self.repeat = Repeat::UpToTheLastStamp;
        Some(since)
    }

    /// Takes the next piece of the stream, and returns the part of it that is new. `stamp` is set
    /// if the piece starts a line.
    pub fn advance<'a>(
        &mut self,
        stamp: Option<Timestamp>,
        piece: &'a [u8],
    ) -> Result<&'a [u8], LinesAreMissing> {
        let repeated = match self.repeat {
            Repeat::Nothing => 0,
            Repeat::Bytes(count) => count,
            Repeat::UpToTheLastStamp if stamp == self.last_stamp => self.bytes_since_stamp,
            Repeat::UpToTheLastStamp if stamp > self.latest_stamp => return Err(LinesAreMissing),
            Repeat::UpToTheLastStamp => return Ok(&[]),
        };
        let Some(new) = piece.get(repeated..) else {
            self.repeat = Repeat::Bytes(repeated - piece.len());
            return Ok(&[]);
        };
        self.repeat = Repeat::Nothing;
        if stamp.is_some() && stamp != self.last_stamp {
            self.last_stamp = stamp;
            self.latest_stamp = self.latest_stamp.max(stamp);
            self.bytes_since_stamp = 0;
        }
        self.bytes_since_stamp += new.len();
        Ok(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Option<Timestamp> {
        Timestamp::from_millisecond(milliseconds).ok()
    }

    #[test]
    fn however_often_a_stream_is_cut_each_byte_is_counted_once() {
        let mut random = fastrand::Rng::with_seed(23);
        // Some lines share a timestamp, and some are stored before an earlier one.
        let times = (0..300).map(|line| 10_000 + line / 2 * 100 - i64::from(line % 14 < 2) * 150);
        let lines: Vec<_> = times.map(|time| (at(time), format!("line at {time}\n"))).collect();
        let whole: String = lines.iter().map(|(_, line)| line.as_str()).collect();
        for _ in 0..100 {
            let mut position = LogPosition::default();
            let mut counted = Vec::<u8>::new();
            while counted.len() < whole.len() {
                let since = position.reconnect();
                let mut bytes_until_cut = random.usize(..1200);
                for (stamp, line) in lines.iter().filter(|(stamp, _)| *stamp >= since) {
                    let piece = &line.as_bytes()[..line.len().min(bytes_until_cut)];
                    counted.extend(position.advance(*stamp, piece).unwrap());
                    bytes_until_cut -= piece.len();
                    if bytes_until_cut == 0 {
                        break;
                    }
                }
            }
            assert_eq!(counted, whole.as_bytes());
        }
    }

    #[test]
    fn a_log_that_no_longer_has_the_last_line_cannot_be_resumed() {
        let mut position = LogPosition::default();
        position.advance(at(10_000), b"old\n").unwrap();
        position.reconnect();
        assert_eq!(position.advance(at(10_001), b"rotated\n"), Err(LinesAreMissing));
    }
}
