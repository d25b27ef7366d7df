//! Why a YAML text cannot be read or edited.

use regex_lite::Regex;

use super::ValuePath;

/// The deepest nesting of YAML that is accepted. The schemas in custom resource definitions reach
/// about 40 levels.
pub const MAX_DEPTH: usize = 100;
/// The most values that a file's aliases may stand for. Without a limit, nested aliases can make a
/// small file stand for billions.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum YamlError {
    #[error("not valid YAML: {0}")]
    Invalid(String),
    #[error("not valid YAML: `{path}` is given twice, on lines {first} and {second}")]
    Twice { path: ValuePath, first: usize, second: usize },
    #[error("line {0} is nested more than {MAX_DEPTH} levels deep, which is the limit")]
    TooDeep(usize),
    #[error(
        "line {0} has a key that is null, a map or a list, which Helm and Kubernetes do not read"
    )]
    OddKey(usize),
    #[error(
        "line {0} holds `{{{{`, so this is a Helm template and not yet YAML: name the chart's values \
         file and pass --render, or give what the chart renders"
    )]
    Template(usize),
    #[error(
        "line {0} is a message from Helm, and not YAML: remove it, or keep Helm's standard error \
         out of its output"
    )]
    HelmMessage(usize),
    #[error(
        "the `<<` on line {merge_line} follows `{path}` and gives it too. kubectl and Helm then \
         take the merged value, and other programs the map's own: move the `<<` to the top of its map"
    )]
    LateMerge { path: ValuePath, merge_line: usize },
    #[error("kubectl and Helm read `{word}` on line {line} as true or false: put it in quotes")]
    BooleanName { word: String, line: usize },
    #[error(
        "`{path}` on line {line} is a block scalar, written after `|` or `>`: write the size on \
         the line of its key"
    )]
    BlockScalar { path: ValuePath, line: usize },
    #[error(
        "with its aliases written out it passes a limit: they may stand for {MAX_ALIASED_VALUES} \
         values or 64Mi of text, {MAX_DEPTH} levels deep"
    )]
    TooManyAliases,
    #[error(
        "`{path}` is reached through the alias {alias} on line {line}, so an edit would reach \
         whatever shares that anchor: give it a map of its own"
    )]
    ThroughAlias { path: ValuePath, alias: String, line: usize },
    #[error(
        "setting `{path}` would also change `{other}`, through an anchor, an alias or a merge \
         key: give it a map of its own"
    )]
    ReachesFurther { path: ValuePath, other: ValuePath },
    #[error("cannot edit `{path}` as line {line} writes it: set it by hand")]
    Uneditable { path: ValuePath, line: usize },
}

/// Recognises a text that is mistaken for YAML, such as a Helm template or Helm's own messages,
/// since the parser's error on `error_line` would name the wrong cause.
pub fn mistake_near(text: &str, error_line: usize) -> Option<YamlError> {
    let pattern = |pattern| Regex::new(pattern).expect("a valid pattern");
    let helm_message = pattern(
        r"^(WARNING: |Error: |level=\w+ |\w+\.go:\d+: |\d{4}/\d\d/\d\d \S+ |[IWE]\d{4} \d\d:)",
    );
    let template_action = pattern(r"^\s*(- +)?([^\s#]+: +)?\S*\{\{");
    let lines: Vec<_> = (1..).zip(text.lines()).take(error_line).collect();

    // Helm prints its messages before the first document.
    let mut preamble = lines.iter().take_while(|(_, line)| !line.starts_with("---"));
    if let Some((number, _)) = preamble.find(|(_, line)| helm_message.is_match(line)) {
        return Some(YamlError::HelmMessage(*number));
    }
    // The parser may stumble only on the line after the one that is at fault.
    let nearest = lines.iter().rev().filter(|(_, line)| !line.trim().is_empty()).take(2);
    let (number, _) = nearest.filter(|(_, line)| template_action.is_match(line)).last()?;
    Some(YamlError::Template(*number))
}
