//! `layersize apply`

use std::path::PathBuf;

use anyhow::Context;
use indexmap::IndexSet;

use super::Outcome;
use super::shared::console;
use super::shared::results::GateArgs;
use super::shared::target::{Entry, TargetFile};
use crate::files::write_atomically;
use crate::report::{plain, plain_lines};
use crate::sizing::{Source, warnings};
use crate::units::Quantity;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize apply results/*.json --to generator.py
  layersize apply results/*.json --to values.yaml --dry-run --allow-lower")]
pub struct Args {
    #[command(flatten)]
    gate: GateArgs,
    /// The Python generator (.py) or Helm values file (.yaml) to edit
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Only show the change
    #[arg(long)]
    dry_run: bool,
    /// Also write a request that is lower than the current one
    #[arg(long)]
    allow_lower: bool,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let records = args.gate.load()?;
    if args.allow_lower {
        args.gate.require_on_disk(&records, "lower a request")?;
    }
    let target = TargetFile::open(&args.to, &records)?;
    target.require_no_limit_in_the_way()?;
    warnings(&records)?.iter().for_each(|notice| console::warn(&notice.to_string()));

    let (old, shown) = (&target.text.content, args.to.display().to_string());
    let (mut new, mut summary) = (old.clone(), String::new());
    for entry in &target.entries {
        let (name, wanted) = (entry.slot.name(), Quantity(entry.recommended));
        let (change, writes) = match entry.setting.request.map(Quantity) {
            Some(current) if current == wanted => (format!("already {wanted}"), false),
            Some(current) if current > wanted && !args.allow_lower => (
                format!("kept at {current}; {wanted} would do, and --allow-lower writes it"),
                false,
            ),
            Some(current) => (format!("{current} -> {wanted}"), true),
            None => (format!("none -> {wanted}"), true),
        };
        if writes {
            new = entry.slot.write(&new, entry.recommended).with_context(|| shown.clone())?;
            warn_of_side_effects(entry);
        }
        summary += &format!("{}\n{}", plain(&format!("{name}: {change}")), images_behind(entry));
    }
    let is_changed = new != *old;
    if is_changed && !args.dry_run {
        write_atomically(&args.to, &target.text.encoding.encode(&new))?;
    }
    console::print(&(summary + &diff(&shown, old, &new)))?;
    console::note(&match (is_changed, args.dry_run) {
        (false, _) => format!("{shown} is unchanged"),
        (true, true) => format!("Dry run: {shown} was not written"),
        (true, false) => format!("Wrote {shown}"),
    });
    Ok(Outcome::Fine)
}

fn warn_of_side_effects(Entry { slot, setting, .. }: &Entry) {
    let name = slot.name();
    if setting.uses_chart_fallback {
        console::warn(&format!(
            "{name} had no `resources`, and adding them drops the agent-env chart's fallback memory \
             limit (2Gi) and CPU limit (500m): set resources.limits, here or in another values file"
        ));
    }
    if let (None, Some(limit)) = (setting.request, setting.limit) {
        console::warn(&format!(
            "until now {name} took its limit, {}, as its request",
            Quantity(limit)
        ));
    }
}

fn images_behind(entry: &Entry) -> String {
    let describe = |Source { service, .. }: &Source| {
        let request = Quantity(service.request_bytes.unwrap_or_default());
        plain(&format!("  {request} from {} ({:.19})", service.image, service.image_id)) + "\n"
    };
    entry.largest.sources.iter().map(describe).collect::<IndexSet<_>>().into_iter().collect()
}

fn diff(name: &str, old: &str, new: &str) -> String {
    if old == new {
        return String::new();
    }
    let diff =
        similar::TextDiff::from_lines(old, new).unified_diff().header(name, name).to_string();
    format!("\n{}\n", plain_lines(&diff))
}
