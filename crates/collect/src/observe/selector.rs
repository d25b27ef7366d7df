//! A label selector as kubectl takes it, for what no API server can select.

use regex_lite::Regex;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the selector `{0}`: write it as in `app=web,tier!=test`")]
pub struct BadSelector(String);

/// One of a selector's terms, all of which must hold.
#[derive(Debug)]
pub struct Requirement {
    pub label: String,
    /// The values that match. With `None`, any value does.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl Requirement {
    pub fn parse_all(selector: &str) -> Result<Vec<Self>, BadSelector> {
        let term = concat!(
            r"^\s*(?<not>!)?\s*(?<label>[\w./-]+)",
            r"(\s*(?<sign>==?|!=)(?<value>\s*[\w.-]*)|\s+(?<word>in|notin)\s*\((?<list>[\w.,\s-]+)\))?",
            r"\s*(,|$)",
        );
        let term = Regex::new(term).expect("a valid pattern");
        let mut requirements = Vec::new();
        let mut rest = selector.trim();
        while !rest.is_empty() {
            let unreadable = || BadSelector(selector.to_owned());
            let found = term.captures(rest).ok_or_else(unreadable)?;
            let part = |name| found.name(name).map(|part| part.as_str());
            let operator = part("sign").or(part("word"));
            if part("not").is_some() && operator.is_some() {
                return Err(unreadable());
            }
            let values = part("value").or(part("list"));
            requirements.push(Self {
                label: found["label"].to_owned(),
                values: values.map(|list| list.split(',').map(|one| one.trim().into()).collect()),
                is_negated: matches!(operator.or(part("not")), Some("!" | "!=" | "notin")),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(requirements)
    }

    pub fn allows(&self, value: Option<&str>) -> bool {
        let is_listed =
            |value| self.values.as_ref().is_none_or(|all| all.iter().any(|one| one == value));
        value.is_some_and(is_listed) != self.is_negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_term_means_what_it_does_to_kubectl() {
        let terms = Requirement::parse_all("a=x, b!=x,c in (x, y),d notin (y),e/f,!g").unwrap();
        let allowed = |value| terms.iter().map(|term| term.allows(value)).collect::<Vec<_>>();
        assert_eq!(allowed(Some("x")), [true, false, true, true, true, false]);
        assert_eq!(allowed(None), [false, true, false, true, false, true]);
        for bad in ["a=\"x\"", "a in x", "!a=x", ",a"] {
            assert!(Requirement::parse_all(bad).is_err(), "{bad}");
        }
    }
}
