//! The user's registry credentials, from `DOCKER_AUTH_CONFIG`, or Docker's config.json and its helpers.

use std::time::Duration;

use bollard::BollardRequest;
use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_spec::distribution::Reference;

use super::{EngineError, Result};

/// The key that `docker login` files Docker Hub under.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

fn registry_of(image: &str) -> String {
    match image.parse::<Reference>() {
        Ok(reference) if reference.registry() != "docker.io" => reference.registry().to_owned(),
        _ => DOCKER_HUB.to_owned(),
    }
}

/// The engine decodes this header as URL-safe base64, and pulls anonymously if that fails. bollard
/// writes the standard alphabet.
pub fn as_url_safe(mut request: BollardRequest) -> BollardRequest {
    if let Some(value) = request.headers_mut().get_mut("X-Registry-Auth") {
        let mended = value.to_str().unwrap_or_default().replace('+', "-").replace('/', "_");
        *value = mended.parse().expect("it is as valid as it was");
    }
    request
}

/// As in the Docker CLI, the environment comes first, for the registries that it names.
fn look_up(server: &str) -> std::result::Result<DockerCredential, Failure> {
    let config = std::env::var("DOCKER_AUTH_CONFIG").ok().filter(|text| !text.trim().is_empty());
    match config.map(|text| docker_credential::get_credential_from_reader(text.as_bytes(), server))
    {
        None | Some(Err(Failure::NoCredentialConfigured)) => {
            docker_credential::get_credential(server)
        }
        Some(Err(Failure::ConfigReadError)) => Err(Failure::CredentialDecodingError),
        Some(outcome) => outcome,
    }
}

/// `None` means an anonymous pull.
pub async fn for_image(image: &str, limit: Duration) -> Result<Option<DockerCredentials>> {
    let registry = registry_of(image);
    let fail = |cause: &str| EngineError::Credentials {
        registry: registry.clone(),
        cause: cause.to_owned(),
    };
    let server = registry.clone();
    let lookup = tokio::task::spawn_blocking(move || look_up(&server));
    let Ok(Ok(found)) = tokio::time::timeout(limit, lookup).await else {
        return Err(fail("the credential helper did not answer"));
    };
    let mut credentials =
        DockerCredentials { serveraddress: Some(registry.clone()), ..Default::default() };
    // The crate's own messages can quote a helper's output, which may hold the secret.
    match found {
        Ok(DockerCredential::IdentityToken(token)) => credentials.identitytoken = Some(token),
        Ok(DockerCredential::UsernamePassword(name, password)) => {
            (credentials.username, credentials.password) = (Some(name), Some(password));
        }
        // The last is how the crate reports that there is no config.json.
        Err(
            Failure::NoCredentialConfigured | Failure::ConfigNotFound | Failure::ConfigReadError,
        ) => return Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            return Ok(None);
        }
        Err(Failure::HelperFailure { helper, .. }) => {
            return Err(fail(&format!("{helper} failed")));
        }
        Err(Failure::HelperCommunicationError) => {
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
