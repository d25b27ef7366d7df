//! Chooses the default name of a workload's result file.

use sha2::{Digest, Sha256};

use super::Workload;

const MAX_READABLE_NAME: usize = 120;

impl Workload {
    /// Returns the default name of the result file. It differs for each commit that the images were
    /// built for, set of variables, subset of services and platform, so that one result does not
    /// overwrite another.
    pub fn result_name(&self, platform: Option<&str>) -> String {
        let mut parts = vec![self.name.as_str()];
        parts.extend(self.pin.as_ref().map(|pin| pin.short()));
        parts.extend(self.variables.values().map(String::as_str).filter(|value| !value.is_empty()));
        if !self.omitted_services.is_empty() {
            parts.extend(self.services.iter().map(|service| service.name.as_str()));
        }
        parts.extend(platform);

        let is_safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let joined = parts.join("-");
        let safe =
            joined.chars().map(|c| if is_safe(&c) { c } else { '_' }).take(MAX_READABLE_NAME);
        let mut name = safe.collect::<String>().trim_start_matches(['.', '-']).to_owned();
        // Replacing and cutting characters can make two names equal, so a hash keeps them apart.
        if name != self.name {
            name += &format!("-{}", hex::encode(&Sha256::digest(parts.join("\0"))[..4]));
        }
        name + ".json"
    }
}
