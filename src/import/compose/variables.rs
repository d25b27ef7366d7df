//! Turns Compose's references to the environment into variables of the workload.
//!
//! So `${TAG:-1}` still follows `$TAG` when the workload is measured, and nothing from the
//! environment of `init` is written into a file that may be committed.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::env_file;
use super::interpolation::{Fallback, Piece, pieces};
use super::locations::Locations;
use crate::import::fields::{Malformed, Read};
use crate::import::outline::{MADE_UP_SECRET, Outline, Variable, unique};
use crate::workload::{MAX_FILE_SIZE, escape};

/// A value from a file of variables is not copied if its name holds one of these.
const SIGNS_OF_A_SECRET: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "KEY", "CREDENTIAL", "AUTH"];

/// Where a value goes in the workload.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// Results record it, as they do an image's name.
    Recorded,
    /// Results leave it out, as they do an environment.
    Private,
    /// It is private too, and is about to be split into words.
    CommandLine,
}

#[derive(Default)]
pub struct Variables {
    /// The values in the `.env` file beside the Compose file.
    dot_env: HashMap<String, String>,
    /// The name of each variable, by its environment variable, its default and whether it is secret.
    declared: IndexMap<(String, Option<String>, bool), String>,
    names_taken: HashSet<String>,
    /// The variables of `${NAME:+replacement}`, a form that a workload cannot express.
    fixed: IndexSet<String>,
}

impl Variables {
    pub fn beside(locations: &Locations) -> Read<Self> {
        let mut variables = Self { names_taken: ["pin".to_owned()].into(), ..Self::default() };
        let path = locations.resolve(".env");
        if path.is_file() {
            let mut room = MAX_FILE_SIZE.0;
            for (name, value) in env_file::read(&path)? {
                let Some(value) = value else { continue };
                let value = if looks_secret(&name) {
                    MADE_UP_SECRET.to_owned()
                } else {
                    variables.plain(&value)?
                };
                room = room.checked_sub(value.len() as u64).ok_or_else(too_long)?;
                variables.dot_env.insert(name, value);
            }
        }
        Ok(variables)
    }

    /// Gives the workload's template for a Compose value.
    pub fn template(&mut self, value: &str, usage: Usage) -> Read<String> {
        self.template_among(value, usage, &IndexMap::new())
    }

    /// Gives the template for one entry of an `env_file`, which may refer to `earlier` entries.
    pub fn template_of_entry(
        &mut self,
        name: &str,
        value: &str,
        earlier: &IndexMap<String, String>,
    ) -> Read<String> {
        if looks_secret(name) && !value.is_empty() {
            return Ok(self.placeholder(name, Some(MADE_UP_SECRET.to_owned()), true));
        }
        self.template_among(value, Usage::Private, earlier)
    }

    fn template_among(
        &mut self,
        value: &str,
        usage: Usage,
        known: &IndexMap<String, String>,
    ) -> Read<String> {
        let mut template = String::new();
        // Text is escaped a whole run at a time, since two braces may come from two pieces.
        let mut text = String::new();
        for piece in pieces(value)? {
            let plain = self.plain_piece(&piece)?;
            let placeholder = match piece {
                Piece::Text(_) => None,
                Piece::Reference { name, fallback: Fallback::UnlessSet(_) } => {
                    self.fixed.insert(name.to_owned());
                    None
                }
                Piece::Reference { name, .. } if known.contains_key(name) => {
                    known.get(name).cloned()
                }
                // A variable stays one word, so a default of several words is written out.
                _ if usage == Usage::CommandLine && plain.contains(char::is_whitespace) => None,
                Piece::Reference { name, fallback } => {
                    let is_secret = usage != Usage::Recorded;
                    let may_be_empty = match fallback {
                        Fallback::Empty => is_secret,
                        Fallback::Error => false,
                        _ => true,
                    };
                    let default = (may_be_empty || !plain.is_empty()).then(|| plain.clone());
                    Some(self.placeholder(name, default, is_secret))
                }
            };
            match placeholder {
                Some(placeholder) => {
                    template += &(escape(&std::mem::take(&mut text)) + &placeholder)
                }
                None => text += &plain,
            }
            if (template.len() + text.len()) as u64 > MAX_FILE_SIZE.0 {
                return Err(too_long());
            }
        }
        Ok(template + &escape(&text))
    }

    /// Gives `value` as it is with an empty environment, for a key that takes no variable.
    pub fn plain(&self, value: &str) -> Read<String> {
        self.plain_pieces(&pieces(value)?)
    }

    fn plain_pieces(&self, pieces: &[Piece]) -> Read<String> {
        let mut plain = String::new();
        for piece in pieces {
            plain += &self.plain_piece(piece)?;
            if plain.len() as u64 > MAX_FILE_SIZE.0 {
                return Err(too_long());
            }
        }
        Ok(plain)
    }

    fn plain_piece(&self, piece: &Piece) -> Read<String> {
        let (name, fallback) = match piece {
            Piece::Text(text) => return Ok((*text).to_owned()),
            Piece::Reference { name, fallback } => (*name, fallback),
        };
        match (self.dot_env.get(name).filter(|value| !value.is_empty()), fallback) {
            (Some(_), Fallback::UnlessSet(pieces)) | (None, Fallback::Default(pieces)) => {
                self.plain_pieces(pieces)
            }
            (value, _) => Ok(value.cloned().unwrap_or_default()),
        }
    }

    fn placeholder(&mut self, env: &str, default: Option<String>, is_secret: bool) -> String {
        let name = self.declared.entry((env.to_owned(), default, is_secret)).or_insert_with(|| {
            let name = env.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            unique(&mut self.names_taken, &name, '_')
        });
        format!("{{{{{name}}}}}")
    }

    pub fn hand_over_to(self, outline: &mut Outline) {
        for name in self.fixed {
            outline.left_out.insert(format!("the effect of setting ${name} on `${{{name}:+...}}`"));
        }
        for ((env, default, is_secret), name) in self.declared {
            if default.is_none() {
                outline.advice.push(format!("Set ${env} before measuring: it has no default"));
            }
            outline.variables.push(Variable { name, env, default, is_secret });
        }
    }
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SIGNS_OF_A_SECRET.iter().any(|sign| name.contains(sign))
}

fn too_long() -> Malformed {
    Malformed("its variables come to more than 1 MiB, which is the limit".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_reference_has_composes_value() {
        let variables =
            Variables { dot_env: [("SET".into(), "s".into())].into(), ..Default::default() };
        let value = "$SET ${SET} ${A:-a b} ${A-${SET}} ${SET:+r} ${A:+r} ${A:-{\"k\": 1}} $$A $1 $";
        assert_eq!(variables.plain(value).unwrap(), "s s a b s r  {\"k\": 1} $A $1 $");
        for malformed in ["${A", "${}", "${A:-x", "${A/x/y}", &"${A:-".repeat(100)] {
            assert!(variables.plain(malformed).is_err(), "{malformed}");
        }
    }

    #[test]
    fn one_environment_variable_gets_a_name_for_each_of_its_defaults() {
        let template =
            Variables::default().template("${A:-1}{{${B}.${A:-2}${A:-1}", Usage::Private);
        assert_eq!(template.unwrap(), "{{a}}{{{{{{b}}.{{a_2}}{{a}}");
    }
}
