//! Finds the user's registry credentials in `DOCKER_AUTH_CONFIG`, or through Docker's config.json
//! and the credential helpers that it names.

use std::time::Duration;

use bollard::BollardRequest;
use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError as LookupError, DockerCredential};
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

/// Rewrites a request's `X-Registry-Auth` header in URL-safe base64. bollard writes the standard
/// alphabet, but the engine decodes the URL-safe one, and pulls anonymously if that fails.
pub fn as_url_safe(mut request: BollardRequest) -> BollardRequest {
    if let Some(value) = request.headers_mut().get_mut("X-Registry-Auth") {
        let mended = value.to_str().unwrap_or_default().replace('+', "-").replace('/', "_");
        *value = mended.parse().expect("it is as valid as it was");
    }
    request
}

/// Looks up the credentials for a registry. As in the Docker CLI, `DOCKER_AUTH_CONFIG` comes before
/// config.json for the registries that it names.
fn look_up(server: &str) -> std::result::Result<DockerCredential, LookupError> {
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
