//! Finds the cluster as kubectl does, and never settles for another.

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::error::{ClusterError, Result};

/// Gives the name of the context too.
pub async fn discover(context: Option<&str>) -> Result<(String, Config)> {
    let listed = env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let in_home = || vec![env::home_dir().unwrap_or_default().join(".kube/config")];
    let paths: Vec<PathBuf> =
        listed.map_or_else(in_home, |paths| env::split_paths(&paths).collect());
    let mut merged: Option<Kubeconfig> = None;
    for path in paths.iter().filter(|path| path.exists()) {
        let read = Kubeconfig::read_from(path).and_then(|next| match merged.take() {
            Some(earlier) => earlier.merge(next),
            None => Ok(next),
        });
        merged = Some(read.map_err(|error| {
            // A parser's message shows the lines around the mistake, and so perhaps a token.
            let is_syntax = matches!(error, KubeconfigError::Parse(_));
            let cause =
                if is_syntax { "it is not a valid kubeconfig".into() } else { error.to_string() };
            ClusterError::Config(format!("{}: {cause}", path.display()))
        })?);
    }
    let Some(file) = merged else {
        let own = Config::incluster().ok().filter(|_| context.is_none());
        let looked =
            paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" or ");
        let missing = ClusterError::Config(format!("there is no {looked}: set KUBECONFIG"));
        return Ok(("in-cluster".to_owned(), own.ok_or(missing)?));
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
