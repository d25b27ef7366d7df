//! Says how to make the image of a Compose service that has `build` and no `image`.

use model::secrets::{hide_secrets, secrets_in_variable};
use serde_json::Value;

use super::locations::Locations;
use crate::import::fields::{FieldResult, Fields, scalar};

/// Returns the `docker build` command that makes `image` from a service's `build`.
pub fn command_for(build: &Value, image: &str, locations: &Locations) -> FieldResult<String> {
    let context = match build {
        Value::Object(_) => build.text("context")?,
        other => scalar(other),
    };
    let context = context.unwrap_or_else(|| ".".to_owned());
    let is_remote = context.contains("://") || context.starts_with("git@");
    let in_context = |name: &str| locations.resolve(&format!("{context}/{name}"));

    let mut words = ["docker", "build", "-t", image].map(String::from).to_vec();
    if let Some(file) = build.text("dockerfile")? {
        let is_as_given = is_remote || file.starts_with('/');
        words.push("-f".to_owned());
        words.push(if is_as_given { file } else { in_context(&file).display().to_string() });
    }
    if let Some(target) = build.text("target")? {
        words.extend(["--target".to_owned(), target]);
    }
    for (name, value) in build.assignments("args")? {
        // Without a value, Docker takes the argument from the environment, as Compose would.
        let argument = match value {
            Some(value)
                if !value.contains('$') && secrets_in_variable(&name, &value).is_empty() =>
            {
                format!("{name}={value}")
            }
            _ => name,
        };
        words.extend(["--build-arg".to_owned(), argument]);
    }
    words.push(if is_remote {
        hide_secrets(&context)
    } else {
        in_context(".").display().to_string()
    });
    Ok(shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")))
}
