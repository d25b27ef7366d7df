//! One warning, doubt or failure, and how it reads.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use indexmap::IndexMap;

use super::code::{Code, Effect};

const SUBJECTS_SHOWN: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub code: Code,
    pub effect: Effect,
    /// The service, pod or place that this is about. One about a whole run has none.
    pub subject: Option<String>,
    /// The file that is being checked.
    pub file: Option<String>,
    pub line: Option<usize>,
    /// What is the case, as a clause that follows the subject.
    pub message: String,
    /// A sentence that says what clears it.
    pub help: String,
    pub(super) services: Vec<AffectedService>,
    /// Why this doubt does not count. `Trust::settle` fills it in.
    pub acceptance: Option<Acceptance>,
}

/// The `accept` table of a workload's service: for each code, why that doubt is harmless. The codes
/// stay text, since a later release may have stored one that this release lacks.
pub type Reasons = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Acceptance {
    Flag,
    /// The workload accepts the doubt, for this reason.
    Workload(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AffectedService {
    pub name: String,
    /// The reason that the service's workload gives for accepting the doubt.
    pub reason: Option<String>,
}

impl Diagnostic {
    /// Makes a diagnostic with the effect and the remedy that the table gives to `code`.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            effect: code.effect(),
            subject: None,
            file: None,
            line: None,
            message: message.into(),
            help: code.remedy().to_owned(),
            services: Vec::new(),
            acceptance: None,
        }
    }

    pub fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(subject.into()), ..self }
    }

    pub fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: help.into(), ..self }
    }

    pub fn only_a_warning_if(self, is_harmless: bool) -> Self {
        Self { effect: if is_harmless { Effect::Warning } else { self.effect }, ..self }
    }

    /// Adds a service for which this doubt can be accepted. `reasons` are its workload's.
    pub fn affecting(mut self, service: &str, reasons: &Reasons) -> Self {
        let reason = reasons.get(&self.code.to_string()).cloned();
        self.services.push(AffectedService { name: service.to_owned(), reason });
        self
    }

    pub fn services(&self) -> impl Iterator<Item = &str> {
        self.services.iter().map(|service| service.name.as_str())
    }

    pub fn is_doubt(&self) -> bool {
        self.effect == Effect::Doubt
    }

    pub fn fails_the_check(&self) -> bool {
        self.effect != Effect::Warning && self.acceptance.is_none()
    }

    /// Returns all that follows the subject: the message, and then the help or the acceptance.
    pub fn text(&self) -> String {
        let message = self.message.trim_end_matches('.');
        match &self.acceptance {
            None => format!("{message}. {}", self.help),
            Some(Acceptance::Flag) => format!("{message}. Accepted with --accept."),
            Some(Acceptance::Workload(reason)) => {
                format!("{message}. Accepted in the workload: {}.", reason.trim_end_matches('.'))
            }
        }
    }

    /// Returns the subject and the text, without the code.
    pub fn sentences(&self) -> String {
        match &self.subject {
            Some(subject) => format!("{subject}: {}", self.text()),
            None => self.text(),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.sentences(), self.code)
    }
}

pub fn without_repeats(all: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let is_new = |one: &Diagnostic| seen.insert((one.to_string(), one.line, one.services.clone()));
    all.into_iter().filter(is_new).collect()
}

/// Joins the diagnostics that differ only in their subject and line, so that one cause is told once.
/// The line is that of the first.
pub fn merge_alike<'a>(all: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<Diagnostic> {
    let mut alike = IndexMap::<_, (&Diagnostic, Vec<&str>)>::new();
    for one in all {
        let key = (one.code, one.effect, &one.file, one.text());
        let (_, subjects) = alike.entry(key).or_insert((one, Vec::new()));
        subjects.extend(one.subject.as_deref());
    }
    let merged = |(first, mut subjects): (&Diagnostic, Vec<&str>)| {
        subjects.dedup();
        let subject = match subjects.len() {
            0 => None,
            count if count <= SUBJECTS_SHOWN + 1 => Some(subjects.join(", ")),
            count => {
                let shown = subjects[..SUBJECTS_SHOWN].join(", ");
                Some(format!("{shown} and {} more", count - SUBJECTS_SHOWN))
            }
        };
        Diagnostic { subject, ..first.clone() }
    };
    alike.into_values().map(merged).collect()
}
