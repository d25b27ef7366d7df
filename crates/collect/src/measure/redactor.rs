//! Keeps only the end of what a container prints, and hides the secrets in it.

use std::cmp::Reverse;

use workload::{SHORTEST_HIDDEN, Workload};

use crate::backend::OutputEnd;

/// A failure shows this many of the last lines of stdout, and as many of stderr.
const LINES_KEPT: usize = 15;
const BYTES_KEPT: usize = 4096;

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
        // Each line of a value is hidden by itself too, since a shell drops a value's final
        // newline, and a tool may print one line of a key.
        for (value, name) in hidden.clone() {
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_HIDDEN);
            hidden.extend(
                lines.filter(|line| *line != value).map(|line| (line.to_owned(), name.clone())),
            );
        }
        // The longest values come first, so that one which holds another is hidden whole.
        hidden.sort_by_key(|(value, _)| Reverse(value.len()));
        Self(hidden)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_from(text, 0)
    }

    /// Redacts `text`, and drops all that begins before the byte `start`. A secret that begins
    /// there is dropped whole, so its second half cannot show.
    fn redact_from(&self, text: &str, start: usize) -> String {
        let mut redacted = String::new();
        let mut at = 0;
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

    pub fn new_output(&self) -> OutputEnd {
        let longest = self.0.first().map_or(0, |(value, _)| value.len());
        OutputEnd::new(BYTES_KEPT + longest)
    }

    /// Returns the last lines of stdout and then of stderr, with their secrets hidden.
    pub fn last_lines(&self, output: &OutputEnd) -> String {
        let redacted = output.bytes().map(|bytes| {
            // The front of a full buffer may be the back half of a secret.
            self.redact_from(
                &String::from_utf8_lossy(&bytes),
                bytes.len().saturating_sub(BYTES_KEPT),
            )
        });
        let last = redacted.iter().flat_map(|text| {
            let lines = text.trim_end().lines();
            lines.clone().skip(lines.count().saturating_sub(LINES_KEPT))
        });
        last.collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Chunk;

    #[test]
    fn no_part_of_a_secret_survives_wherever_the_output_is_cut() {
        let redactor = Redactor(vec![("SECRET-VALUE".into(), "${k}".into())]);
        for padding in BYTES_KEPT - 30..BYTES_KEPT + 30 {
            let mut output = redactor.new_output();
            for chunk in ["start SECRET", "-VALUE", &".".repeat(padding)] {
                output.push(&Chunk { is_stderr: false, bytes: chunk.to_owned().into() });
            }
            let shown = redactor.last_lines(&output);
            assert!(!shown.contains(char::is_uppercase), "{padding}: {shown:.20}");
        }
        assert_eq!(redactor.redact("é SECRET-VALUE!"), "é ${k}!");
    }
}
