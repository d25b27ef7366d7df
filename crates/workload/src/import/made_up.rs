//! Gives each secret a variable with a made-up value, and takes secrets out of the drafts.
//!
//! Equal secrets share a variable, so that an application and its database still agree.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use model::secrets::{NamedSecret, is_secret_name, secrets_in_variable};

use super::draft::{Draft, Setting, Variable, append, placeholder, unique};
use crate::{Piece, escape, pieces};

/// The characters that end a word in a URL, a command line or a configuration file.
const WORD_ENDS: &str = " \t\r\n\"'=:@,;/&?";
/// A shorter secret may be part of any text by chance.
const SHORTEST_DISTINCTIVE: usize = 6;
/// A longer run of letters is no everyday word.
const LONGEST_WORD: usize = 12;
/// Made-up ports are counted from here, which is above the ports that servers commonly take.
const FIRST_PORT: usize = 20_000;

#[derive(Default)]
pub struct MadeUp {
    stand_ins: IndexMap<Hidden, StandIn>,
    names_taken: HashSet<String>,
    /// The text of the env files that the workload names. They reach the containers unchanged.
    pub env_files: String,
}

#[derive(PartialEq, Eq, Hash)]
enum Hidden {
    /// The secret's value, with its braces escaped as in a template.
    Value(String),
    /// The secret is not in the input, and is known only by this name.
    Absent(String),
}

struct StandIn {
    variable: String,
    value: String,
}

impl MadeUp {
    /// Returns the placeholder for the secret `value`. A new variable is called after `name`.
    pub fn hide(&mut self, name: &str, value: &str) -> String {
        placeholder(&self.stand_in(name, Hidden::Value(escape(value))).variable)
    }

    /// Returns the placeholder for a secret that the input refers to by `name`, and does not hold.
    pub fn hide_absent(&mut self, name: &str) -> String {
        placeholder(&self.stand_in(name, Hidden::Absent(name.to_owned())).variable)
    }

    fn stand_in(&mut self, name: &str, hidden: Hidden) -> &StandIn {
        let number = self.stand_ins.len() + 1;
        self.stand_ins.entry(hidden).or_insert_with_key(|hidden| {
            let name = name.trim_start_matches('-').to_ascii_lowercase();
            let name =
                format!("secret_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            // Only letters and digits suit a password, a host and a name in SQL alike.
            let word = format!("madeupsecret{number}");
            let value = match hidden {
                Hidden::Value(port) if port.parse::<u16>().is_ok() => {
                    (FIRST_PORT + number).to_string()
                }
                Hidden::Value(url) if let Some((scheme, _)) = split_scheme(url) => {
                    format!("{scheme}://{word}")
                }
                _ => word,
            };
            StandIn { variable: unique(&mut self.names_taken, &name, '_'), value }
        })
    }

    /// Returns the template of the environment variable `name`, without the secrets that a name marks.
    pub fn hide_in_variable(&mut self, name: &str, template: &str) -> String {
        self.hide_named(template, &secrets_in_variable(name, template), true, &mut HashSet::new())
    }

    /// Takes each secret that a name marks out of `drafts` and the defaults of `variables`, and adds
    /// the variables that stand in. Returns the environment variables that override a made-up value.
    pub fn clean(
        mut self,
        drafts: &mut [&mut Draft],
        variables: &mut Vec<Variable>,
    ) -> Vec<String> {
        self.names_taken.extend(variables.iter().map(|variable| variable.name.clone()));
        let mut settings: Vec<_> = drafts.iter_mut().flat_map(|it| it.settings_mut()).collect();
        let mut in_secret_places = HashSet::new();
        for Setting { template, secrets, takes_variables } in &mut settings {
            **template =
                self.hide_named(template, secrets, *takes_variables, &mut in_secret_places);
        }
        // A default is plain text, so it is escaped for as long as it is treated as a template.
        let mut defaults = Vec::new();
        for variable in variables.iter().filter(|variable| variable.is_secret) {
            let default = escape(variable.default.as_deref().unwrap_or_default());
            let is_marked = in_secret_places.contains(&variable.name);
            let name =
                if is_marked && !is_secret_name(&variable.env) { "secret" } else { &variable.env };
            let secrets = secrets_in_variable(name, &default);
            defaults.push(self.hide_named(&default, &secrets, true, &mut HashSet::new()));
        }
        let texts = settings.iter_mut().map(|it| (&mut *it.template, it.takes_variables));
        let mut texts: Vec<_> = texts.chain(defaults.iter_mut().map(|it| (it, true))).collect();
        self.hide_repeats(&mut texts);
        let (values, mut made_up) = self.values(texts.iter().map(|(text, _)| text.as_str()));

        let secret_variables = variables.iter_mut().filter(|variable| variable.is_secret);
        for (variable, default) in secret_variables.zip(defaults) {
            let used = variables_in(&default).any(|name| made_up.contains(name));
            variable.default = variable.default.take().and_then(|_| fill_in(&default, &values));
            if used && variable.default.is_some() {
                made_up.insert(variable.name.clone());
            }
        }
        let used: HashSet<_> = settings.iter().flat_map(|it| variables_in(it.template)).collect();
        for (name, default) in values.into_iter().filter(|(name, _)| used.contains(name.as_str())) {
            let env = format!("LAYERSIZE_{}", name.to_uppercase());
            variables.push(Variable { name, env, default, is_secret: true });
        }
        let made_up = variables.iter().filter(|variable| made_up.contains(&variable.name));
        made_up.map(|variable| variable.env.clone()).collect()
    }

    /// Replaces `secrets` in `template`. The variables that already stand in their places are
    /// added to `in_secret_places`.
    fn hide_named(
        &mut self,
        template: &str,
        secrets: &[NamedSecret],
        takes_variables: bool,
        in_secret_places: &mut HashSet<String>,
    ) -> String {
        let mut cleaned = String::new();
        let mut end = 0;
        for NamedSecret { name, span } in secrets {
            append(&mut cleaned, &template[end..span.start]);
            end = span.end;
            let value = &template[span.clone()];
            if variables_in(value).next().is_none() {
                let is_in_url = template[end..].starts_with('@');
                let value = if is_in_url { percent_decoded(value) } else { value.to_owned() };
                let stand_in = self.stand_in(name, Hidden::Value(value));
                append(&mut cleaned, &stand_in.text(takes_variables));
                continue;
            }
            in_secret_places.extend(variables_in(value).map(String::from));
            // Beside a variable, a word such as `Bearer` is no part of the secret.
            for piece in pieces(value).unwrap_or_default() {
                let text = match piece {
                    Piece::Text(text) if is_distinctive(text.trim()) => self.hide(name, text),
                    Piece::Text(text) => escape(text),
                    Piece::Variable(variable) => placeholder(variable),
                };
                append(&mut cleaned, &text);
            }
        }
        append(&mut cleaned, &template[end..]);
        cleaned
    }

    /// Replaces each distinctive secret where no name marks it too, as in `redis-cli -a s3cret`.
    fn hide_repeats(&self, texts: &mut [(&mut String, bool)]) {
        let mut by_start = HashMap::<_, Vec<_>>::new();
        for (hidden, stand_in) in &self.stand_ins {
            if let Hidden::Value(value) = hidden
                && is_distinctive(value)
            {
                let start = &value.as_bytes()[..SHORTEST_DISTINCTIVE];
                by_start.entry(start).or_default().push((value.as_str(), stand_in));
            }
        }
        by_start.values_mut().for_each(|list| list.sort_by_key(|(value, _)| Reverse(value.len())));
        for (template, takes_variables) in texts {
            let mut cleaned = String::new();
            let mut rest = template.as_str();
            while !rest.is_empty() {
                let start = rest.as_bytes().get(..SHORTEST_DISTINCTIVE).unwrap_or_default();
                let mut candidates = by_start.get(start).into_iter().flatten();
                if let Some((value, stand_in)) = candidates.find(|(it, _)| rest.starts_with(it)) {
                    append(&mut cleaned, &stand_in.text(*takes_variables));
                    rest = &rest[value.len()..];
                } else {
                    let (first, after) = split_first(rest);
                    cleaned += first;
                    rest = after;
                }
            }
            **template = cleaned;
        }
    }

    /// Returns the default of each variable that stands in, and the names of those whose default is
    /// made up. `texts` is all that the workload will spell out.
    fn values<'a>(
        &self,
        texts: impl Iterator<Item = &'a str>,
    ) -> (IndexMap<String, Option<String>>, HashSet<String>) {
        // MySQL's programs take a password with no space after its flag.
        let spelled: HashSet<_> =
            texts.flat_map(words_in).map(|word| word.strip_prefix("-p").unwrap_or(word)).collect();
        let in_env_files: HashSet<_> = words_in(&self.env_files).collect();
        let is_in_env_file = |value: &str| {
            in_env_files.contains(value)
                || (is_distinctive(value) && self.env_files.contains(value))
        };
        let mut defaults = IndexMap::new();
        let mut made_up = HashSet::new();
        for (hidden, StandIn { variable, value }) in &self.stand_ins {
            let default = match hidden {
                // A password such as `postgres` may be a user or a program too. It cannot be
                // replaced there, and a made-up value here might disagree with it.
                Hidden::Value(word) if spelled.contains(word.as_str()) => Some(word.clone()),
                // Only the real value agrees with an env file.
                Hidden::Value(secret) if is_in_env_file(secret) => None,
                _ => {
                    made_up.insert(variable.clone());
                    Some(value.clone())
                }
            };
            defaults.insert(variable.clone(), default);
        }
        (defaults, made_up)
    }
}

impl StandIn {
    fn text(&self, takes_variables: bool) -> String {
        if takes_variables { placeholder(&self.variable) } else { self.value.clone() }
    }
}

/// Says whether `value` is unlike any word or number that a text might hold for another reason.
fn is_distinctive(value: &str) -> bool {
    let is_word = value.len() <= LONGEST_WORD
        && value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.chars().skip(1).all(|c| c.is_ascii_lowercase() || matches!(c, '-' | '_'));
    value.len() >= SHORTEST_DISTINCTIVE && !is_word
}

/// Splits a template after its first character, escape or placeholder.
fn split_first(template: &str) -> (&str, &str) {
    let length = match template.strip_prefix("{{") {
        Some(rest) if rest.starts_with("{{") => Some("{{{{".len()),
        Some(_) => template.find("}}").map(|start| start + "}}".len()),
        None => template.chars().next().map(char::len_utf8),
    };
    template.split_at(length.unwrap_or(template.len()))
}

fn variables_in(template: &str) -> impl Iterator<Item = &str> {
    pieces(template).unwrap_or_default().into_iter().filter_map(|piece| match piece {
        Piece::Variable(name) => Some(name),
        Piece::Text(_) => None,
    })
}

/// Returns `template` as plain text, or `None` if one of its variables has no value.
fn fill_in(template: &str, values: &IndexMap<String, Option<String>>) -> Option<String> {
    let texts = pieces(template).ok()?.into_iter().map(|piece| match piece {
        Piece::Text(text) => Some(text),
        Piece::Variable(name) => values.get(name)?.as_deref(),
    });
    texts.collect()
}

pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| WORD_ENDS.contains(c))
}

/// Splits a URL into its scheme, such as `https` or `jdbc:mysql`, and what follows its `://`.
pub fn split_scheme(url: &str) -> Option<(&str, &str)> {
    let (scheme, address) = url.split_once("://")?;
    let name = scheme.trim_start_matches("jdbc:").trim_start_matches("r2dbc:");
    let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.".contains(c);
    (!name.is_empty() && name.chars().all(fits)).then_some((scheme, address))
}

/// Returns what a part of a URL stands for, which is what its server is given.
pub fn percent_decoded(part: &str) -> String {
    percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned()
}
