//! Turns Compose's references to the environment into variables of the workload.
//!
//! That way `${TAG:-1}` still follows `$TAG` when the workload is measured, and nothing from the
//! environment of `init` or from `.env` is written into a file that may be committed.

use std::collections::{HashMap, HashSet};

use deploy::sources::interpolation::{ComposePiece, Fallback, pieces};
use indexmap::{IndexMap, IndexSet};

use super::locations::Locations;
use crate::import::draft::{OPEN_BRACE, Variable, append, placeholder, unique};
use crate::import::fields::FieldResult;
use crate::import::outline::Outline;
use crate::raw::EnvFormat;
use crate::{env_file, escape};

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
    /// The path from the workload to the `.env` file beside the Compose file, if there is one.
    dot_env_path: Option<String>,
    /// The values in that file that are not empty, as they are written there.
    dot_env: HashMap<String, String>,
    /// The values of `.env` and of each `env_file` that has been met, one on each line.
    values_in_files: String,
    /// The name in the workload of each variable that has been declared so far.
    declared: IndexMap<Declaration, String>,
    names_taken: HashSet<String>,
    /// The variables that choose between two texts, as in `${NAME:+replacement}`. A workload cannot
    /// express that, so setting one when measuring does not change the choice.
    settled_choices: IndexSet<String>,
}

impl Variables {
    /// Starts with the `.env` file beside the Compose file, if there is one.
    pub fn beside(locations: &Locations) -> FieldResult<Self> {
        let mut variables =
            Self { names_taken: ["pin", OPEN_BRACE].map(String::from).into(), ..Self::default() };
        let path = locations.resolve(".env");
        if path.is_file() {
            let entries = env_file::read(&path, EnvFormat::Dotenv)?;
            let values = entries.iter().cloned().filter_map(|(name, value)| Some((name, value?)));
            variables.dot_env = values.collect();
            variables.dot_env.retain(|_, value| !value.is_empty());
            variables.dot_env_path = Some(locations.relative_to_workload(&path));
            variables.note_env_file(entries);
        }
        Ok(variables)
    }

    /// Remembers an env file's values, so that no secret which they repeat is made up.
    pub fn note_env_file(&mut self, entries: Vec<(String, Option<String>)>) {
        let values = entries.into_iter().filter_map(|(_, value)| value);
        self.values_in_files.extend(values.map(|value| value + "\n"));
    }

    /// Converts a Compose value into a template, with a placeholder for each reference to a
    /// variable.
    pub fn template(&mut self, value: &str, value_use: ValueUse) -> FieldResult<String> {
        let mut template = String::new();
        // Literal text is collected and escaped in one go, since a `{{` may be split across two
        // adjacent pieces.
        let mut text = String::new();
        let mut pending = pieces(value)?;
        pending.reverse();
        while let Some(piece) = pending.pop() {
            let (name, fallback) = match piece {
                ComposePiece::Text(literal) => {
                    text += literal;
                    continue;
                }
                ComposePiece::Reference { name, fallback, .. } => (name, fallback),
            };
            let is_in_dot_env = self.dot_env.contains_key(name);
            let default = match fallback {
                Fallback::Replacement(inner) => {
                    self.settled_choices.insert(name.to_owned());
                    pending.extend(inner.into_iter().rev().filter(|_| is_in_dot_env));
                    continue;
                }
                Fallback::Default(inner) => {
                    let default = self.text_of(&inner, &as_written);
                    let follows_dot_env = default != self.text_of(&inner, &|_| String::new());
                    // A default cannot hold another variable. And a placeholder stays one word when
                    // a command line is split, so a default of several words is written out.
                    let is_split =
                        value_use == ValueUse::CommandLine && default.contains(char::is_whitespace);
                    if !is_in_dot_env && (follows_dot_env || is_split) {
                        self.settled_choices.extend(follows_dot_env.then(|| name.to_owned()));
                        pending.extend(inner.into_iter().rev());
                        continue;
                    }
                    (!follows_dot_env).then_some(default)
                }
                // With no default, measuring stops if `.env` is missing. A value that results
                // record, such as an image's name, is useless if empty.
                Fallback::Empty if !is_in_dot_env && value_use != ValueUse::Recorded => {
                    Some(String::new())
                }
                Fallback::Empty | Fallback::Error => None,
            };
            let placeholder = self.placeholder(name, default, value_use != ValueUse::Recorded);
            append(&mut template, &escape(&text));
            append(&mut template, &placeholder);
            text.clear();
        }
        append(&mut template, &escape(&text));
        Ok(template)
    }

    /// Returns what `value` comes to in an empty environment, for the keys of a workload that take no
    /// variable. A reference to a value of `.env` stays, as `${NAME}`.
    pub fn default_value(&self, value: &str) -> FieldResult<String> {
        Ok(self.text_of(&pieces(value)?, &as_written))
    }

    /// Returns how many words Compose makes of a command line, with the values of `.env` in it.
    pub fn word_count(&self, line: &str) -> FieldResult<Option<usize>> {
        // Only whether a value has several words matters, so two stand for any number.
        let shape = |name: &str| {
            if self.dot_env[name].contains(char::is_whitespace) { "a b" } else { "a" }.to_owned()
        };
        Ok(shlex::split(&self.text_of(&pieces(line)?, &shape)).map(|words| words.len()))
    }

    /// Joins `pieces`. `from_dot_env` gives the text for each name that `.env` sets.
    fn text_of(&self, pieces: &[ComposePiece], from_dot_env: &dyn Fn(&str) -> String) -> String {
        let text_of_piece = |piece: &ComposePiece| match piece {
            ComposePiece::Text(text) => (*text).to_owned(),
            ComposePiece::Reference { name, fallback, .. } => {
                match (self.dot_env.contains_key(*name), fallback) {
                    (true, Fallback::Replacement(inner)) | (false, Fallback::Default(inner)) => {
                        self.text_of(inner, from_dot_env)
                    }
                    (true, _) => from_dot_env(name),
                    (false, _) => String::new(),
                }
            }
        };
        pieces.iter().map(text_of_piece).collect()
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

    /// Gives `outline` the declared variables, along with what the user must be told about them.
    pub fn hand_over_to(self, outline: &mut Outline) {
        for name in self.settled_choices {
            outline.left_out.insert(format!("the choice that setting ${name} makes between texts"));
        }
        for (Declaration { env, default, is_secret }, name) in self.declared {
            outline.variables.push(Variable { name, env, default, is_secret });
        }
        outline.vars_file = self.dot_env_path;
        outline.names_in_vars_file = self.dot_env.into_keys().collect();
        outline.made_up.env_files = self.values_in_files;
    }
}

fn as_written(name: &str) -> String {
    format!("${{{name}}}")
}

/// Says whether a text from [`Variables::default_value`] lacks a value that `.env` gives.
pub fn is_from_dot_env(text: &str) -> bool {
    text.contains("${")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_reference_has_composes_value() {
        let variables =
            Variables { dot_env: [("SET".into(), "s".into())].into(), ..Default::default() };
        let value = "$SET ${SET} ${A:-a b} ${A-${SET}} ${SET:+r} ${A:+r} ${A:-{\"k\": 1}} $$A $1 $";
        assert_eq!(
            variables.default_value(value).unwrap(),
            "${SET} ${SET} a b ${SET} r  {\"k\": 1} $A $1 $"
        );
        for malformed in ["${A", "${}", "${A:-x", "${A/x/y}", &"${A:-".repeat(100)] {
            assert!(variables.default_value(malformed).is_err(), "{malformed}");
        }
    }

    #[test]
    fn no_value_of_dot_env_becomes_a_default() {
        let mut variables =
            Variables { dot_env: [("SET".into(), "s".into())].into(), ..Default::default() };
        let template = variables.template("$SET ${A:-x$SET} ${SET:+-$SET}", ValueUse::Private);
        assert_eq!(template.unwrap(), "{{set}} x{{set}} -{{set}}");
        assert!(variables.declared.keys().all(|declared| declared.default.is_none()));
    }

    #[test]
    fn one_environment_variable_gets_a_name_for_each_of_its_defaults() {
        let template =
            Variables::default().template("${A:-1}{{${B}.${A:-2}${A:-1}", ValueUse::Private);
        assert_eq!(template.unwrap(), "{{a}}{{{{{{b}}.{{a_2}}{{a}}");
    }
}
