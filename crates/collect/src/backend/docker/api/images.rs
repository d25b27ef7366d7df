//! Finds, pulls and imports images, with the user's credentials for their registries.

use std::collections::HashMap;
use std::time::Duration;

use bollard::Docker;
use bollard::auth::DockerCredentials;
use bollard::models::{ImageInspect, OciDescriptor};
use bollard::query_parameters::{CreateImageOptions, ListImagesOptions};
use docker_credential::{CredentialRetrievalError as LookupError, DockerCredential};
use futures_util::TryStreamExt;
use model::record::Layers;
use oci_spec::distribution::Reference;
use units::{Bytes, Platform};

use super::engine::call_within;
use super::error::{EngineFault, found};
use super::{Engine, EngineError, Result};
use crate::retry;

/// The time for which a pull may be silent, as a multiple of `--engine-timeout`. Unpacking a large
/// layer can be silent for far longer than other calls take.
const SILENCE_FACTOR: u32 = 20;

/// The key that `docker login` files Docker Hub under.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

#[derive(Clone, Debug)]
pub struct Image {
    pub id: String,
    pub platform: Platform,
    pub bytes: Bytes,
    pub layers: Layers,
    pub workdir: String,
    pub volumes: Vec<String>,
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    /// The value of `PATH` in the image's environment.
    pub search_path: Option<String>,
    /// Whether the image's environment sets `LD_PRELOAD`.
    pub has_preload: bool,
}

fn size(bytes: i64) -> Bytes {
    Bytes(bytes.try_into().unwrap_or(0))
}

fn platform_of(image: &ImageInspect) -> Platform {
    Platform::new(
        image.os.as_deref().unwrap_or_default(),
        image.architecture.as_deref().unwrap_or_default(),
    )
}

fn is_an_index(descriptor: &OciDescriptor) -> bool {
    descriptor
        .media_type
        .as_ref()
        .is_some_and(|kind| kind.contains("index") || kind.contains("list"))
}

/// Returns a client that adds `pairs` to the query of each request. It is for parameters that
/// bollard lacks, or cannot repeat.
pub(super) fn with_query(
    docker: &Docker,
    pairs: impl IntoIterator<Item = (&'static str, String)>,
) -> Docker {
    let query = serde_urlencoded::to_string(Vec::from_iter(pairs)).expect("they are strings");
    docker.clone().with_request_modifier(move |mut request| {
        let joint = if request.uri().query().is_some() { '&' } else { '?' };
        *request.uri_mut() =
            format!("{}{joint}{query}", request.uri()).parse().expect("it is encoded");
        request
    })
}

impl Engine {
    pub async fn tags(&self) -> Result<Vec<String>> {
        let list = || self.docker.list_images(None::<ListImagesOptions>);
        let tags =
            self.call("list images", list).await?.into_iter().flat_map(|image| image.repo_tags);
        let mut tags: Vec<_> = tags.filter(|tag| tag != "<none>:<none>").collect();
        // Podman files an image that was built or loaded with no registry under `localhost/`, and
        // still finds it by its short name.
        if self.facts.is_podman {
            let short =
                tags.iter().filter_map(|tag| tag.strip_prefix("localhost/")).map(String::from);
            let unlisted: Vec<_> = short.filter(|tag| !tags.contains(tag)).collect();
            tags.extend(unlisted);
        }
        Ok(tags)
    }

    /// Returns the engine's copy of an image, and pulls it first if there is none. `progress` is
    /// given messages about the pull.
    pub async fn ensure_image(
        &self,
        reference: &str,
        platform: Option<&Platform>,
        progress: &dyn Fn(&str),
    ) -> Result<Image> {
        let image = reference.to_owned();
        let mut local = self.image(reference, platform).await?;
        if local.is_none() {
            self.pull(reference, platform, progress).await?;
            local = self.image(reference, platform).await?;
        }
        let Some(local) = local else {
            return Err(EngineError::Pull {
                image,
                fault: EngineFault::Lacking("no image at its end"),
            });
        };
        let found = local.platform.clone();
        let engine = self.facts.platform.clone();
        match platform.cloned() {
            Some(wanted) if wanted != found => {
                Err(EngineError::WrongPlatform { image, found, wanted })
            }
            None if found != engine => Err(EngineError::ForeignImage { image, found, engine }),
            _ => Ok(local),
        }
    }

    /// Describes an image that is on the engine, or returns `None` if it is not there. Of several
    /// variants, it takes the one for `platform`, or else the one for the engine's own platform.
    async fn image(&self, reference: &str, platform: Option<&Platform>) -> Result<Option<Image>> {
        let wanted = platform.unwrap_or(&self.facts.platform);
        let inspect = async |docker: &Docker| {
            found(self.call("inspect an image", || docker.inspect_image(reference)).await)
        };
        let Some(mut image) = inspect(&self.docker).await? else { return Ok(None) };
        // The id is taken before a platform's variant is looked up, since a container is made from
        // the id of the whole image.
        let id = image
            .id
            .take()
            .ok_or(EngineFault::Lacking("no id"))
            .map_err(EngineError::call("inspect an image"))?;
        let mut docker = self.docker.clone();
        if self.facts.record.containerd_store && platform_of(&image) != *wanted {
            // From Engine 28, the containerd store describes its host's variant unless it is asked
            // for another.
            let asked = serde_json::json!({"os": wanted.os, "architecture": wanted.architecture});
            let for_wanted = with_query(&docker, [("platform", asked.to_string())]);
            match inspect(&for_wanted).await? {
                // The fields are empty for a variant that was never pulled.
                Some(variant) if !platform_of(&variant).os.is_empty() => {
                    image = variant;
                    docker = for_wanted;
                }
                _ if platform_of(&image).os.is_empty() => return Ok(None),
                _ if platform.is_some() && image.descriptor.as_ref().is_some_and(is_an_index) => {
                    return Ok(None);
                }
                _ => {}
            }
        }
        let history = self.call("list an image's layers", || docker.image_history(&id)).await?;
        let platform = platform_of(&image);
        let sizes = history.iter().rev().map(|entry| size(entry.size));
        let sizes: Vec<Bytes> = sizes.filter(|size| *size > Bytes::ZERO).collect();
        let config = image.config.unwrap_or_default();
        let mut volumes = config.volumes.unwrap_or_default();
        volumes.sort();
        Ok(Some(Image {
            id,
            platform,
            // The containerd store's `Size` is of the packed layers; its history's are unpacked.
            bytes: size(image.size.unwrap_or(0))
                .max(Bytes::total(sizes.clone()).unwrap_or_default()),
            layers: Layers {
                digests: image.root_fs.and_then(|root| root.layers).unwrap_or_default(),
                sizes,
                on_disk: Vec::new(),
            },
            workdir: config.working_dir.unwrap_or_default(),
            volumes,
            entrypoint: config.entrypoint.unwrap_or_default(),
            cmd: config.cmd.unwrap_or_default(),
            has_preload: config.env.iter().flatten().any(|entry| {
                entry.strip_prefix("LD_PRELOAD=").is_some_and(|libraries| !libraries.is_empty())
            }),
            // Of two entries for one variable, the later one counts.
            search_path: config
                .env
                .iter()
                .flatten()
                .rev()
                .find_map(|entry| entry.strip_prefix("PATH="))
                .map(String::from),
        }))
    }

    async fn pull(
        &self,
        reference: &str,
        platform: Option<&Platform>,
        progress: &dyn Fn(&str),
    ) -> Result<()> {
        progress("pulling");
        let credentials = credentials_for(reference, self.timeout).await?;
        // With no tag, the engine would pull every tag. A parsed reference has `latest`.
        let parsed = reference.parse::<Reference>().ok();
        let without_digest = parsed.filter(|parsed| parsed.digest().is_none());
        let options = CreateImageOptions {
            from_image: Some(reference.to_owned()),
            tag: without_digest.and_then(|parsed| parsed.tag().map(String::from)),
            platform: platform.map(ToString::to_string).unwrap_or_default(),
            ..Default::default()
        };
        let mut events = self.docker.create_image(Some(options), None, credentials);
        let mut downloaded = HashMap::new();
        let failed = |fault| EngineError::Pull { image: reference.to_owned(), fault };
        let silence = self.timeout * SILENCE_FACTOR;
        while let Some(event) = retry::once(silence, events.try_next()).await.map_err(failed)? {
            let status = event.status.unwrap_or_default();
            if status == "Downloading"
                && let Some(layer) = event.id
                && let Some(detail) = event.progress_detail
            {
                downloaded.insert(layer, size(detail.current.unwrap_or(0)));
            }
            let total = Bytes::total(downloaded.values().copied()).unwrap_or_default();
            progress(&format!("pulling: {total} downloaded; {status}"));
        }
        Ok(())
    }

    /// Makes an image from a tar of a root filesystem, and returns its name. The image is removed
    /// at the end of the run, unless `keep` is set.
    pub async fn import(&self, repository: &str, tar: Vec<u8>, keep: bool) -> Result<String> {
        // Each label gets a `changes` parameter of its own, since Podman reads only one from each.
        let labels = self
            .claim
            .labels(keep)
            .into_iter()
            .map(|(key, value)| ("changes", format!("LABEL {key}={value:?}")));
        let options = CreateImageOptions {
            from_src: Some("-".to_owned()),
            repo: Some(repository.to_owned()),
            tag: Some(self.claim.id.clone()),
            ..Default::default()
        };
        let docker = with_query(&self.docker, labels);
        let limit = self.timeout * 4;
        let tar = bytes::Bytes::from(tar);
        let import = move || {
            let body = bollard::body_full(tar.clone());
            docker.create_image(Some(options.clone()), Some(body), None).try_collect::<Vec<_>>()
        };
        self.claim.shielded(call_within(limit, "import an image", import)).await?;
        Ok(format!("{repository}:{}", self.claim.id))
    }
}

fn registry_of(image: &str) -> String {
    match image.parse::<Reference>() {
        Ok(reference) if reference.registry() != "docker.io" => reference.registry().to_owned(),
        _ => DOCKER_HUB.to_owned(),
    }
}

/// Looks up the credentials for a registry. As in the Docker CLI, `DOCKER_AUTH_CONFIG` comes before
/// config.json for the registries that it names.
fn look_up_credentials(server: &str) -> std::result::Result<DockerCredential, LookupError> {
    let config = std::env::var("DOCKER_AUTH_CONFIG").ok().filter(|text| !text.trim().is_empty());
    let from_environment =
        config.map(|text| docker_credential::get_credential_from_reader(text.as_bytes(), server));
    match from_environment {
        None | Some(Err(LookupError::NoCredentialConfigured)) => {
            docker_credential::get_credential(server)
        }
        Some(Err(LookupError::ConfigReadError)) => Err(LookupError::CredentialDecodingError),
        Some(outcome) => outcome,
    }
}

/// Returns the credentials for the image's registry, or `None` if the pull is to be anonymous.
async fn credentials_for(image: &str, limit: Duration) -> Result<Option<DockerCredentials>> {
    let registry = registry_of(image);
    let fail = |cause: &str| EngineError::Credentials {
        registry: registry.clone(),
        cause: cause.to_owned(),
    };
    let server = registry.clone();
    let lookup = tokio::task::spawn_blocking(move || look_up_credentials(&server));
    let Ok(Ok(found)) = tokio::time::timeout(limit, lookup).await else {
        return Err(fail("the credential helper did not answer"));
    };
    let mut credentials =
        DockerCredentials { serveraddress: Some(registry.clone()), ..Default::default() };
    // docker_credential's messages are not passed on: they can quote a credential helper's output,
    // which may hold the secret.
    match found {
        Ok(DockerCredential::IdentityToken(token)) => credentials.identitytoken = Some(token),
        Ok(DockerCredential::UsernamePassword(name, password)) => {
            credentials.username = Some(name);
            credentials.password = Some(password);
        }
        // docker_credential reports a missing config.json as `ConfigReadError`.
        Err(
            LookupError::NoCredentialConfigured
            | LookupError::ConfigNotFound
            | LookupError::ConfigReadError,
        ) => return Ok(None),
        Err(LookupError::HelperFailure { stdout, .. })
            if stdout.contains("credentials not found") =>
        {
            return Ok(None);
        }
        Err(LookupError::HelperFailure { helper, .. }) => {
            return Err(fail(&format!("{helper} failed")));
        }
        Err(LookupError::HelperCommunicationError) => {
            return Err(fail("the credential helper that config.json names cannot be run"));
        }
        Err(_) => return Err(fail("those in DOCKER_AUTH_CONFIG or config.json are malformed")),
    }
    Ok(Some(credentials))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_registry_of_a_reference() {
        for image in ["debian:12", "library/debian", "docker.io/library/debian"] {
            assert_eq!(registry_of(image), DOCKER_HUB);
        }
        assert_eq!(registry_of("localhost/a"), "localhost");
        assert_eq!(registry_of("registry.example:5000/a/b:1"), "registry.example:5000");
    }
}
