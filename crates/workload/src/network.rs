//! Validates a service's network, and the names by which hosts are found on it.

use std::net::IpAddr;

use super::mistake::{Checked, KeyPath};
use super::pod::is_host_name;
use super::raw;
use super::validate::Validator;

impl Validator<'_> {
    pub fn network(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<Option<String>> {
        let key_path = key_path.at("network");
        let network = match &raw.network {
            None | Some(raw::Network::Enabled(false)) => return Ok(None),
            Some(raw::Network::Enabled(true)) => "default".to_owned(),
            Some(raw::Network::Named(name)) => self.recorded_text(&key_path, name)?,
        };
        key_path.require(
            !self.raw.together,
            "pods that run `together` have a private network with no way out: remove `network`",
        )?;
        Ok(Some(network))
    }

    pub fn hostnames(&self, key_path: &KeyPath, names: &[String]) -> Checked<Vec<String>> {
        key_path.require(
            names.is_empty() || self.raw.together,
            "only pods that run at once can find each other: set `together = true` at the top",
        )?;
        for (index, name) in names.iter().enumerate() {
            require_host_name(&key_path.at(index), name)?;
        }
        Ok(names.to_vec())
    }

    pub fn host_aliases(key_path: &KeyPath, raw: &raw::Service) -> Checked<Vec<(String, IpAddr)>> {
        let mut aliases = Vec::new();
        for (name, address) in &raw.host_aliases {
            let key_path = key_path.at("host_aliases").at(name);
            require_host_name(&key_path, name)?;
            let not_an_address = |_| key_path.mistake(format!("`{address}` is not an IP address"));
            aliases.push((name.clone(), address.parse().map_err(not_an_address)?));
        }
        Ok(aliases)
    }
}

fn require_host_name(key_path: &KeyPath, name: &str) -> Checked<()> {
    key_path.require(is_host_name(name), format!("`{name}` is not a host name such as db.shop"))
}
