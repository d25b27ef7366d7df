//! `layersize init` writes a workload file for the user to start from.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use clap::builder::PossibleValuesParser;
use deploy::sources::FileKind;
use model::diagnostic::merge_alike;
use model::files::write_atomically;
use workload::WorkloadFile;
use workload::import::{Locations, workload_from};

use super::Outcome;
use super::shared::console;
use super::shared::source_file::{file_kinds, parse_yaml};

const STARTER: &str = include_str!("starter.toml");
/// The names and texts of the files in `workloads/`, gathered by build.rs.
const SHIPPED: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/shipped_workloads.rs"));

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  layersize init --image example/app:1
  layersize init --from app.yaml
  layersize init --from compose.yaml
  helm template chart | layersize init --from -
  layersize init --from all.yaml --only Deployment/web --only StatefulSet/db
  layersize init --template c-build --out -")]
pub struct Args {
    /// Write a commented workload for this image
    #[arg(long, required_unless_present_any = ["template", "from"], conflicts_with = "template")]
    image: Option<String>,
    /// Write a workload for the pods in these manifests, agent-env values or Compose file; - reads a pipe
    #[arg(long, value_name = "FILE", conflicts_with_all = ["image", "template", "values_key"])]
    from: Option<PathBuf>,
    /// What that file holds, where its name and keys do not settle that
    #[arg(long = "as", value_name = "KIND", value_parser = file_kinds(), requires = "from")]
    kind: Option<FileKind>,
    /// Take only this object of the manifests, such as Deployment/web; may be repeated
    #[arg(long, value_name = "KIND/NAME", requires = "from", conflicts_with_all = ["image", "template"])]
    only: Vec<String>,
    /// Write one of the workloads that ship with layersize
    #[arg(long, value_name = "NAME", value_parser = shipped_names())]
    template: Option<String>,
    /// Where its request goes in a values file: . for the top level, or a path such as .web
    #[arg(long, value_name = "KEY", default_value = "default", conflicts_with = "template")]
    values_key: String,
    /// Where to write it, or - for stdout [default: layersize.toml, or NAME.toml]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

fn shipped_names() -> PossibleValuesParser {
    SHIPPED.iter().map(|(name, _)| name).into()
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let shipped = SHIPPED.iter().find(|(name, _)| Some(*name) == args.template.as_deref());
    let name = shipped.map_or("layersize", |(name, _)| name);
    let path = args.out.clone().unwrap_or_else(|| format!("{name}.toml").into());
    let text = match (shipped, &args.from) {
        (Some((_, text)), _) => (*text).to_owned(),
        (None, Some(source)) => imported_from(source, args, &path)?,
        (None, None) => starter(args.image.as_deref().unwrap_or_default(), &args.values_key)?,
    };
    if path == Path::new("-") {
        return console::print(&text).map(|()| Outcome::Fine);
    }
    let shown = path.display();
    ensure!(args.force || !path.exists(), "{shown} exists: pass --force to replace it, or --out");
    write_atomically(&path, text.as_bytes())?;
    let needs_a_pin = shipped.is_some_and(|(_, text)| text.contains("{{pin}}"));
    let pin = if needs_a_pin { " --pin SHA" } else { "" };
    console::note(&format!("Wrote {shown}. Next: layersize measure {shown}{pin}"));
    Ok(Outcome::Fine)
}

fn imported_from(source: &Path, args: &Args, out: &Path) -> anyhow::Result<String> {
    let (name, file) = parse_yaml(source, args.kind)?;
    let imported = workload_from(&file, &args.only, &Locations::new(source, out))
        .map_err(|error| anyhow!("{name}: {error}"))?;
    console::warn_of(imported.left_out.iter().map(|what| format!("not carried over: {what}")));
    console::diagnose(&merge_alike(&imported.warnings));
    for sentence in &imported.advice {
        console::note(sentence);
    }
    Ok(imported.text)
}

fn starter(image: &str, values_key: &str) -> anyhow::Result<String> {
    let reference = image.parse::<oci_spec::distribution::Reference>().ok();
    let name =
        reference.as_ref().and_then(|found| found.repository().rsplit('/').next()).unwrap_or("app");
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let text = STARTER
        .replace("\"NAME\"", &quoted(name))
        .replace("\"IMAGE\"", &quoted(image))
        .replace("\"KEY\"", &quoted(values_key));
    WorkloadFile::parse("--image", &text, Path::new(""))?;
    Ok(text)
}
