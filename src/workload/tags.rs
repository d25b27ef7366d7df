//! Completes a short pin and wildcard variables from the tags of local images.

use std::collections::BTreeSet;
use std::fmt::Write;

use regex_lite::Regex;

use super::raw;
use super::template::{Piece, pieces};
use super::vars::{Bindings, PIN};

const TAGS_LISTED: usize = 20;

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

/// One service's image, with the variables that are still open.
struct Pattern {
    regex: Regex,
    /// The variable behind each named group, in order.
    open: Vec<String>,
    /// With `*` for what is open.
    shown: String,
}

impl Pattern {
    fn new(raw: &raw::Workload, known: &Bindings, image: &str) -> Result<Self, TagError> {
        let (mut regex, mut shown, mut open) = (String::new(), String::new(), Vec::new());
        for piece in pieces(image).unwrap_or_default() {
            let literal = match piece {
                Piece::Text(text) => Ok(text),
                Piece::Variable(name) => known.value(raw, name).ok_or(name),
            };
            match literal {
                Ok(text) => {
                    regex += &regex_lite::escape(text);
                    shown += text;
                }
                Err(name) => {
                    let (start, rest) = open_part(raw, known, name);
                    let _ = write!(regex, "(?<open{}>{start}(?:{rest}))", open.len());
                    let _ = write!(shown, "{start}*");
                    open.push(name.to_owned());
                }
            }
        }
        let regex = Regex::new(&format!("^{regex}$"))
            .map_err(|_| TagError::BadPattern(image.to_owned()))?;
        Ok(Self { regex, open, shown })
    }

    /// `known` with the values that `tag` gives, if it matches and contradicts none.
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
                None => drop(extended.values.insert(name.clone(), found.to_owned())),
            }
        }
        Some(extended)
    }
}

/// The known start of an open variable, and a regular expression for the rest.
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

/// The one way to fill the open variables so that every one of `images` is among `tags`.
pub fn resolve(
    raw: &raw::Workload,
    known: &Bindings,
    images: &[&str],
    tags: &[String],
) -> Result<Bindings, TagError> {
    let patterns = images.iter().map(|image| Pattern::new(raw, known, image));
    let mut patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    patterns.retain(|pattern| !pattern.open.is_empty());

    let mut candidates = BTreeSet::from([known.clone()]);
    for pattern in &patterns {
        candidates = candidates
            .iter()
            .flat_map(|so_far| tags.iter().filter_map(|tag| pattern.extend(raw, so_far, tag)))
            .collect();
    }
    let open: BTreeSet<&str> = patterns.iter().flat_map(|p| &p.open).map(String::as_str).collect();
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
        let patterns: Vec<String> = patterns.iter().map(|p| p.shown.clone()).collect();
        let others = known.values.keys().filter(|name| {
            images.iter().any(|i| pieces(i).is_ok_and(|p| p.contains(&Piece::Variable(name))))
        });
        TagError::NoMatch {
            present: nearest(&patterns, tags),
            patterns,
            flags: flags(known),
            others: others.map(|name| format!("; or change --set {name}=...")).collect(),
        }
    })
}

fn nearest(patterns: &[String], tags: &[String]) -> String {
    if tags.is_empty() {
        return "the engine has no tagged images".to_owned();
    }
    let mut tags = tags.to_vec();
    tags.sort_by_cached_key(|tag| patterns.iter().map(|p| strsim::levenshtein(p, tag)).min());
    tags.truncate(TAGS_LISTED);
    format!("the nearest local tags are:{}", indented(&tags))
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n  {line}")).collect()
}
