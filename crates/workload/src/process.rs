//! Validates a service's main process, and what the kubelet would run beside it: its postStart hook
//! and its startup, readiness and liveness probes.

use model::record::Role;
use units::Span;

use super::mistake::{Checked, KeyPath, parsed};
use super::raw_pod::{RawProbe, RawReady, ReadyPort};
use super::steps::DEFAULT_TIMEOUT;
use super::validate::Validator;
use super::{Action, MainProcess, Ready, RepeatedProbe, Step, StepOrigin, raw};

pub const DEFAULT_TIME_TO_GET_READY: Span = Span::seconds(120);
const DEFAULT_PROBE_PERIOD: Span = Span::seconds(10);
const DEFAULT_PROBE_TIMEOUT: Span = Span::seconds(1);
/// The shortest `periodSeconds` that Kubernetes allows for a liveness or readiness probe.
const SHORTEST_PROBE_PERIOD: Span = Span::seconds(1);
const MAX_PROBES: usize = 8;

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

    /// Returns the steps that follow each start of the container, in the kubelet's order.
    pub fn start_up(&mut self, key_path: &KeyPath, raw: &raw::Service) -> Checked<Vec<Step>> {
        let time_at = |key, text: &Option<String>| {
            text.as_ref().map(|text| parsed::<Span>(&key_path.at(key), text)).transpose()
        };
        let start_timeout = time_at("start_timeout", &raw.start_timeout)?;
        let startup_timeout = time_at("startup_timeout", &raw.startup_timeout)?;
        key_path
            .at("startup_timeout")
            .require(startup_timeout.is_none() || raw.startup.is_some(), "this is for `startup`")?;
        let time_to_run = start_timeout.unwrap_or(DEFAULT_TIMEOUT);
        if raw.role() == Role::Init {
            require_plain_init_container(key_path, raw)?;
            return Ok(vec![Step::implied(StepOrigin::Init, Action::WaitForEnd, time_to_run)]);
        }
        key_path.at("start_timeout").require(
            start_timeout.is_none() || raw.ready.is_some() || raw.post_start.is_some(),
            "this is for `ready`, for `post_start`, or for an init container",
        )?;
        let mut steps = Vec::new();
        if let Some(hook) = &raw.post_start {
            let action = Action::Run(self.command(&key_path.at("post_start"), hook)?);
            steps.push(Step::implied(StepOrigin::PostStart, action, time_to_run));
        }
        for (origin, key, check, timeout) in [
            (StepOrigin::Startup, "startup", &raw.startup, startup_timeout),
            (StepOrigin::Ready, "ready", &raw.ready, start_timeout),
        ] {
            let Some(check) = check else { continue };
            let action = Action::WaitUntil(self.ready(&key_path.at(key), check)?);
            steps.push(Step::implied(origin, action, timeout.unwrap_or(DEFAULT_TIME_TO_GET_READY)));
        }
        Ok(steps)
    }

    pub fn probes(&mut self, key_path: &KeyPath, raw: &[RawProbe]) -> Checked<Vec<RepeatedProbe>> {
        key_path.require(
            raw.len() <= MAX_PROBES,
            format!("a service takes at most {MAX_PROBES} probes"),
        )?;
        let mut probes = Vec::new();
        for (index, probe) in raw.iter().enumerate() {
            let key_path = key_path.at(index);
            let period = match &probe.every {
                Some(text) => parsed(&key_path.at("every"), text)?,
                None => DEFAULT_PROBE_PERIOD,
            };
            key_path.at("every").require(
                period >= SHORTEST_PROBE_PERIOD,
                format!("a probe runs at most every {SHORTEST_PROBE_PERIOD}"),
            )?;
            let timeout = match &probe.timeout {
                Some(text) => parsed(&key_path.at("timeout"), text)?,
                None => DEFAULT_PROBE_TIMEOUT,
            };
            key_path.at("timeout").require(
                timeout >= DEFAULT_PROBE_TIMEOUT,
                format!("Kubernetes gives a probe at least {DEFAULT_PROBE_TIMEOUT}"),
            )?;
            let command = self.command(&key_path.at("run"), &probe.run)?;
            probes.push(RepeatedProbe { command, period, timeout });
        }
        Ok(probes)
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

fn require_plain_init_container(key_path: &KeyPath, raw: &raw::Service) -> Checked<()> {
    let is_run = |tail: &raw::Tail| {
        tail.steps.is_some() || tail.growth_of.is_some() || tail.restarts.is_some()
    };
    let has_checks = raw.ready.is_some() || raw.startup.is_some() || !raw.probes.is_empty();
    let has_commands =
        !raw.steps.is_empty() || raw.post_start.is_some() || raw.tails.iter().any(is_run);
    key_path.require(
        !has_checks && !has_commands,
        "an init container only runs its `command` to the end: it takes no steps, no hook, no \
         probes and no `ready`, and only `copy_up` and `allow` tails",
    )
}
