//! Validates a service's ordinary steps and its tails. A tail is rare disk use that is added to the
//! ordinary peak. It is measured by extra steps, sized from the image, projected or declared.

use std::path::Path;

use model::record::{EmptyDirRecord, Projection, Trend};
use units::{Bytes, Life};

use super::mistake::{Checked, KeyPath, parsed, suggest};
use super::steps::require_distinct;
use super::validate::Validator;
use super::{Action, Mount, Step, Tail, TailSource, VolumeKind, raw};

/// The most steps that one service may have, counting those of its rare extra work.
const MAX_STEPS: usize = 256;
const MAX_TAILS: usize = 64;
/// The most restarts that a workload may ask to measure. A kubelet waits up to five minutes before
/// each later restart, so more would take hours.
const MAX_RESTARTS: u32 = 10;

/// The parts of a service that one of its tails, a piece of rare extra work, may refer to.
struct TailOwner<'a> {
    name: &'a str,
    raw: &'a raw::Service,
    ordinary_steps: &'a [Step],
}

impl Validator<'_> {
    pub fn steps_and_tails(
        &mut self,
        key_path: &KeyPath,
        name: &str,
        raw: &raw::Service,
    ) -> Checked<(Vec<Step>, Vec<Tail>)> {
        let in_tails = raw.tails.iter().flat_map(|tail| &tail.steps).flatten().count();
        key_path.require(
            raw.steps.len() + in_tails <= MAX_STEPS && raw.tails.len() <= MAX_TAILS,
            format!("a service takes at most {MAX_STEPS} steps and {MAX_TAILS} tails"),
        )?;
        let steps = self.steps(&key_path.at("steps"), &raw.steps)?;
        require_distinct(&key_path.at("tails"), raw.tails.iter().map(|tail| &tail.name))?;
        let owner = TailOwner { name, raw, ordinary_steps: &steps };
        let mut tails = Vec::new();
        for (index, tail) in raw.tails.iter().enumerate() {
            tails.push(self.tail(&key_path.at("tails").at(index), tail, &owner)?);
        }
        let mut all_steps = steps.iter().chain(tails.iter().flat_map(Tail::steps));
        key_path.at("steps").require(
            raw.has_own_process() || !all_steps.any(Step::waits_for_the_end),
            "`wait = \"end\"` needs a process that ends: set `command`, or `entrypoint = true`",
        )?;
        key_path.at("tails").require(
            tails.iter().filter_map(Tail::restarts).count() <= 1,
            "a service takes only one tail with `restarts`",
        )?;
        Ok((steps, tails))
    }

    fn tail(&mut self, key_path: &KeyPath, raw: &raw::Tail, owner: &TailOwner) -> Checked<Tail> {
        key_path.require(
            raw.over.is_some() == raw.growth_of.is_some(),
            "`growth_of` and `over` go together",
        )?;
        key_path.at("in").require(
            raw.empty_dir.is_none() || raw.allow.is_some(),
            "`in` is for a tail with `allow`: where the others write is measured",
        )?;
        let source = self.tail_source(key_path, raw, owner)?;
        let counted = raw.counted.unwrap_or(true);
        let reason = raw.reason.clone().filter(|reason| !reason.trim().is_empty());
        key_path.require(
            reason.is_some() || (counted && raw.allow.is_none()),
            "a tail with `allow` or `counted = false` needs a `reason`",
        )?;
        Ok(Tail { name: raw.name.clone(), source, reason, optional: raw.optional, counted })
    }

    fn tail_source(
        &mut self,
        key_path: &KeyPath,
        raw: &raw::Tail,
        owner: &TailOwner,
    ) -> Checked<TailSource> {
        let growth = raw.growth_of.as_ref().zip(raw.over.as_ref());
        match (&raw.steps, raw.restarts, &raw.copy_up, &raw.allow, growth) {
            (Some(steps), None, None, None, None) => {
                key_path.at("steps").require(!steps.is_empty(), "a measured tail needs a step")?;
                self.steps(&key_path.at("steps"), steps).map(TailSource::Measured)
            }
            (None, Some(count), None, None, None) => {
                key_path.require(!raw.optional, "a tail with `restarts` cannot be optional")?;
                let key_path = key_path.at("restarts");
                key_path.require(
                    (1..=MAX_RESTARTS).contains(&count),
                    format!("restarts must be from 1 to {MAX_RESTARTS}"),
                )?;
                key_path.require(
                    owner.raw.has_own_process(),
                    "`restarts` needs a process to start: set `command`, or `entrypoint = true`",
                )?;
                Ok(TailSource::Restarts(count))
            }
            (None, None, Some(path), None, None) => {
                let path = self.recorded_text(&key_path.at("copy_up"), path)?;
                key_path.at("copy_up").require(!path.is_empty(), "the path is empty")?;
                Ok(TailSource::CopyUp(path))
            }
            (None, None, None, Some(size), None) => {
                key_path.require(!raw.optional, "a declared tail cannot be optional")?;
                let bytes = parsed(&key_path.at("allow"), &size.text())?;
                Ok(TailSource::Declared { bytes, mounts: Vec::new() })
            }
            (None, None, None, None, Some((step, over))) => {
                key_path.require(!raw.optional, "a projected tail cannot be optional")?;
                require_long_step(&key_path.at("growth_of"), step, owner.ordinary_steps)?;
                let Life(over_ms) = parsed(&key_path.at("over"), over)?;
                let service = owner.name.to_owned();
                Ok(TailSource::Projected(Projection { service, step: step.clone(), over_ms }))
            }
            _ => Err(key_path.mistake(
                "a tail takes one of `steps`, `restarts`, `copy_up`, `allow` and `growth_of`",
            )),
        }
    }

    /// Links each declared tail, which is rare work whose size the workload states, to the mounts
    /// of the emptyDir that its `in` key names.
    pub fn place_declared_tails(
        key_path: &KeyPath,
        raw: &[raw::Tail],
        tails: &mut [Tail],
        all_mounts: &[Mount],
    ) -> Checked<()> {
        for (index, (raw, tail)) in raw.iter().zip(tails).enumerate() {
            if let Some(place) = &raw.empty_dir
                && let TailSource::Declared { bytes, mounts } = &mut tail.source
            {
                *mounts = empty_dir_at(&key_path.at(index).at("in"), place, *bytes, all_mounts)?;
            }
        }
        Ok(())
    }
}

/// Finds the emptyDir that has the name `place`, or that holds the path `place`. Returns an entry of
/// `bytes` for each of its mounts.
fn empty_dir_at(
    key_path: &KeyPath,
    place: &str,
    bytes: Bytes,
    mounts: &[Mount],
) -> Checked<Vec<EmptyDirRecord>> {
    let is_empty_dir = |mount: &&Mount| mount.volume.kind == VolumeKind::EmptyDir;
    let has_name = |mount: &&Mount| mount.volume.shared_name().is_some_and(|name| name == place);
    let holders = mounts.iter().filter(|mount| Path::new(place).starts_with(&mount.path));
    let found = mounts.iter().find(has_name).or(holders.max_by_key(|mount| mount.path.len()));
    let Some(Mount { volume, .. }) = found.filter(is_empty_dir) else {
        let paths = mounts.iter().filter(is_empty_dir).map(|mount| mount.path.as_str());
        let hint = suggest(place, paths);
        return Err(key_path.mistake(format!("`{place}` is in none of the `empty_dirs`: {hint}")));
    };
    let records = mounts.iter().filter(|mount| mount.volume == *volume).map(|mount| {
        let name = volume.shared_name().cloned();
        EmptyDirRecord { path: mount.path.clone(), name, peak: bytes }
    });
    Ok(records.collect())
}

fn require_long_step(key_path: &KeyPath, name: &str, ordinary: &[Step]) -> Checked<()> {
    let step = ordinary.iter().find(|step| step.name == name).ok_or_else(|| {
        let hint = suggest(name, ordinary.iter().map(|step| step.name.as_str()));
        key_path.mistake(format!("this service has no ordinary step `{name}`: {hint}"))
    })?;
    key_path.require(
        !matches!(step.action, Action::Wait(time) if time < Trend::SHORTEST_STEP),
        format!("that step is too short to give a rate: wait for {} or more", Trend::SHORTEST_STEP),
    )
}
