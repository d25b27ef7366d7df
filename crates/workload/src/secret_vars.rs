//! Decides which of a workload's values are secret, and so are never recorded or shown.

use model::secrets::{NamedSecret, secrets_in_variable, secrets_in_words};

use super::validate::Validator;
use super::{Action, Ready, Service};

/// A shorter value, such as `1`, is not looked for in output unless it is declared secret. It is in
/// all output, and gives nothing away.
pub const SHORTEST_HIDDEN: usize = 4;

impl Validator<'_> {
    /// Says whether the variable `name` is secret. That is known only once all services are
    /// validated, since it depends on where the variable stands.
    pub fn is_secret(&self, name: &str) -> bool {
        let Some(var) = self.raw.vars.get(name).map(|var| var.table()) else { return false };
        let is_free_text = var.choices.is_none() && var.wildcard.is_none();
        let is_private = !self.recorded_variables.contains(name);
        var.secret.unwrap_or(var.env.is_some() && is_free_text && is_private)
    }

    pub fn is_declared_secret(&self, name: &str) -> bool {
        self.raw.vars.get(name).is_some_and(|var| var.table().secret == Some(true))
    }

    /// Returns the name and the value of each secret that `services` may repeat in their output.
    pub fn secrets(&self, services: &[Service]) -> Vec<(String, String)> {
        let variables = self.bindings.values.clone().into_iter();
        let mut secrets: Vec<_> = variables.filter(|(name, _)| self.is_secret(name)).collect();
        secrets.extend(self.put_into_env_files.iter().cloned());
        secrets.extend(services.iter().flat_map(named_secrets));
        secrets.retain(|(name, value)| {
            value.len() >= SHORTEST_HIDDEN || self.is_declared_secret(name)
        });
        secrets
    }
}

/// Returns the secrets that a name marks inside the service's commands and environment values.
fn named_secrets(service: &Service) -> Vec<(String, String)> {
    let mut commands = vec![service.main.words()];
    commands.extend(service.probes.iter().map(|probe| probe.command.argv()));
    commands.extend(service.all_steps().filter_map(|step| match &step.action {
        Action::Run(command) | Action::WaitUntil(Ready::Command(command)) => Some(command.argv()),
        _ => None,
    }));
    let entry = |text: &str, NamedSecret { name, span }| {
        (name.trim_start_matches('-').to_owned(), text[span].to_owned())
    };
    let mut found = Vec::new();
    for words in &commands {
        for (word, secrets) in words.iter().zip(secrets_in_words(words)) {
            found.extend(secrets.into_iter().map(|secret| entry(word, secret)));
        }
    }
    for (name, value) in service.all_steps().flat_map(|step| &step.env).chain(&service.env) {
        // A whole value is hidden anyway, under the name of its environment variable.
        let secrets = secrets_in_variable(name, value).into_iter();
        let parts = secrets.filter(|secret| secret.span.len() < value.len());
        found.extend(parts.map(|secret| entry(value, secret)));
    }
    found
}
