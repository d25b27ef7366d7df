//! Turns Compose's references to the environment into variables of the workload.
//!
//! That way `${TAG:-1}` still follows `$TAG` when the workload is measured, and nothing from the
//! environment of `init` is written into a file that may be committed.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::env_file;
use super::interpolation::{ComposePiece, Fallback, pieces};
use super::locations::Locations;
use crate::import::fields::{FieldResult, Malformed};
use crate::import::outline::{MADE_UP_SECRET, Outline, Variable, unique};
use crate::workload::{MAX_FILE_SIZE, escape};

/// A value from a file of variables is not copied if its name holds one of these.
const SIGNS_OF_A_SECRET: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "KEY", "CREDENTIAL", "AUTH"];

/// How the workload uses a value, which decides whether the variables in it are secret.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueUse {
    /// Results record the value, as they do an image's name.
    Recorded,
    /// Results leave the value out, as they do an environment variable's.
    Private,
    /// Results leave the value out, and it is about to be split into words as a shell would.
    CommandLine,
}

/// The settings of a workload variable. References that agree in all of them share one variable.
#[derive(PartialEq, Eq, Hash)]
struct Declaration {
    /// The environment variable that gives it a value.
    env: String,
    default: Option<String>,
    is_secret: bool,
}

#[derive(Default)]
pub struct Variables {
    /// The values in the `.env` file beside the Compose file.
    dot_env: HashMap<String, String>,
    /// The name in the workload of each variable that has been declared so far.
    declared: IndexMap<Declaration, String>,
    names_taken: HashSet<String>,
    /// The variables used as `${NAME:+replacement}`. A workload cannot express that form, so setting
    /// one when measuring has no effect on it.
    used_in_replacements: IndexSet<String>,
}

impl Variables {
    /// Starts with the values in the `.env` file beside the Compose file, if there is one.
    pub fn beside(locations: &Locations) -> FieldResult<Self> {
        let mut variables = Self { names_taken: ["pin".to_owned()].into(), ..Self::default() };
        let path = locations.resolve(".env");
        if path.is_file() {
            let mut room = MAX_FILE_SIZE.0;
            for (name, value) in env_file::read(&path)? {
                let Some(value) = value else { continue };
                let value = if looks_secret(&name) {
                    MADE_UP_SECRET.to_owned()
                } else {
                    variables.default_value(&value)?
                };
                room = room.checked_sub(value.len() as u64).ok_or_else(too_long)?;
                variables.dot_env.insert(name, value);
            }
        }
        Ok(variables)
    }

    /// Returns the workload's template for a Compose value, with a `{{placeholder}}` for each
    /// reference.
    pub fn template(&mut self, value: &str, value_use: ValueUse) -> FieldResult<String> {
        self.template_among(value, value_use, &IndexMap::new())
    }

    /// Returns the template for one entry of an `env_file`, which may refer to `earlier` entries.
    pub fn template_of_entry(
        &mut self,
        name: &str,
        value: &str,
        earlier: &IndexMap<String, String>,
    ) -> FieldResult<String> {
        if looks_secret(name) && !value.is_empty() {
            return Ok(self.placeholder(name, Some(MADE_UP_SECRET.to_owned()), true));
        }
        self.template_among(value, ValueUse::Private, earlier)
    }

    /// Returns the template for `value`. A reference to a name in `known` takes the template there.
    fn template_among(
        &mut self,
        value: &str,
        value_use: ValueUse,
        known: &IndexMap<String, String>,
    ) -> FieldResult<String> {
        let mut template = String::new();
        // Text is escaped a whole run at a time, since two braces may come from two pieces.
        let mut text = String::new();
        for piece in pieces(value)? {
            let default = self.default_of_piece(&piece)?;
            let placeholder = match piece {
                ComposePiece::Text(_) => None,
                ComposePiece::Reference { name, fallback: Fallback::Replacement(_) } => {
                    self.used_in_replacements.insert(name.to_owned());
                    None
                }
                ComposePiece::Reference { name, .. } if known.contains_key(name) => {
                    known.get(name).cloned()
                }
                // A placeholder stays one word when the command line is split, so a default of
                // several words is written out instead.
                _ if value_use == ValueUse::CommandLine
                    && default.contains(char::is_whitespace) =>
                {
                    None
                }
                ComposePiece::Reference { name, fallback } => {
                    Some(self.placeholder_for_reference(name, &fallback, &default, value_use))
                }
            };
            if let Some(placeholder) = placeholder {
                template += &escape(&text);
                template += &placeholder;
                text.clear();
            } else {
                text += &default;
            }
            if (template.len() + text.len()) as u64 > MAX_FILE_SIZE.0 {
                return Err(too_long());
            }
        }
        Ok(template + &escape(&text))
    }

    /// Declares the variable for a reference to `$env`, and returns its placeholder. `default` is
    /// what the reference comes to in an empty environment.
    fn placeholder_for_reference(
        &mut self,
        env: &str,
        fallback: &Fallback,
        default: &str,
        value_use: ValueUse,
    ) -> String {
        let is_secret = value_use != ValueUse::Recorded;
        let may_be_empty = match fallback {
            // A value that results record, such as an image's name, is of no use empty.
            Fallback::Empty => is_secret,
            Fallback::Error => false,
            _ => true,
        };
        let default =
            if default.is_empty() && !may_be_empty { None } else { Some(default.to_owned()) };
        self.placeholder(env, default, is_secret)
    }

    /// Returns what `value` comes to in an empty environment, using only `.env` and the defaults in
    /// its references. This serves the keys of a workload that take no variable.
    pub fn default_value(&self, value: &str) -> FieldResult<String> {
        self.default_of_pieces(&pieces(value)?)
    }

    fn default_of_pieces(&self, pieces: &[ComposePiece]) -> FieldResult<String> {
        let mut text = String::new();
        for piece in pieces {
            text += &self.default_of_piece(piece)?;
            if text.len() as u64 > MAX_FILE_SIZE.0 {
                return Err(too_long());
            }
        }
        Ok(text)
    }

    fn default_of_piece(&self, piece: &ComposePiece) -> FieldResult<String> {
        let (name, fallback) = match piece {
            ComposePiece::Text(text) => return Ok((*text).to_owned()),
            ComposePiece::Reference { name, fallback } => (*name, fallback),
        };
        match (self.dot_env.get(name).filter(|value| !value.is_empty()), fallback) {
            (Some(_), Fallback::Replacement(pieces)) | (None, Fallback::Default(pieces)) => {
                self.default_of_pieces(pieces)
            }
            (value, _) => Ok(value.cloned().unwrap_or_default()),
        }
    }

    /// Returns the `{{placeholder}}` of the variable with these settings, declaring it if it is new.
    fn placeholder(&mut self, env: &str, default: Option<String>, is_secret: bool) -> String {
        let declaration = Declaration { env: env.to_owned(), default, is_secret };
        let name = self.declared.entry(declaration).or_insert_with(|| {
            let name = env.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            unique(&mut self.names_taken, &name, '_')
        });
        format!("{{{{{name}}}}}")
    }

    /// Gives `outline` the declared variables, and what the user must be told about them.
    pub fn hand_over_to(self, outline: &mut Outline) {
        for name in self.used_in_replacements {
            outline.left_out.insert(format!("the effect of setting ${name} on `${{{name}:+...}}`"));
        }
        for (Declaration { env, default, is_secret }, name) in self.declared {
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
        assert_eq!(variables.default_value(value).unwrap(), "s s a b s r  {\"k\": 1} $A $1 $");
        for malformed in ["${A", "${}", "${A:-x", "${A/x/y}", &"${A:-".repeat(100)] {
            assert!(variables.default_value(malformed).is_err(), "{malformed}");
        }
    }

    #[test]
    fn one_environment_variable_gets_a_name_for_each_of_its_defaults() {
        let template =
            Variables::default().template("${A:-1}{{${B}.${A:-2}${A:-1}", ValueUse::Private);
        assert_eq!(template.unwrap(), "{{a}}{{{{{{b}}.{{a_2}}{{a}}");
    }
}
