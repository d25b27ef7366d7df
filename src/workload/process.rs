//! Validates a service's main process, and what is waited for when it starts.

use super::mistake::{Checked, Place, parsed};
use super::raw_pod::{self, ReadyPort};
use super::steps::DEFAULT_TIMEOUT;
use super::validate::Validator;
use super::{Action, MainProcess, Ready, Step, raw};
use crate::record::Role;
use crate::units::Span;

pub const DEFAULT_TIME_TO_GET_READY: Span = Span::seconds(120);

impl Validator<'_> {
    pub fn main_process(&mut self, place: &Place, raw: &raw::Service) -> Checked<MainProcess> {
        if raw.has_own_process() {
            let both = "`idle` is for a service with no `entrypoint`, `command` or `init = true`";
            place.at("idle").require(raw.idle.is_none(), both)?;
            let is_given = raw
                .command
                .as_ref()
                .is_none_or(|argv| argv.first().is_some_and(|word| !word.is_empty()));
            place.at("command").require(is_given, "the command is empty")?;
            let mut words = |key, words: &Option<Vec<String>>| {
                words.as_ref().map(|words| self.words(&place.at(key), words)).transpose()
            };
            let (command, args) = (words("command", &raw.command)?, words("args", &raw.args)?);
            return Ok(MainProcess::Entrypoint { command, args });
        }
        place
            .at("args")
            .require(raw.args.is_none(), "`args` needs `entrypoint = true`, or a `command`")?;
        Ok(MainProcess::Idle(match &raw.idle {
            Some(idle) => self.command(&place.at("idle"), idle)?.argv(),
            None => ["tail", "-f", "/dev/null"].map(String::from).into(),
        }))
    }

    pub fn start_up(&mut self, place: &Place, raw: &raw::Service) -> Checked<Option<Step>> {
        let timeout =
            raw.start_timeout.as_ref().map(|text| parsed(&place.at("start_timeout"), text));
        let timeout = timeout.transpose()?;
        if raw.role() == Role::Init {
            let has_steps =
                raw.tails.iter().any(|tail| tail.steps.is_some() || tail.growth_of.is_some());
            place.require(
                raw.steps.is_empty() && raw.ready.is_none() && !has_steps,
                "an init container only runs its `command` to the end: it takes no steps and no \
                 `ready`, and only `copy_up` and `allow` tails",
            )?;
            let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
            return Ok(Some(Step::implied("run to its end", Action::WaitForEnd, timeout)));
        }
        let Some(ready) = &raw.ready else {
            let unused = "this is for `ready`, or for an init container";
            return place.at("start_timeout").require(timeout.is_none(), unused).map(|()| None);
        };
        let action = Action::WaitUntil(self.ready(&place.at("ready"), ready)?);
        Ok(Some(Step::implied("get ready", action, timeout.unwrap_or(DEFAULT_TIME_TO_GET_READY))))
    }

    fn ready(&mut self, place: &Place, raw: &raw_pod::Ready) -> Checked<Ready> {
        let command = match raw {
            raw_pod::Ready::Shell(script) => raw::Command::Shell(script.clone()),
            raw_pod::Ready::Argv(argv) => raw::Command::Argv(argv.clone()),
            raw_pod::Ready::Port(port) => return self.ready_port(place, port),
        };
        self.command(place, &command).map(Ready::Command)
    }

    fn ready_port(&mut self, place: &Place, raw: &ReadyPort) -> Checked<Ready> {
        let port = match (raw.tcp, &raw.http, raw.port) {
            (Some(port @ 1..), None, None) | (None, Some(_), Some(port @ 1..)) => port,
            (None, Some(_), None) => 80,
            _ => {
                return Err(
                    place.mistake("write { tcp = 5432 }, or { http = \"/health\", port = 80 }")
                );
            }
        };
        let http_path = self.optional(&place.at("http"), &raw.http)?;
        let is_path = |path: &String| {
            path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic())
        };
        place.at("http").require(
            http_path.as_ref().is_none_or(is_path),
            "this must be a path, such as /health",
        )?;
        Ok(Ready::Port { port, http_path })
    }
}
