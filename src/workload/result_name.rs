//! What a workload's result file is called by default.

use sha2::{Digest, Sha256};

use super::Workload;

const MAX_READABLE_NAME: usize = 120;

impl Workload {
    /// Different for each pin, set of variables and subset of services.
    pub fn result_name(&self, platform: Option<&str>) -> String {
        let subset = self.services.iter().filter(|_| !self.omitted_services.is_empty());
        let mut parts = vec![self.name.as_str()];
        parts.extend(self.pin.as_ref().map(|pin| pin.short()));
        parts.extend(self.variables.values().map(String::as_str).filter(|value| !value.is_empty()));
        parts.extend(subset.map(|service| service.name.as_str()));
        parts.extend(platform);

        let is_safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let joined = parts.join("-");
        let safe =
            joined.chars().map(|c| if is_safe(&c) { c } else { '_' }).take(MAX_READABLE_NAME);
        let mut name = safe.collect::<String>().trim_start_matches(['.', '-']).to_owned();
        // The readable part can lose a difference, so a hash of the parts keeps it.
        if name != self.name {
            name += &format!("-{}", hex::encode(&Sha256::digest(parts.join("\0"))[..4]));
        }
        name + ".json"
    }
}
