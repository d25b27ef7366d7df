//! Validates a service's main process, and what is waited for when it starts.

use super::mistake::{Checked, KeyPath, parsed};
use super::raw_pod::{RawReady, ReadyPort};
use super::steps::DEFAULT_TIMEOUT;
use super::validate::Validator;
use super::{Action, MainProcess, Ready, Step, raw};
use crate::record::Role;
use crate::units::Span;

pub const DEFAULT_TIME_TO_GET_READY: Span = Span::seconds(120);

impl Validator<'_> {
    pub fn main_process(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<MainProcess> {
        if raw.has_own_process() {
            key_path.at("idle").require(
                raw.idle.is_none(),
                "`idle` is for a service with no `entrypoint`, `command` or `init = true`",
            )?;
            if let Some(argv) = &raw.command {
                let has_program = argv.first().is_some_and(|word| !word.is_empty());
                key_path.at("command").require(has_program, "the command is empty")?;
            }
            let mut words = |key, words: &Option<Vec<String>>| {
                words.as_ref().map(|words| self.words(&key_path.at(key), words)).transpose()
            };
            let command = words("command", &raw.command)?;
            let args = words("args", &raw.args)?;
            return Ok(MainProcess::Entrypoint { command, args });
        }
        key_path
            .at("args")
            .require(raw.args.is_none(), "`args` needs `entrypoint = true`, or a `command`")?;
        Ok(MainProcess::Idle(match &raw.idle {
            Some(idle) => self.command(&key_path.at("idle"), idle)?.argv(),
            None => ["tail", "-f", "/dev/null"].map(String::from).into(),
        }))
    }

    /// Returns the step that waits for a service to get ready, or for an init container to end.
    pub fn start_up(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<Option<Step>> {
        let timeout =
            raw.start_timeout.as_ref().map(|text| parsed(&key_path.at("start_timeout"), text));
        let timeout = timeout.transpose()?;
        if raw.role() == Role::Init {
            let has_steps =
                raw.tails.iter().any(|tail| tail.steps.is_some() || tail.growth_of.is_some());
            key_path.require(
                raw.steps.is_empty() && raw.ready.is_none() && !has_steps,
                "an init container only runs its `command` to the end: it takes no steps and no \
                 `ready`, and only `copy_up` and `allow` tails",
            )?;
            let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
            return Ok(Some(Step::implied("run to its end", Action::WaitForEnd, timeout)));
        }
        let Some(ready) = &raw.ready else {
            key_path
                .at("start_timeout")
                .require(timeout.is_none(), "this is for `ready`, or for an init container")?;
            return Ok(None);
        };
        let action = Action::WaitUntil(self.ready(&key_path.at("ready"), ready)?);
        Ok(Some(Step::implied("get ready", action, timeout.unwrap_or(DEFAULT_TIME_TO_GET_READY))))
    }

    fn ready(&mut self, key_path: &KeyPath, raw: &RawReady) -> Checked<Ready> {
        let command = match raw {
            RawReady::Shell(script) => raw::Command::Shell(script.clone()),
            RawReady::Argv(argv) => raw::Command::Argv(argv.clone()),
            RawReady::Port(port) => return self.ready_port(key_path, port),
        };
        self.command(key_path, &command).map(Ready::Command)
    }

    fn ready_port(&mut self, key_path: &KeyPath, raw: &ReadyPort) -> Checked<Ready> {
        let port = match (raw.tcp, &raw.http, raw.port) {
            (Some(port @ 1..), None, None) | (None, Some(_), Some(port @ 1..)) => port,
            (None, Some(_), None) => 80,
            _ => {
                return Err(
                    key_path.mistake("write { tcp = 5432 }, or { http = \"/health\", port = 80 }")
                );
            }
        };
        let http_path = self.optional_text(&key_path.at("http"), &raw.http)?;
        let is_path = |path: &String| {
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic())
        };
        key_path.at("http").require(
            http_path.as_ref().is_none_or(is_path),
            "this must be a path, such as /health",
        )?;
        Ok(Ready::Port { port, http_path })
    }
}
