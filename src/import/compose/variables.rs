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
use crate::import::secrets::{has_url_with_password, is_secret_name};
use crate::import::template::{OPEN_BRACE, append, placeholder};
use crate::workload::{MAX_FILE_SIZE, escape};

/// How the workload file uses a value, which decides whether the variables in that value are marked
/// secret.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueUse {
    /// The value is saved in result files, as an image's name is.
    Recorded,
    /// The value is kept out of result files, as an environment variable's is.
    Private,
    /// The value is kept out of result files, and is about to be split into words as a shell would
    /// split it.
    CommandLine,
}

/// The settings of one entry of the workload file's `[vars]`. Compose references that agree in all
/// of these settings share one entry.
#[derive(PartialEq, Eq, Hash)]
struct Declaration {
    /// The environment variable from which the workload's variable takes its value.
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
    /// The variables used as `${NAME:+replacement}`. A workload file cannot express that form, so
    /// setting such a variable when measuring does not change the replacement.
    used_in_replacements: IndexSet<String>,
}

impl Variables {
    /// Starts with the values in the `.env` file beside the Compose file, if there is one.
    pub fn beside(locations: &Locations) -> FieldResult<Self> {
        let mut variables =
            Self { names_taken: ["pin", OPEN_BRACE].map(String::from).into(), ..Self::default() };
        let path = locations.resolve(".env");
        if path.is_file() {
            let mut room = MAX_FILE_SIZE.0;
            for (name, value) in env_file::read(&path)? {
                let Some(value) = value else { continue };
                let value = variables.value_for_dot_env(&name, &value)?;
                room = room.checked_sub(value.len() as u64).ok_or_else(too_long)?;
                variables.dot_env.insert(name, value);
            }
        }
        Ok(variables)
    }

    /// Returns what an entry of `.env` comes to, or a made-up value if it looks like a secret.
    fn value_for_dot_env(&self, name: &str, value: &str) -> FieldResult<String> {
        if is_secret_name(name) {
            return Ok(MADE_UP_SECRET.to_owned());
        }
        let value = self.default_value(value)?;
        Ok(if has_url_with_password(&value) { MADE_UP_SECRET.to_owned() } else { value })
    }

    /// Converts a Compose value into a string for the workload file, with a `{{placeholder}}` for
    /// each reference to a variable.
    pub fn template(&mut self, value: &str, value_use: ValueUse) -> FieldResult<String> {
        self.template_among(value, value_use, &IndexMap::new())
    }

    /// Converts one entry of an `env_file` into a string with `{{placeholders}}` for the workload
    /// file. The entry may refer to `earlier` ones.
    pub fn template_of_entry(
        &mut self,
        name: &str,
        value: &str,
        earlier: &IndexMap<String, String>,
    ) -> FieldResult<String> {
        if (is_secret_name(name) && !value.is_empty()) || spells_out_a_password(&pieces(value)?) {
            return Ok(self.made_up_secret(name));
        }
        self.template_among(value, ValueUse::Private, earlier)
    }

    /// Converts a Compose value into a string with `{{placeholders}}` for the workload file. A
    /// reference to a name in `known` is replaced by the string that `known` has for it.
    fn template_among(
        &mut self,
        value: &str,
        value_use: ValueUse,
        known: &IndexMap<String, String>,
    ) -> FieldResult<String> {
        let mut template = String::new();
        // Literal text is collected and escaped in one go, since a `{{` may be split across two
        // adjacent pieces.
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
                append(&mut template, &escape(&text));
                append(&mut template, &placeholder);
                text.clear();
            } else {
                text += &default;
            }
            if (template.len() + text.len()) as u64 > MAX_FILE_SIZE.0 {
                return Err(too_long());
            }
        }
        append(&mut template, &escape(&text));
        Ok(template)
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
            // A value that is saved in result files, such as an image's name, is useless if empty,
            // so its variable gets no empty default.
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

    /// Returns the placeholder of a secret variable that has a made-up value unless `$env` is set.
    fn made_up_secret(&mut self, env: &str) -> String {
        self.placeholder(env, Some(MADE_UP_SECRET.to_owned()), true)
    }

    /// Returns the `{{placeholder}}` of the variable with these settings, and declares it if new.
    fn placeholder(&mut self, env: &str, default: Option<String>, is_secret: bool) -> String {
        let declaration = Declaration { env: env.to_owned(), default, is_secret };
        let name = self.declared.entry(declaration).or_insert_with(|| {
            let name = env.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            unique(&mut self.names_taken, &name, '_')
        });
        placeholder(name)
    }

    /// Adds the declared variables to the workload file that `outline` is building, along with what
    /// the user must be told about them.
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

/// Returns whether a Compose value holds a URL whose password is written out. A password that is a
/// reference, as in `postgres://user:${PASSWORD}@host`, becomes a variable of its own instead.
fn spells_out_a_password(pieces: &[ComposePiece]) -> bool {
    let mut without_references = String::new();
    for piece in pieces {
        match piece {
            ComposePiece::Text(text) => without_references += text,
            ComposePiece::Reference { fallback: Fallback::Default(default), .. }
                if spells_out_a_password(default) =>
            {
                return true;
            }
            ComposePiece::Reference { .. } => {}
        }
    }
    has_url_with_password(&without_references)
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
    fn a_url_is_made_up_only_if_its_password_is_written_out() {
        let mut variables = Variables::default();
        let mut entry =
            |name, value| variables.template_of_entry(name, value, &IndexMap::new()).unwrap();
        assert_eq!(entry("MAX_TOKENS", "100"), "100");
        assert_eq!(entry("A", "postgres://user:pw@${HOST}/db"), "{{a}}");
        assert_eq!(entry("B", "${URL:-postgres://user:pw@host/db}"), "{{b}}");
        assert_eq!(entry("C", "postgres://user:${PW}@host/db"), "postgres://user:{{pw}}@host/db");
        let defaults: Vec<_> =
            variables.declared.keys().map(|key| key.default.as_deref()).collect();
        assert_eq!(defaults, [Some(MADE_UP_SECRET), Some(MADE_UP_SECRET), Some("")]);
    }

    #[test]
    fn one_environment_variable_gets_a_name_for_each_of_its_defaults() {
        let template =
            Variables::default().template("${A:-1}{{${B}.${A:-2}${A:-1}", ValueUse::Private);
        assert_eq!(template.unwrap(), "{{a}}{{{{{{b}}.{{a_2}}{{a}}");
    }
}
