//! What we keep of a container's words: only the end, and nothing secret.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::workload::Workload;

const LINES_KEPT: usize = 20;
const BYTES_KEPT: usize = 4096;
/// A shorter environment value, such as `1`, is in all output and gives nothing away.
const SHORTEST_HIDDEN: usize = 4;

/// Replaces secrets and environment values with their names.
pub struct Redactor(Vec<(String, String)>);

impl Redactor {
    pub fn for_workload(workload: &Workload) -> Self {
        let secrets = workload.secrets.iter().filter(|(_, value)| !value.is_empty());
        let secrets = secrets.map(|(name, value)| (value.clone(), format!("{{{{{name}}}}}")));
        let env = workload
            .services
            .iter()
            .flat_map(|s| s.all_steps().flat_map(|step| &step.env).chain(&s.env));
        let env = env.filter(|(_, value)| value.len() >= SHORTEST_HIDDEN);
        let env = env.map(|(name, value)| (value.clone(), format!("${{{name}}}")));
        let mut hidden: Vec<_> = secrets.chain(env).collect();
        // A shell drops a value's final newline, and a tool may print one line of a key.
        for (value, name) in hidden.clone() {
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_HIDDEN);
            hidden.extend(
                lines.filter(|line| *line != value).map(|line| (line.to_owned(), name.clone())),
            );
        }
        // Longest first, so that a value which holds another is hidden whole.
        hidden.sort_by_key(|(value, _)| Reverse(value.len()));
        Self(hidden)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_from(text, 0)
    }

    /// Leaves out what starts before `start`, but still finds the values that begin there.
    fn redact_from(&self, text: &str, start: usize) -> String {
        let (mut redacted, mut at) = (String::new(), 0);
        while let Some(next) = text[at..].chars().next() {
            let found = self.0.iter().find(|(value, _)| text[at..].starts_with(value));
            let length = found.map_or(next.len_utf8(), |(value, _)| value.len());
            if at >= start {
                redacted += found.map_or(&text[at..at + length], |(_, name)| name);
            }
            at += length;
        }
        redacted
    }

    pub fn new_tail(&self) -> OutputTail {
        let longest = self.0.first().map_or(0, |(value, _)| value.len());
        OutputTail { bytes: VecDeque::new(), capacity: BYTES_KEPT + longest }
    }

    /// The last lines of `tail`, fit to show.
    pub fn last_lines(&self, tail: &OutputTail) -> String {
        // The front of a full buffer may be the back half of a secret.
        let text =
            self.redact_from(&tail.unredacted(), tail.bytes.len().saturating_sub(BYTES_KEPT));
        let lines: Vec<&str> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(LINES_KEPT)..].join("\n")
    }
}

/// The last bytes of a stream, however long it runs.
pub struct OutputTail {
    bytes: VecDeque<u8>,
    capacity: usize,
}

impl OutputTail {
    /// For recognising a message, never for showing.
    pub fn unredacted(&self) -> String {
        String::from_utf8_lossy(&Vec::from(self.bytes.clone())).into_owned()
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(&chunk[chunk.len().saturating_sub(self.capacity)..]);
        self.bytes.drain(..self.bytes.len().saturating_sub(self.capacity));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_survives_wherever_the_output_is_cut() {
        let redactor = Redactor(vec![("SECRET-VALUE".into(), "${k}".into())]);
        for padding in BYTES_KEPT - 30..BYTES_KEPT + 30 {
            let mut tail = redactor.new_tail();
            for chunk in ["start SECRET", "-VALUE", &".".repeat(padding)] {
                tail.push(chunk.as_bytes());
            }
            let shown = redactor.last_lines(&tail);
            assert!(!shown.contains(char::is_uppercase), "{padding}: {shown:.20}");
        }
        assert_eq!(redactor.redact("é SECRET-VALUE!"), "é ${k}!");
    }
}
