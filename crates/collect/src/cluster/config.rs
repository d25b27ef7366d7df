//! Finds the cluster as kubectl does, and never settles for another.

use std::env;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::{ClusterError, Result};

/// Returns the name of the context that was chosen, and the settings for connecting to it.
pub async fn discover(context: Option<&str>) -> Result<(String, Config)> {
    let paths = kubeconfig_paths();
    let Some(file) = read_and_merge(&paths)? else {
        if context.is_none()
            && let Ok(config) = Config::incluster()
        {
            return Ok(("in-cluster".to_owned(), config));
        }
        let looked_for: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let message = format!("there is no {}: set KUBECONFIG", looked_for.join(" or "));
        return Err(ClusterError::Config(message));
    };
    let name = context.map(String::from).or(file.current_context.clone()).unwrap_or_default();
    let known: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    if !known.contains(&name.as_str()) {
        let known = known.join(", ");
        return Err(ClusterError::Config(format!(
            "there is no context `{name}`: give --context one of: {known}"
        )));
    }
    let options = KubeConfigOptions { context: Some(name.clone()), ..Default::default() };
    let config = Config::from_custom_kubeconfig(file, &options).await;
    Ok((name, config.map_err(|error| ClusterError::Config(error.to_string()))?))
}

fn kubeconfig_paths() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG") {
        Some(paths) if !paths.is_empty() => env::split_paths(&paths).collect(),
        _ => vec![env::home_dir().unwrap_or_default().join(".kube/config")],
    }
}

/// Reads and merges the kubeconfig files at `paths`. Returns `None` if none of them exists.
fn read_and_merge(paths: &[PathBuf]) -> Result<Option<Kubeconfig>> {
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| path.exists()) {
        let with_this_file = Kubeconfig::read_from(path).and_then(|next| match merged.take() {
            Some(earlier) => earlier.merge(next),
            None => Ok(next),
        });
        merged = Some(with_this_file.map_err(|error| unreadable(path, &error))?);
    }
    Ok(merged)
}

fn unreadable(path: &Path, error: &KubeconfigError) -> ClusterError {
    let cause = match error {
        // The parser's own message is not passed on: it shows the lines around the mistake, and so
        // perhaps a token.
        KubeconfigError::Parse(_) => "it is not a valid kubeconfig".to_owned(),
        other => other.to_string(),
    };
    ClusterError::Config(format!("{}: {cause}", path.display()))
}
