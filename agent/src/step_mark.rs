//! Marks a step's processes. A daemon leaves the step's session, but it keeps its environment.

/// Set for each step, and not for the container's main process.
const STEP_VARIABLE: &str = "LAYERSIZE_STEP";

pub fn with_step_mark(env: &[(String, String)]) -> Vec<(String, String)> {
    [env, &[(STEP_VARIABLE.to_owned(), "1".to_owned())]].concat()
}

/// `environment` is a process's, as `/proc` or `ps` gives it.
pub fn has_step_mark(environment: &str) -> bool {
    environment.split([' ', '\0']).any(|entry| entry.strip_prefix(STEP_VARIABLE) == Some("=1"))
}
