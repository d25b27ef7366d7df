//! Validates the keys that decide only how a measurement is sized.

use std::fmt::Display;
use std::str::FromStr;

use super::Service;
use super::mistake::{Checked, Place, parsed};
use super::raw::{self, Scalar};
use super::template::is_identifier;
use crate::record::{Node, Policy, ServicePolicy};
use crate::units::{Bytes, Margin, Overflow, Percent};

/// Docker refuses a lower limit.
pub const MIN_MEMORY: Bytes = Bytes::mib(6);

fn scalar<T: FromStr<Err: Display>>(place: &Place, raw: &Option<Scalar>) -> Checked<Option<T>> {
    raw.as_ref().map(|value| parsed(place, &value.text())).transpose()
}

pub fn policy(place: &Place, raw: &raw::Policy) -> Checked<Policy> {
    let round_to = scalar(&place.at("round_to"), &raw.round_to)?.unwrap_or(Bytes::GIB);
    place.at("round_to").require(round_to > Bytes::ZERO, "round_to must be more than 0")?;
    let margin = scalar(&place.at("margin"), &raw.margin)?.unwrap_or(Margin::DOUBLE);
    let limit = scalar(&place.at("limit"), &raw.limit).map_err(|_| {
        let cause =
            "a limit is a multiple of the request: write a number from 1 to 1000, such as 2";
        place.at("limit").mistake(cause)
    })?;
    Ok(Policy { margin, round_to, limit })
}

/// Declared sizes that overflow should fail now, and not after hours of measuring.
pub fn least_request(service: &Service, policy: Policy) -> Result<Bytes, Overflow> {
    let declared =
        Bytes::total(service.tails.iter().filter_map(|tail| tail.blank_record().bytes.on_disk))?;
    let request = policy.request(declared, service.policy.minimum)?;
    policy.limit_for(request).map(|_| request)
}

pub fn node(place: &Place, raw: &raw::Node) -> Checked<Node> {
    let size = |key, value: &Scalar| parsed::<Bytes>(&place.at(key), &value.text());
    let disk = size("disk", &raw.disk)?;
    let threshold = raw.eviction_threshold.clone().map_or(Ok(Percent::TEN), Percent::try_from);
    let eviction_threshold = threshold.map_err(|e| place.at("eviction_threshold").mistake(e))?;
    let allocatable_disk = match &raw.allocatable_disk {
        Some(value) => size("allocatable_disk", value)?,
        None => eviction_threshold.rest_of(disk).map_err(|error| place.mistake(error))?,
    };
    place.at("allocatable_disk").require(allocatable_disk <= disk, "this is more than `disk`")?;
    place.at("samples").require(raw.samples != Some(0), "samples must be at least 1")?;
    place.at("max_pods").require(raw.max_pods != Some(0), "max_pods must be at least 1")?;
    place.at("pins").require(raw.pins != Some(0), "pins must be at least 1")?;
    place.at("inodes").require(raw.inodes != Some(0), "inodes must be at least 1")?;
    Ok(Node {
        max_pods: raw.max_pods.unwrap_or_else(Node::default_max_pods),
        inodes: raw.inodes,
        disk,
        allocatable_disk,
        allocatable_memory: size("allocatable_memory", &raw.allocatable_memory)?,
        images: scalar(&place.at("images"), &raw.images)?,
        pins: raw.pins,
        disk_setting: raw.disk_setting.clone(),
        eviction_threshold,
        samples: raw.samples.unwrap_or(1),
    })
}

pub fn service_policy(place: &Place, raw: &raw::Service) -> Checked<ServicePolicy> {
    let memory = scalar(&place.at("memory"), &raw.memory)?;
    let memory_fits = memory.is_none_or(|m: Bytes| m >= MIN_MEMORY && i64::try_from(m.0).is_ok());
    place.at("memory").require(memory_fits, "a memory limit must be from 6Mi to below 8Ei")?;
    let is_name = raw.constant.as_deref().is_none_or(is_identifier);
    place.at("constant").require(is_name, "this is not a Python name")?;
    place
        .at("pods_per_sample")
        .require(raw.pods_per_sample != Some(0), "this must be at least 1")?;
    for (index, key) in raw.also.iter().enumerate() {
        let place = place.at("also").at(index);
        place.require(!key.trim().is_empty(), "a key cannot be empty")?;
        let is_new = !raw.also[..index].contains(key) && raw.values_key.as_ref() != Some(key);
        place.require(is_new, format!("the service has the key `{key}` already"))?;
    }
    let unit = raw.constant_unit.as_deref().unwrap_or("Gi");
    let constant_unit =
        format!("1{unit}").parse().ok().filter(|_| unit.chars().all(char::is_alphabetic));
    let constant_unit = constant_unit.ok_or_else(|| {
        place.at("constant_unit").mistake(format!("`{unit}` is not a unit such as Gi, Mi, GB or B"))
    })?;
    Ok(ServicePolicy {
        minimum: scalar(&place.at("minimum"), &raw.minimum)?,
        memory,
        pods_per_sample: raw.pods_per_sample.unwrap_or(1),
        constant: raw.constant.clone(),
        constant_unit,
        values_key: raw.values_key.clone(),
        is_key_given: false,
        also: raw.also.clone(),
        also_given: Vec::new(),
        object: raw.object.clone(),
        container: raw.container.clone(),
    })
}
