//! Builds a directory with kustomize, as Flux or Argo CD would. No plugin is turned on, and no file
//! outside a kustomization's own directory may be read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::program::{command_of, kustomize_words, output_of};
use super::scratch::SharedScratch;
use crate::sources::is_filled_map;

#[derive(Clone, Debug)]
pub struct KustomizeBuild {
    /// Files of manifests, and directories that have a kustomization.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Further fields of a kustomization that encloses those.
    pub settings: Value,
}

impl KustomizeBuild {
    /// `locate` gives the path at which to read each original.
    pub fn run(
        &self,
        scratch: &SharedScratch,
        locate: impl Fn(&Path) -> PathBuf,
    ) -> io::Result<String> {
        let directory = match &self.resources[..] {
            [only]
                if only.is_dir()
                    && self.components.is_empty()
                    && !is_filled_map(&self.settings) =>
            {
                locate(only)
            }
            _ => self.enclose(scratch.new_directory()?, locate)?,
        };
        let mut kustomize = command_of(kustomize_words());
        kustomize.arg(directory);
        output_of(kustomize)
    }

    fn enclose(
        &self,
        directory: PathBuf,
        locate: impl Fn(&Path) -> PathBuf,
    ) -> io::Result<PathBuf> {
        let name = |(index, original): (usize, &PathBuf)| {
            if original.is_dir() {
                return Ok(pathdiff::diff_paths(locate(original), &directory).unwrap_or_default());
            }
            let name = PathBuf::from(format!(
                "{index}-{}",
                original.file_name().unwrap_or_default().display()
            ));
            fs::copy(locate(original), directory.join(&name)).map(|_| name)
        };
        let mut fields = self.settings.clone();
        for (key, paths) in [("resources", &self.resources), ("components", &self.components)] {
            let names = paths.iter().enumerate().map(name).collect::<io::Result<Vec<_>>>()?;
            fields[key] = json!(Vec::from_iter(names.iter().map(|name| name.to_string_lossy())));
        }
        fs::write(directory.join("kustomization.yaml"), fields.to_string())?;
        Ok(directory)
    }
}
