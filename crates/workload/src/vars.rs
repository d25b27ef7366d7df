//! Finds the values of a workload's variables: from `--set`, the environment, `vars_file` or a
//! default. The tags of local images complete a wildcard or an abbreviated pin.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::str::FromStr;

use model::record::Record;
use regex_lite::Regex;
use units::Pin;

use super::env_file::{self, EnvFileError};
use super::mistake::suggest;
use super::raw;
use super::template::{Piece, pieces, uses_variable};

/// The name of the variable that holds the commit which the images were built for. `--pin` sets it,
/// and it is the only one that a workload need not declare.
pub const PIN: &str = "pin";

const TAGS_LISTED: usize = 20;

/// A `NAME=VALUE` argument on the command line.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected NAME=VALUE")]
pub struct ParseAssignmentError;

impl FromStr for Assignment {
    type Err = ParseAssignmentError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('=') {
            None | Some(("", _)) => Err(ParseAssignmentError),
            Some((name, value)) => Ok(Self { name: name.to_owned(), value: value.to_owned() }),
        }
    }
}

/// The values of a workload's variables that are known so far. A wildcard variable may have none
/// until it is found in the tag of a local image.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bindings {
    pub pin: Option<Pin>,
    pub values: BTreeMap<String, String>,
    /// The variables that `--set`, the environment or `vars_file` gave.
    pub given: BTreeSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    #[error("--set {name}: the workload has no such variable; {hint}")]
    Unknown { name: String, hint: String },
    #[error("give the pin with --pin, not with --set")]
    PinBySet,
    #[error("--set {0} is given twice")]
    Twice(String),
    #[error("the variable `{name}` must be one of: {}", choices.join(", "))]
    NotAChoice { name: String, choices: Vec<String> },
    #[error("the variable `{name}` has no value: pass --set {name}=VALUE{}{}",
        env.as_ref().map(|env| format!(", or set ${env}")).unwrap_or_default(),
        env.as_ref().and(file.as_ref()).map(|file| format!(" here or in {file}")).unwrap_or_default())]
    Unset { name: String, env: Option<String>, file: Option<String> },
    #[error(transparent)]
    VarsFile(#[from] EnvFileError),
    #[error("this workload uses {{{{pin}}}}: pass --pin SHA")]
    PinNeeded,
    #[error("--pin would choose nothing, since this workload never uses {{{{pin}}}}: leave it out")]
    PinUnused,
}

impl Bindings {
    /// Returns the values that the variables had when `record` was measured.
    pub fn of(record: &Record) -> Self {
        let run = record.measured().cloned().unwrap_or_default();
        Self { pin: run.pin, values: run.variables, given: run.given_variables }
    }

    /// Collects each variable's value from the first that has one: `--set`, the environment, the
    /// workload's `vars_file` in `directory`, or its default.
    pub(super) fn gather(
        raw: &raw::Workload,
        directory: &Path,
        pin: Option<Pin>,
        assignments: &[Assignment],
    ) -> Result<Self, VariableError> {
        let mut values = BTreeMap::new();
        let mut given = BTreeSet::new();
        for Assignment { name, value } in assignments {
            if name == PIN {
                return Err(VariableError::PinBySet);
            }
            if !raw.vars.contains_key(name) {
                let hint = suggest(name, raw.vars.keys().map(String::as_str));
                return Err(VariableError::Unknown { name: name.clone(), hint });
            }
            if values.insert(name.clone(), value.clone()).is_some() {
                return Err(VariableError::Twice(name.clone()));
            }
        }
        let project = env_file::of_project(raw, directory)?;
        for (name, var) in &raw.vars {
            let var = var.table();
            // CI systems pass an unset secret as an empty string.
            let sources = var.env.map(|env| [std::env::var(&env).ok(), project.get(&env).cloned()]);
            let from_env = sources.into_iter().flatten().flatten().find(|value| !value.is_empty());
            let chosen = values.remove(name).or(from_env);
            if chosen.is_some() {
                given.insert(name.clone());
            }
            let Some(value) = chosen.or(var.default) else { continue };
            if let Some(choices) = var.choices.filter(|choices| !choices.contains(&value)) {
                return Err(VariableError::NotAChoice { name: name.clone(), choices });
            }
            values.insert(name.clone(), value);
        }
        Ok(Self { pin, values, given })
    }

    /// Returns the text that `{{name}}` stands for. Returns `None` if the variable has no value
    /// yet, or is the pin and has fewer digits than `pin_length`.
    pub(super) fn value(&self, raw: &raw::Workload, name: &str) -> Option<&str> {
        if name != PIN {
            return self.values.get(name).map(String::as_str);
        }
        let pin = self.pin.as_ref()?;
        let length = raw.pin_length.unwrap_or(pin.as_str().len());
        pin.as_str().get(..length)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum TagError {
    #[error(
        "no set of local images matches:{}\n{present}\nname the images in full with {flags}, \
             and they will be pulled{others}",
        indented(patterns)
    )]
    NoMatch { patterns: Vec<String>, present: String, flags: String, others: String },
    #[error("several sets of local images match; choose one with:{}", indented(.0))]
    Several(Vec<String>),
    #[error("the wildcards in `{0}` do not make a regular expression together")]
    BadPattern(String),
}

/// A pattern that matches the tags that one service's image may have, given that some of its
/// variables are still open (have no value yet).
struct ImagePattern {
    regex: Regex,
    /// The name of the variable that each named group of `regex` captures, in order.
    open: Vec<String>,
    /// The image as messages show it, with `*` in place of each part that is not known.
    shown: String,
}

impl ImagePattern {
    fn new(raw: &raw::Workload, known: &Bindings, image: &str) -> Result<Self, TagError> {
        let mut regex = String::new();
        let mut shown = String::new();
        let mut open = Vec::new();
        for piece in pieces(image).unwrap_or_default() {
            let literal = match piece {
                Piece::Text(text) => text,
                Piece::Variable(name) => match known.value(raw, name) {
                    Some(value) => value,
                    None => {
                        let (start, rest) = open_part(raw, known, name);
                        let _ = write!(regex, "(?<open{}>{start}(?:{rest}))", open.len());
                        let _ = write!(shown, "{start}*");
                        open.push(name.to_owned());
                        continue;
                    }
                },
            };
            regex += &regex_lite::escape(literal);
            shown += literal;
        }
        let regex = Regex::new(&format!("^{regex}$"))
            .map_err(|_| TagError::BadPattern(image.to_owned()))?;
        Ok(Self { regex, open, shown })
    }

    /// Returns `known` together with the values that `tag` gives to the open variables. Returns
    /// `None` if the tag does not match, or contradicts a value that is known.
    fn extend(&self, raw: &raw::Workload, known: &Bindings, tag: &str) -> Option<Bindings> {
        // The engine lists Docker Hub's images without their registry.
        let spellings = ["", "docker.io/", "docker.io/library/"].map(|hub| format!("{hub}{tag}"));
        let groups = spellings.iter().find_map(|spelling| self.regex.captures(spelling))?;
        let mut extended = known.clone();
        for (index, name) in self.open.iter().enumerate() {
            let found = groups.name(&format!("open{index}"))?.as_str();
            match extended.value(raw, name) {
                Some(value) if value != found => return None,
                Some(_) => {}
                None if name == PIN => extended.pin = Some(found.parse().ok()?),
                None => {
                    extended.values.insert(name.clone(), found.to_owned());
                }
            }
        }
        Some(extended)
    }
}

/// Returns the known start of a variable that has no full value yet, and a regular expression for
/// the rest. Only an abbreviated pin has a known start.
fn open_part(raw: &raw::Workload, known: &Bindings, name: &str) -> (String, String) {
    match raw.vars.get(name) {
        Some(var) => (String::new(), var.table().wildcard.unwrap_or_default()),
        None => {
            let start = known.pin.as_ref().map(ToString::to_string).unwrap_or_default();
            let missing = raw.pin_length.unwrap_or(0).saturating_sub(start.len());
            (start, format!("[0-9a-f]{{{missing}}}"))
        }
    }
}

/// Finds values for the variables that have none, such that every one of `images` is among `tags`.
/// Fails unless there is exactly one such set of values.
pub fn resolve_from_tags(
    raw: &raw::Workload,
    known: &Bindings,
    images: &[&str],
    tags: &[String],
) -> Result<Bindings, TagError> {
    let patterns = images.iter().map(|image| ImagePattern::new(raw, known, image));
    let mut patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    patterns.retain(|pattern| !pattern.open.is_empty());

    let mut candidates = BTreeSet::from([known.clone()]);
    for pattern in &patterns {
        candidates = candidates
            .iter()
            .flat_map(|so_far| tags.iter().filter_map(|tag| pattern.extend(raw, so_far, tag)))
            .collect();
    }
    let open: BTreeSet<&str> =
        patterns.iter().flat_map(|pattern| &pattern.open).map(String::as_str).collect();
    let flags = |bindings: &Bindings| {
        let flags = open.iter().map(|name| match (*name, bindings.value(raw, name)) {
            (PIN, Some(pin)) => format!("--pin {pin}"),
            (PIN, None) => format!("--pin <{} digits or more>", raw.pin_length.unwrap_or(0)),
            (_, value) => format!("--set {name}={}", value.unwrap_or("<value>")),
        });
        flags.collect::<Vec<_>>().join(" ")
    };
    if candidates.len() > 1 {
        return Err(TagError::Several(candidates.iter().map(flags).collect()));
    }
    candidates.pop_first().ok_or_else(|| {
        let patterns: Vec<String> = patterns.iter().map(|pattern| pattern.shown.clone()).collect();
        let is_in_an_image = |name: &&String| images.iter().any(|image| uses_variable(image, name));
        let others = known.values.keys().filter(is_in_an_image);
        TagError::NoMatch {
            present: nearest(&patterns, tags),
            patterns,
            flags: flags(known),
            others: others.map(|name| format!("; or change --set {name}=...")).collect(),
        }
    })
}

/// Lists, for an error message, the local tags that are most like any of `patterns`.
fn nearest(patterns: &[String], tags: &[String]) -> String {
    if tags.is_empty() {
        return "the engine has no tagged images".to_owned();
    }
    let mut tags = tags.to_vec();
    tags.sort_by_cached_key(|tag| {
        patterns.iter().map(|pattern| strsim::levenshtein(pattern, tag)).min()
    });
    tags.truncate(TAGS_LISTED);
    format!("the nearest local tags are:{}", indented(&tags))
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}
