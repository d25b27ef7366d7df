//! Reads and writes a container's files through the engine, which works even before it has started.

use std::io::{self, Read};

use agent::Accounts;
use model::record::Failure;

use super::api::DockerContainer;
use super::paths::resolve;
use crate::backend::FileAccess;
use crate::backend::Payload;

impl FileAccess for DockerContainer {
    async fn accounts(&self) -> Result<Accounts, Failure> {
        Ok(Accounts {
            users: read_or_empty(self, Accounts::USERS_FILE).await?,
            groups: read_or_empty(self, Accounts::GROUPS_FILE).await?,
        })
    }

    async fn unpack(&self, directory: &str, tar: &Payload) -> Result<(), Failure> {
        Ok(self.upload(directory, tar).await?)
    }
}

async fn read_or_empty(container: &DockerContainer, path: &str) -> Result<String, Failure> {
    let Some(path) = resolve(container, path.as_ref()).await? else { return Ok(String::new()) };
    let first_file = |mut tar: tar::Archive<Box<dyn Read + Send>>| match tar.entries()?.next() {
        Some(entry) => io::read_to_string(entry?),
        None => Ok(String::new()),
    };
    Ok(container.download(&path, first_file).await?)
}
