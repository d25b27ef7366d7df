//! Finds out what can be run inside a measured container, for the few jobs that no helper can do.

use agent::FindProgram;
use workload::Service;

use super::api::EngineError;
use super::context::DockerContext;
use super::helper::ServiceHelpers;
use super::paths::has_program;
use super::repeated_probe::Timekeeper;
use crate::backend::Packed;

#[derive(Clone, Copy)]
pub struct Toolkit<'a> {
    /// The agent, if it is to be put in the container before the start.
    pub agent: Option<&'a Packed>,
    pub timekeeper: Timekeeper<'a>,
}

impl<'a> Toolkit<'a> {
    pub async fn choose(
        context: &'a DockerContext<'_>,
        service: &Service,
        helpers: &ServiceHelpers<'_>,
    ) -> Result<Self, EngineError> {
        let has_shell = async || image_has(&["sh"], service, helpers).await;
        let has_probes = !service.probes.is_empty();
        // On Podman, out-of-memory kills show only in a file inside the container.
        let needs_agent = has_probes || (context.engine.facts.is_podman && !has_shell().await?);
        let agent = if needs_agent { agent_for(context, service, helpers) } else { None };
        let timekeeper = match agent {
            Some(agent) => Timekeeper::Agent(agent),
            None if has_probes && has_shell().await? => Timekeeper::Shell,
            None => Timekeeper::Nobody,
        };
        Ok(Self { agent, timekeeper })
    }
}

/// Returns the agent, if it can run in the service's own container.
pub fn agent_for<'a>(
    context: &'a DockerContext<'_>,
    service: &Service,
    helpers: &ServiceHelpers<'_>,
) -> Option<&'a Packed> {
    // The workload needs its `LD_PRELOAD`, which could break an agent that is not static.
    let preloads = helpers.image.has_preload || service.preload().is_some();
    context.helpers.agent().ok().filter(|agent| !(agent.has_loader && preloads))
}

/// Says whether the service's container will find all of `programs`.
pub async fn image_has(
    programs: &[&str],
    service: &Service,
    helpers: &ServiceHelpers<'_>,
) -> Result<bool, EngineError> {
    let unstarted = helpers.unstarted(Vec::new()).await?;
    let search_path = service.env.iter().find(|(name, _)| name == "PATH").map(|(_, path)| path);
    for name in programs {
        let question = FindProgram {
            name: (*name).into(),
            search_path: search_path.cloned(),
            workdir: "/".into(),
        };
        if !has_program(&unstarted, helpers.image, &question).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
