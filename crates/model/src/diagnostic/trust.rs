//! Decides which doubts the user has accepted, on the command line or in a workload.

use std::fmt;
use std::str::FromStr;

use super::code::{Code, UnknownDoubt};
use super::message::{Acceptance, Diagnostic};

/// One `--accept CODE[=SERVICE|PATH]`.
#[derive(Clone, Debug)]
pub struct AcceptFlag {
    pub code: Code,
    /// The one service or file for which the doubt is accepted.
    pub scope: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Trust {
    pub flags: Vec<AcceptFlag>,
    /// Whether what a workload accepts is ignored.
    pub is_strict: bool,
}

impl Trust {
    pub fn settle(&self, diagnostic: Diagnostic) -> Diagnostic {
        Diagnostic { acceptance: self.acceptance_of(&diagnostic), ..diagnostic }
    }

    pub fn is_open(&self, diagnostic: &Diagnostic) -> bool {
        diagnostic.is_doubt() && self.acceptance_of(diagnostic).is_none()
    }

    fn acceptance_of(&self, doubt: &Diagnostic) -> Option<Acceptance> {
        let has_flag = |scope: Option<&String>| {
            self.flags.iter().any(|flag| flag.code == doubt.code && flag.scope.as_ref() == scope)
        };
        if !doubt.is_doubt() {
            return None;
        }
        if has_flag(None) || has_flag(doubt.file.as_ref()) {
            return Some(Acceptance::Flag);
        }
        // A doubt that several services share needs the consent of each, so that one cannot take a
        // risk for the others.
        let mut acceptance = None;
        for service in &doubt.services {
            if has_flag(Some(&service.name)) {
                acceptance.get_or_insert(Acceptance::Flag);
            } else {
                let reason = service.reason.clone().filter(|_| !self.is_strict)?;
                acceptance = Some(Acceptance::Workload(reason));
            }
        }
        acceptance
    }
}

impl FromStr for AcceptFlag {
    type Err = UnknownDoubt;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, scope) = match text.split_once('=') {
            Some((name, scope)) => (name, Some(scope.to_owned())),
            None => (text, None),
        };
        Ok(Self { code: Code::doubt_named(name)?, scope })
    }
}

impl fmt::Display for AcceptFlag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.code)?;
        self.scope.iter().try_for_each(|scope| write!(f, "={scope}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Reasons;

    #[test]
    fn a_shared_doubt_is_accepted_only_if_each_of_its_services_accepts_it() {
        let reasons = Reasons::from([("over_quota".into(), "why".into())]);
        let doubt = Diagnostic::new(Code::OverQuota, "").in_file("f.yaml");
        let doubt = doubt.affecting("web", &reasons).affecting("db", &Reasons::new());
        let acceptance = |flag: &str, is_strict| {
            Trust { flags: vec![flag.parse().unwrap()], is_strict }.acceptance_of(&doubt)
        };
        assert_eq!(acceptance("over_quota", true), Some(Acceptance::Flag));
        assert_eq!(acceptance("over_quota=f.yaml", true), Some(Acceptance::Flag));
        assert_eq!(acceptance("over_quota=db", false), Some(Acceptance::Workload("why".into())));
        assert_eq!(acceptance("over_quota=db", true), None);
        assert_eq!(acceptance("over_quota=web", false), None);
        assert_eq!(acceptance("no_load", false), None);
    }
}
