//! Inspect's conventions: its Compose files, and the values of its chart, agent-env.

mod agent_env;
mod compose;
pub mod compose_schema;
pub mod interpolation;
mod source;

pub use agent_env::are_agent_env_values;
pub use compose::{ComposeService, FALLBACK_CPU, FALLBACK_MEMORY, docker_size};
pub use source::Sandboxes;
