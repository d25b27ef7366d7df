//! Converts a container's probes and its `postStart` hook into its keys in the workload file.

use model::record::Role;
use serde_json::Value;
use units::Span;

use super::draft::{Draft, seconds, table};
use super::environment::Environment;
use super::fields::{FieldResult, Fields, Malformed};
use crate::{DEFAULT_TIME_TO_GET_READY, escape};

pub const PROBE_KEYS: [&str; 3] = ["startupProbe", "readinessProbe", "livenessProbe"];

/// The kubelet's `periodSeconds` for a probe that gives none.
const DEFAULT_PERIOD: u64 = 10;
/// The kubelet's `failureThreshold` for a probe that gives none.
const DEFAULT_FAILURES: u64 = 3;

pub fn carry_probes_and_hook(
    container: &Value,
    role: Role,
    env: &Environment,
    draft: &mut Draft,
) -> FieldResult<()> {
    if !role.is_long_running() {
        return Ok(());
    }
    // The kubelet expands `$(NAME)` in a probe's command, but not in a hook's.
    if let Some(argv) = container["lifecycle"]["postStart"]["exec"].words("command")? {
        draft.set("post_start", argv.iter().map(|word| escape(word)).collect::<Vec<_>>());
    }
    let [startup, readiness, liveness] = PROBE_KEYS.map(|key| &container[key]);
    let startup_check = check_of(startup, container, env)?;
    let has_startup_check = startup_check.is_some();
    if let Some(check) = startup_check {
        draft.set("startup", check);
        draft.set("startup_timeout", seconds(allowance(startup)));
    }
    // Kubernetes starts the next container once a sidecar has started, and the sidecar may get
    // ready only after the others do. So only a main container waits for `ready`.
    if role.is_main() {
        // With no other probe, the liveness probe is the best sign that the server is up.
        let has_better_sign = has_startup_check || handler_of(readiness).is_some();
        let probe = if has_better_sign { readiness } else { liveness };
        if let Some(check) = check_of(probe, container, env)? {
            draft.set("ready", check);
            if Span::seconds(allowance(probe)) > DEFAULT_TIME_TO_GET_READY {
                draft.set("start_timeout", seconds(allowance(probe)));
            }
        }
    }
    for probe in [readiness, liveness] {
        if let Some(argv) = env.expand_all(probe["exec"].words("command")?)? {
            let every = seconds(period(probe));
            let timeout = setting(probe, "timeoutSeconds")
                .map(|stated| seconds(stated.min(Span::WEEK.duration().as_secs())).into());
            let keys =
                [("run", Some(argv.into())), ("every", Some(every.into())), ("timeout", timeout)];
            draft.push("probes", table(keys));
        }
    }
    Ok(())
}

fn handler_of(probe: &Value) -> Option<&Value> {
    let handlers = ["exec", "httpGet", "tcpSocket", "grpc"].map(|key| &probe[key]);
    handlers.into_iter().find(|handler| handler.is_object())
}

/// Converts a Kubernetes probe into the value of a workload file's `ready` or `startup` key.
fn check_of(
    probe: &Value,
    container: &Value,
    env: &Environment,
) -> FieldResult<Option<toml::Value>> {
    let Some(handler) = handler_of(probe) else { return Ok(None) };
    if probe["exec"].is_object() {
        return Ok(env.expand_all(handler.words("command")?)?.map(Into::into));
    }
    let given = handler.required("port")?;
    let port = port_number(&given, container).ok_or_else(|| {
        Malformed(format!("its probe names the port `{given}`, which is not among its ports"))
    })?;
    // A workload file's HTTP check has neither TLS nor headers, and might never pass without them.
    // A probe that needs either becomes a TCP check.
    let is_plain_http = probe["httpGet"].is_object()
        && handler["scheme"] != "HTTPS"
        && handler["httpHeaders"][0].is_null();
    if !is_plain_http {
        return Ok(Some(table([("tcp", Some(port.into()))])));
    }
    let path = handler.text("path")?.unwrap_or_default();
    let path = format!("/{}", escape(path.trim_start_matches('/')));
    Ok(Some(table([("http", Some(path.into())), ("port", Some(port.into()))])))
}

/// Returns the number of a port that is given as a number, or by its name in `container`.
pub fn port_number(given: &str, container: &Value) -> Option<i64> {
    let mut ports = container["ports"].as_array().into_iter().flatten();
    let named = ports.find(|port| port["name"] == given);
    named.and_then(|port| port["containerPort"].as_i64()).or(given.parse().ok())
}

/// Returns the seconds from the container's start until the kubelet counts `probe` as failed.
fn allowance(probe: &Value) -> u64 {
    let delay = setting(probe, "initialDelaySeconds").unwrap_or(0);
    let failures = setting(probe, "failureThreshold").unwrap_or(DEFAULT_FAILURES);
    let total = delay.saturating_add(period(probe).saturating_mul(failures));
    total.min(Span::WEEK.duration().as_secs())
}

fn period(probe: &Value) -> u64 {
    setting(probe, "periodSeconds").unwrap_or(DEFAULT_PERIOD)
}

/// Reads one of a probe's numbers. To Kubernetes, 0 means the default.
fn setting(probe: &Value, key: &str) -> Option<u64> {
    probe[key].as_u64().filter(|number| *number > 0)
}
