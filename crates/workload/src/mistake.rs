//! A mistake in a workload, and how it is shown: file, line, cause and the likely fix.

use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use model::files::odd_space_hint;
use model::secrets::secrets_in_words;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The keys and array indices that lead to a value in a workload file.
#[derive(Clone, Debug, Default)]
pub struct KeyPath(Vec<String>);

#[derive(Debug)]
pub struct Mistake {
    key_path: KeyPath,
    pub cause: String,
}

pub type Checked<T> = Result<T, Mistake>;

pub fn parsed<T: FromStr<Err: Display>>(key_path: &KeyPath, text: &str) -> Checked<T> {
    text.parse().map_err(|error| key_path.mistake(error))
}

impl KeyPath {
    pub fn at(&self, key: impl Display) -> Self {
        Self([self.0.as_slice(), &[key.to_string()]].concat())
    }

    pub fn mistake(&self, cause: impl Display) -> Mistake {
        Mistake { key_path: self.clone(), cause: cause.to_string() }
    }

    pub fn require(&self, holds: bool, cause: impl Display) -> Result<(), Mistake> {
        if holds { Ok(()) } else { Err(self.mistake(cause)) }
    }

    /// Returns the byte range of the value in `source`. If the file omits the value, it returns the
    /// range of the nearest table or array that would hold it.
    fn span_in(&self, source: &str) -> Range<usize> {
        let Ok(root) = DeTable::parse(source) else { return 0..0 };
        let root = DeValue::Table(root.into_inner());
        let mut value = &root;
        let mut span = 0..0;
        for key in &self.0 {
            let child = match value {
                DeValue::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => value.get(key.as_str()),
            };
            let Some(child) = child else { break };
            value = child.get_ref();
            span = child.span();
        }
        span
    }
}

impl Mistake {
    pub fn render(&self, origin: &str, source: &str) -> String {
        render(origin, source, self.key_path.span_in(source), &self.cause)
    }
}

pub fn render_toml_error(origin: &str, source: &str, error: &toml::de::Error) -> String {
    let message = error.message().trim();
    let span = error.span().unwrap_or(0..0);
    let line_number = source.as_bytes()[..span.start].iter().filter(|byte| **byte == b'\n').count();
    let line = source.lines().nth(line_number).unwrap_or_default();
    let cause = match message.strip_prefix("unknown field ") {
        Some(rest) => {
            // Serde's message quotes the unknown key in backticks, and then each known key.
            let mut quoted = rest.split('`').skip(1).step_by(2);
            let key = quoted.next().unwrap_or_default();
            format!("unknown key `{key}`: {}", suggest(key, quoted))
        }
        // TOML makes a new service of a step or a tail that names none of those above.
        None if message == "missing field `image`" && line.trim_start().starts_with("[[") => {
            "missing key `image`: if this belongs to another service, mend the name".to_owned()
        }
        None => message.replace("missing field", "missing key") + &odd_space_hint(line),
    };
    render(origin, source, span, &cause)
}

/// Returns a hint for a name that is not among `known`: "did you mean ...?" if one is close to it,
/// and otherwise the list of known names.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let typed = typed.to_lowercase();
    // Jaro-Winkler favours a shared start, but misses a swap in a short word.
    let likeness = |name: &str| match strsim::damerau_levenshtein(&typed, name) {
        0 | 1 => 1.0,
        _ => strsim::jaro_winkler(&typed, name),
    };
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("expected one of {}", known.join(", ")),
        None => "none is declared".to_owned(),
    }
}

fn render(origin: &str, source: &str, span: Range<usize>, cause: &str) -> String {
    let (tree, _) = DeTable::parse_recoverable(source);
    let mut masked = source.to_owned();
    mask_private(&DeValue::Table(tree.into_inner()), false, &mut masked);
    let source = masked.as_str();
    // Only the first line of a value that spans several is shown.
    let end = source[span.clone()].find('\n').map_or(span.end, |length| span.start + length);
    let snippet = Snippet::source(source)
        .path(origin)
        .annotation(AnnotationKind::Primary.span(span.start..end));
    Renderer::plain().render(&[Level::ERROR.no_name().primary_title(cause).element(snippet)])
}

/// Replaces environment values, the defaults of secrets and the secrets in commands with stars,
/// since the line that shows a mistake goes into CI logs.
fn mask_private(value: &DeValue, is_private: bool, source: &mut String) {
    match value {
        DeValue::Array(items) => {
            mask_command(items, source);
            items.iter().for_each(|item| mask_private(item.get_ref(), false, source))
        }
        DeValue::Table(table) => {
            let may_be_secret = value.get("secret").or(value.get("env")).is_some();
            for (key, entry) in table {
                let key: &str = key.get_ref();
                if (is_private || (key == "default" && may_be_secret)) && entry.get_ref().is_str() {
                    mask(entry.span(), source);
                } else {
                    mask_command(std::slice::from_ref(entry), source);
                }
                mask_private(entry.get_ref(), key == "env", source);
            }
        }
        _ => {}
    }
}

/// Masks each of a command's `words` that holds a secret.
fn mask_command(words: &[Spanned<DeValue>], source: &mut String) {
    let texts = words.iter().map(|word| word.get_ref().as_str().unwrap_or_default());
    for (word, secrets) in words.iter().zip(secrets_in_words(&texts.collect::<Vec<_>>())) {
        if !secrets.is_empty() {
            mask(word.span(), source);
        }
    }
}

fn mask(span: Range<usize>, source: &mut String) {
    let stars = source[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' });
    source.replace_range(span, &stars.collect::<String>());
}
