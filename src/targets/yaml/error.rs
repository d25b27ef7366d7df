//! Why a YAML text cannot be read or edited.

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
        "line {0} has a key that is null, a map or a list, which Helm and Kubernetes do not read. \
         If this is a template, name its values file, or what it renders"
    )]
    OddKey(usize),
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
