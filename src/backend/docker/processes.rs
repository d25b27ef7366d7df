//! Gets the facts about a container's processes from the engine.

use super::api::{DockerContainer, EngineError};
use crate::agent::{Process, ProcessTable, WereAnyOomKilled, has_step_mark};

/// Looks for out-of-memory kills without the engine's events. Returns `None` if nothing tells.
pub async fn were_any_oom_killed(container: &DockerContainer) -> Option<bool> {
    let state = container.state().await.ok()??;
    if state.oom_killed || !state.running {
        return Some(state.oom_killed);
    }
    // The script uses only a shell's built-in commands, since the image may have no others.
    let files = WereAnyOomKilled::COUNTER_FILES.join(" ");
    let script = format!(
        r#"for file in {files}; do [ -r $file ] && while read -r line; do echo "$line"; done <$file; done"#
    );
    WereAnyOomKilled::according_to(&container.run_script(&script, None).await.ok()??)
}

/// Lists the container's processes. Returns `None` if the container is no longer running.
///
/// `has_hook` says that the container has a postStart hook, which may have left processes that
/// belong to no step.
pub async fn table(
    container: &DockerContainer,
    mut step_sessions: Vec<i64>,
    is_idle: bool,
    has_hook: bool,
) -> Result<Option<ProcessTable>, EngineError> {
    let (state, listed) = tokio::join!(container.state(), container.processes());
    let Some(state) = state?.filter(|state| state.running) else { return Ok(None) };
    let mut listed = listed?;
    let is_podman = container.engine.facts.is_podman;
    let main_pid = if is_podman { 1 } else { state.pid };
    let main = listed.iter().find(|process| process.pid == main_pid);
    let main_session = main.ok_or_else(EngineError::no_main_process)?.session;
    // Podman lists pids as they are inside the container, but gave the steps' pids as they are on
    // the host. So a step's session is known only by its leader having gone. A postStart hook's
    // session looks the same, so with a hook only the variable that marks a step's processes tells.
    if is_podman && has_hook {
        step_sessions.clear();
    } else if is_podman {
        step_sessions = listed.iter().map(|process| process.session).collect();
        step_sessions.retain(|session| listed.iter().all(|process| process.pid != *session));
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
