//! Waits for a container's port, from a helper in its network namespace.

use std::time::Duration;

use super::api::{Container, Network};
use super::helper::{HelperError, Program, ServiceHelpers};
use crate::agent::AgentCommand;

/// A shell cannot connect, so it waits only until something listens. `$1` is the port, in hex.
const AWAIT_LISTENER: &str = r#"while :; do
  for table in /proc/net/tcp /proc/net/tcp6; do
    [ -r $table ] && while read -r _ address _ state _; do
      case $address/$state in *:$1/0A) echo && exit ;; esac
    done <$table
  done
  sleep 0.1 || sleep 1 || exit
done"#;

pub async fn wait_for(
    container: &Container,
    helpers: &ServiceHelpers<'_>,
    port: u16,
    http_path: Option<&str>,
    limit: Duration,
) -> Result<Result<(), String>, HelperError> {
    let (program, patience) = match helpers.shared.agent() {
        Ok(_) => {
            let command =
                AgentCommand::AwaitPort { port, http_path: http_path.map(String::from), limit };
            (Program::Agent(command), limit + container.engine.timeout)
        }
        Err(_) => (Program::Shell(AWAIT_LISTENER, vec![format!("{port:04X}")]), limit),
    };
    let mut launch = helpers.launch(program);
    launch.network = Network::Of(container);
    match launch.lines(patience).await {
        Ok(mut causes) => Ok(causes.pop().map_or(Ok(()), Err)),
        Err(HelperError::Silent) => Ok(Err("nothing listened".to_owned())),
        Err(error) => Err(error),
    }
}
