//! Gets the facts about a container's processes from the engine.

use agent::{AgentCommand, Process, ProcessTable, WereAnyOomKilled, has_step_mark};

use super::api::{DockerContainer, EngineError, ListedProcess};
use crate::backend::Packed;

/// Podman gives this variable to every process that it starts.
const PODMANS_VARIABLE: &str = "container=podman";

/// Looks for out-of-memory kills without the engine's events. Returns `None` if nothing tells.
pub async fn were_any_oom_killed(
    container: &DockerContainer,
    agent_inside: Option<&Packed>,
) -> Option<bool> {
    let state = container.state().await.ok()??;
    if state.oom_killed || !state.running {
        return Some(state.oom_killed);
    }
    if let Some(agent) = agent_inside {
        let argv = [agent.argv.as_slice(), &AgentCommand::PrintOomCounters.arguments()].concat();
        return WereAnyOomKilled::according_to(&container.output_of(argv, None).await.ok()??);
    }
    // The script uses only a shell's built-in commands, since the image may have no others.
    let files = WereAnyOomKilled::COUNTER_FILES.join(" ");
    let script = format!(
        r#"for file in {files}; do [ -r $file ] && while read -r line; do echo "$line"; done <$file; done"#
    );
    WereAnyOomKilled::according_to(&container.run_script(&script, None).await.ok()??)
}

/// Lists the container's processes. Returns `None` if the container is no longer running.
pub async fn table(
    container: &DockerContainer,
    mut step_sessions: Vec<i64>,
    is_idle: bool,
) -> Result<Option<ProcessTable>, EngineError> {
    let (state, listed) = tokio::join!(container.state(), container.processes());
    let Some(state) = state?.filter(|state| state.running) else { return Ok(None) };
    let mut listed = listed?;
    let is_podman = container.engine.facts.is_podman;
    let main_pid = if is_podman { 1 } else { state.pid };
    let main = listed.iter().find(|process| process.pid == main_pid);
    let main_session = main.ok_or_else(EngineError::no_main_process)?.session;
    if is_podman {
        step_sessions = sessions_of_steps_on_podman(container, &listed, is_idle).await?;
    }
    // This drops the `ps` that Podman itself runs for the listing, which is in session 0.
    listed.retain(|process| process.session != 0);

    // Reading the processes' environments takes a second call. It is needed only to tell a server's
    // own daemons from those that steps started.
    let is_explained = |session| session == main_session || step_sessions.contains(&session);
    let mut marked_pids = Vec::new();
    if !is_idle && !listed.iter().all(|process| is_explained(process.session)) {
        marked_pids = container.pids_where(has_step_mark).await?;
    }
    let processes = listed.into_iter().map(|process| Process {
        has_step_mark: marked_pids.contains(&process.pid),
        name: process.name,
        session: process.session,
    });
    Ok(Some(ProcessTable { processes: processes.collect(), main_session, step_sessions }))
}

/// Podman lists pids as they are inside the container, but gave the steps' pids as they are on the
/// host. So a step's session is known only by its leader having gone. A daemon, a hook or a probe
/// leaves such a session too, and is told by an environment that is whole, yet has no step's mark.
async fn sessions_of_steps_on_podman(
    container: &DockerContainer,
    listed: &[ListedProcess],
    is_idle: bool,
) -> Result<Vec<i64>, EngineError> {
    let has_leader = |session: i64| listed.iter().any(|process| process.pid == session);
    let mut leaderless: Vec<_> = listed
        .iter()
        .filter(|process| process.session != 0 && !has_leader(process.session))
        .collect();
    if !is_idle && !leaderless.is_empty() {
        let is_no_steps = |text: &str| text.contains(PODMANS_VARIABLE) && !has_step_mark(text);
        let of_no_step = container.pids_where(is_no_steps).await?;
        leaderless.retain(|process| !of_no_step.contains(&process.pid));
    }
    Ok(leaderless.iter().map(|process| process.session).collect())
}
