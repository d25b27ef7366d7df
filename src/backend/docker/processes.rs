//! What became of a container's processes.

use super::api::{Container, EngineError};
use crate::agent::has_step_mark;

/// For cgroups of either version, with only a shell's built-in commands.
const PRINT_OOM_KILLS: &str = r#"for file in memory.events memory/memory.oom_control; do
  [ -r /sys/fs/cgroup/$file ] && while read -r key count; do
    [ "$key" != oom_kill ] || echo "$count"
  done </sys/fs/cgroup/$file
done"#;

/// For when the engine's events cannot be had. `None` if there is no telling.
pub async fn were_any_oom_killed(container: &Container) -> Option<bool> {
    let state = container.state().await.ok()??;
    if state.oom_killed || !state.running {
        return Some(state.oom_killed);
    }
    Some(container.ask(PRINT_OOM_KILLS, None).await.ok()??.trim().parse::<u64>().ok()? > 0)
}

/// Each step leads a session, which its children stay in unless they make themselves daemons.
/// Beside an idle command every other session is a step's; an entrypoint may have its own daemons,
/// which lack the mark.
pub async fn left_by_steps(
    container: &Container,
    sessions: &[i64],
    is_idle: bool,
) -> Result<Vec<String>, EngineError> {
    let (state, processes) = tokio::join!(container.state(), container.processes());
    let Some(main) = state?.filter(|state| state.running) else { return Ok(Vec::new()) };
    let processes = processes?;
    // Podman numbers processes as the container does, so a step's session is known there only by
    // its leader having gone. Its own `ps` is in session 0.
    let is_podman = container.engine.facts.is_podman;
    let find = |pid| processes.iter().find(|process| process.pid == pid);
    let main =
        find(if is_podman { 1 } else { main.pid }).ok_or_else(EngineError::no_main_process)?;
    let is_a_steps =
        |session| if is_podman { find(session).is_none() } else { sessions.contains(&session) };
    let others = processes.iter().filter(|process| ![0, main.session].contains(&process.session));
    let (mut left, daemons): (Vec<_>, Vec<_>) =
        others.partition(|process| is_idle || is_a_steps(process.session));
    if !daemons.is_empty() {
        let marked = container.pids_where(has_step_mark).await?;
        left.extend(daemons.into_iter().filter(|process| marked.contains(&process.pid)));
    }
    Ok(left.into_iter().map(|process| process.name.clone()).collect())
}
