//! Validates the keys that decide only how a measurement is sized.

use std::fmt::Display;
use std::str::FromStr;

use model::diagnostic::{Code, Reasons};
use model::record::{LogRotation, Node, Policy, ServicePolicy};
use units::{Bytes, Overflow, Percent};

use crate::Service;
use crate::mistake::{Checked, KeyPath, parsed};
use crate::raw::{self, Scalar};
use crate::template::is_identifier;

/// The lowest memory limit that Docker accepts.
pub const MIN_MEMORY: Bytes = Bytes::mib(6);

fn scalar<T: FromStr<Err: Display>>(
    key_path: &KeyPath,
    raw: &Option<Scalar>,
) -> Checked<Option<T>> {
    raw.as_ref().map(|value| parsed(key_path, &value.text())).transpose()
}

pub fn policy(key_path: &KeyPath, raw: &raw::Policy) -> Checked<Policy> {
    let round_to =
        scalar(&key_path.at("round_to"), &raw.round_to)?.unwrap_or(Policy::DEFAULT.round_to);
    key_path.at("round_to").require(round_to > Bytes::ZERO, "round_to must be more than 0")?;
    let margin = scalar(&key_path.at("margin"), &raw.margin)?.unwrap_or(Policy::DEFAULT.margin);
    let limit = scalar(&key_path.at("limit"), &raw.limit).map_err(|_| {
        let cause =
            "a limit is a multiple of the request: write a number from 1 to 1000, such as 2";
        key_path.at("limit").mistake(cause)
    })?;
    let maximum = scalar(&key_path.at("maximum"), &raw.maximum)?;
    key_path.at("maximum").require(
        maximum.is_none_or(|maximum| maximum >= round_to),
        "no request is below `round_to`, so the maximum must be at least that",
    )?;
    Ok(Policy { margin, round_to, limit, maximum })
}

/// Returns the request that the service would need for its declared tails alone. Validation calls
/// this so that sizes that overflow fail at once, and not after hours of measuring.
pub fn least_request(service: &Service, policy: Policy) -> Result<Bytes, Overflow> {
    let declared =
        Bytes::total(service.tails.iter().filter_map(|tail| tail.blank_record().bytes.on_disk))?;
    let request = policy.request(declared, service.policy.minimum)?;
    policy.limit_for(request)?;
    Ok(request)
}

pub fn log_rotation(key_path: &KeyPath, raw: &raw::Logs) -> Checked<LogRotation> {
    let default = LogRotation::default();
    let max_size = scalar(&key_path.at("max_size"), &raw.max_size)?.unwrap_or(default.max_size);
    let max_files = raw.max_files.unwrap_or(default.max_files);
    key_path.at("max_size").require(
        LogRotation::SIZES.contains(&max_size),
        "max_size must be from 1Mi to 100Gi, such as \"50Mi\"",
    )?;
    key_path.at("max_files").require(
        LogRotation::FILE_COUNTS.contains(&max_files),
        "max_files must be from 2 to 1000",
    )?;
    Ok(LogRotation { max_size, max_files })
}

pub fn node(key_path: &KeyPath, raw: &raw::Node) -> Checked<Node> {
    let size = |key, value: &Scalar| parsed::<Bytes>(&key_path.at(key), &value.text());
    let disk = size("disk", &raw.disk)?;
    let threshold = raw.eviction_threshold.clone().map_or(Ok(Percent::TEN), Percent::try_from);
    let eviction_threshold =
        threshold.map_err(|error| key_path.at("eviction_threshold").mistake(error))?;
    let allocatable_disk = match &raw.allocatable_disk {
        Some(value) => size("allocatable_disk", value)?,
        None => eviction_threshold.rest_of(disk).map_err(|error| key_path.mistake(error))?,
    };
    key_path
        .at("allocatable_disk")
        .require(allocatable_disk <= disk, "this is more than `disk`")?;
    key_path.at("samples").require(raw.samples != Some(0), "samples must be at least 1")?;
    key_path.at("max_pods").require(raw.max_pods != Some(0), "max_pods must be at least 1")?;
    key_path.at("pins").require(raw.pins != Some(0), "pins must be at least 1")?;
    key_path.at("inodes").require(raw.inodes != Some(0), "inodes must be at least 1")?;
    Ok(Node {
        max_pods: raw.max_pods.unwrap_or_else(Node::default_max_pods),
        inodes: raw.inodes,
        disk,
        allocatable_disk,
        allocatable_memory: size("allocatable_memory", &raw.allocatable_memory)?,
        images: scalar(&key_path.at("images"), &raw.images)?,
        pins: raw.pins,
        keeps_compressed: raw.keeps_compressed.unwrap_or_else(Node::keeps_compressed_by_default),
        disk_setting: raw.disk_setting.clone(),
        eviction_threshold,
        samples: raw.samples.unwrap_or(1),
    })
}

fn size_of_unit(unit: &str) -> Option<Bytes> {
    if unit.chars().all(char::is_alphabetic) { format!("1{unit}").parse().ok() } else { None }
}

pub fn service_policy(key_path: &KeyPath, raw: &raw::Service) -> Checked<ServicePolicy> {
    let memory = scalar(&key_path.at("memory"), &raw.memory)?;
    let memory_fits =
        memory.is_none_or(|limit: Bytes| limit >= MIN_MEMORY && i64::try_from(limit.0).is_ok());
    key_path.at("memory").require(memory_fits, "a memory limit must be from 6Mi to below 8Ei")?;
    let is_name = raw.constant.as_deref().is_none_or(is_identifier);
    key_path.at("constant").require(is_name, "this is not a Python name")?;
    key_path
        .at("pods_per_sample")
        .require(raw.pods_per_sample != Some(0), "this must be at least 1")?;
    for (index, key) in raw.also.iter().enumerate() {
        let key_path = key_path.at("also").at(index);
        key_path.require(!key.trim().is_empty(), "a key cannot be empty")?;
        let is_new = !raw.also[..index].contains(key) && raw.values_key.as_ref() != Some(key);
        key_path.require(is_new, format!("the service has the key `{key}` already"))?;
    }
    let unit = raw.constant_unit.as_deref().unwrap_or("Gi");
    let constant_unit = size_of_unit(unit).ok_or_else(|| {
        key_path
            .at("constant_unit")
            .mistake(format!("`{unit}` is not a unit such as Gi, Mi, GB or B"))
    })?;
    Ok(ServicePolicy {
        minimum: scalar(&key_path.at("minimum"), &raw.minimum)?,
        memory,
        pods_per_sample: raw.pods_per_sample.unwrap_or(1),
        constant: raw.constant.clone(),
        constant_unit,
        values_key: raw.values_key.clone(),
        also: raw.also.clone(),
        object: raw.object.clone(),
        container: raw.container.clone(),
        accept: accepted_doubts(&key_path.at("accept"), raw)?,
    })
}

fn accepted_doubts(key_path: &KeyPath, raw: &raw::Service) -> Checked<Reasons> {
    let mut reasons = Reasons::new();
    for (name, reason) in &raw.accept {
        let key_path = key_path.at(name);
        let code = Code::doubt_named(name).map_err(|error| key_path.mistake(error))?;
        key_path.require(!reason.trim().is_empty(), "say why this doubt is harmless")?;
        reasons.insert(code.to_string(), reason.trim().to_owned());
    }
    Ok(reasons)
}
