//! One file that holds requests, with the sources through which its pods are seen.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::SourceError;
use super::home::Home;
use super::kind::ParsedFile;
use super::rendered::{Renderer, Rendering};
use super::source::Source;

pub struct SourceFile {
    /// What messages call the file.
    pub name: String,
    pub path: PathBuf,
    pub text: String,
    /// A source for each rendering, or else the file as it stands. All edit the same text.
    pub sources: Vec<Arc<dyn Source>>,
    /// Why the chart or the kustomization that was found near the file gave no rendering.
    pub failed_rendering: Option<SourceError>,
    pub home: Option<Home>,
}

impl SourceFile {
    pub fn new(
        name: &str,
        parsed: ParsedFile,
        renderers: Vec<Box<dyn Renderer>>,
    ) -> Result<Self, SourceError> {
        let as_it_stands = parsed.into_source()?;
        let text = as_it_stands.edited(&[])?;
        let mut file = Self { text, ..Self::without_sources(name) };
        for renderer in renderers {
            let is_chosen_by_the_user = renderer.is_chosen_by_the_user();
            match Rendering::new(renderer, as_it_stands.clone()) {
                Ok(rendering) => file.sources.push(Arc::new(rendering)),
                Err(cause) if is_chosen_by_the_user => return Err(cause),
                Err(cause) => file.failed_rendering = Some(cause),
            }
        }
        if file.sources.is_empty() {
            file.sources.push(as_it_stands);
        }
        Ok(file)
    }

    /// Stands for something in a repository that deploys pods which nobody can see.
    pub fn unrendered(name: &str, cause: SourceError) -> Self {
        Self { failed_rendering: Some(cause), ..Self::without_sources(name) }
    }

    fn without_sources(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            path: name.into(),
            text: String::new(),
            sources: Vec::new(),
            failed_rendering: None,
            home: None,
        }
    }

    /// Says whether the user named a directory, and not this very file.
    pub fn was_found(&self) -> bool {
        self.home.is_some() || self.sources.is_empty()
    }

    /// Opens `text` as its keys say, with no rendering.
    pub fn of_yaml(name: &str, text: &str) -> Result<Self, SourceError> {
        Self::new(name, ParsedFile::parse(text.to_owned(), None, None)?, Vec::new())
    }
}
