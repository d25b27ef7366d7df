//! Does the few jobs that no helper can, with whatever can be run inside the sandbox.

use std::future::pending;
use std::time::Duration;

use agent::{AgentCommand, FindProgram, Job};
use model::record::{Failure, FailureKind};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use workload::Service;

use super::api::{DockerContainer, EngineError};
use super::context::DockerContext;
use super::files::has_program;
use super::helper::HelperMaker;
use crate::backend::{Exit, JobOutput, Packed};

/// This script prints its pid, which is also its process group's, and then becomes the probe.
const ANNOUNCE: &str = r#"echo $$; exec "$@""#;
/// The name that the shell starts its own errors with.
const SHELL_NAME: &str = "layersize-probe";
/// The time that an engine may need to start a command, on top of the command's own.
const TIME_TO_START: Duration = Duration::from_secs(5);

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
        helpers: &HelperMaker<'_>,
    ) -> Result<Self, EngineError> {
        let has_shell = async || image_has(&["sh"], service, helpers).await;
        let has_probes = !service.probes.is_empty();
        // On Podman, out-of-memory kills show only in a file inside the container. If we cannot
        // look for a shell and there is none, that ends as the doubt `oom_unwatched`.
        let needs_agent =
            has_probes || (context.engine.facts.is_podman && !has_shell().await.unwrap_or(true));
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
    helpers: &HelperMaker<'_>,
) -> Option<&'a Packed> {
    // The workload needs its `LD_PRELOAD`, which could break an agent that is not static.
    let preloads = helpers.image.has_preload || service.preload().is_some();
    context.helpers.agent().ok().filter(|agent| !(agent.has_loader && preloads))
}

/// Says whether the service's container will find all of `programs`.
pub async fn image_has(
    programs: &[&str],
    service: &Service,
    helpers: &HelperMaker<'_>,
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

/// What ends a repeated probe that has run out of time, for which Docker has no call.
#[derive(Clone, Copy)]
pub enum Timekeeper<'a> {
    /// The agent is in the container, and runs the probe as it does in a cluster.
    Agent(&'a Packed),
    /// The image's `sh` sends the signal.
    Shell,
    /// Nothing can end the probe, so one that hangs fails the service.
    Nobody,
}

impl Timekeeper<'_> {
    pub async fn run(
        self,
        container: &DockerContainer,
        job: Job,
        limit: Duration,
        output: &mut JobOutput<'_>,
    ) -> Result<Exit, Failure> {
        let (code, has_printed_own_error) = match self {
            Self::Agent(agent) => {
                let command = AgentCommand::RunFor { argv: job.argv, limit };
                let argv = [agent.argv.as_slice(), &command.arguments()].concat();
                let end = container.exec(Job { argv, ..job }, |chunk| output.push(chunk)).await?;
                (end.code, Job::says_it_cannot_start(&output.end.text()))
            }
            Self::Shell => {
                let code = run_by_shell(container, job, limit, output).await?;
                (code, output.end.text().contains(&format!("{SHELL_NAME}: ")))
            }
            Self::Nobody => {
                let exec = container.exec(job, |chunk| output.push(chunk));
                let end = timeout(limit + TIME_TO_START, exec).await.map_err(|_| cannot_end())?;
                (end?.code, false)
            }
        };
        let is_refused = output.end.text().contains("starting container process")
            || output.end.text().contains("unable to start container process");
        let never_started = matches!(code, 126 | 127) && (has_printed_own_error || is_refused);
        Ok(Exit { code, never_started })
    }
}

async fn run_by_shell(
    container: &DockerContainer,
    job: Job,
    limit: Duration,
    output: &mut JobOutput<'_>,
) -> Result<i64, Failure> {
    let shell = ["sh", "-c", ANNOUNCE, SHELL_NAME].map(String::from);
    let argv = shell.into_iter().chain(job.argv).collect();
    let (announce, mut announced) = watch::channel(None::<u32>);
    let exec = container.exec(Job { argv, ..job }, |chunk| {
        if !chunk.is_stderr && announce.borrow().is_none() {
            let text = String::from_utf8_lossy(&chunk.bytes);
            announce.send_replace(text.lines().next().and_then(|pid| pid.parse().ok()));
        }
        output.push(chunk);
    });
    let mut exec = std::pin::pin!(exec);
    let time_is_up = async {
        let pid = announced.wait_for(Option::is_some).await.ok().and_then(|pid| *pid);
        let Some(pid) = pid else { return pending().await };
        sleep(limit).await;
        pid
    };
    let pid = tokio::select! {
        end = &mut exec => return Ok(end?.code),
        pid = time_is_up => pid,
    };
    let kill = format!("kill -s KILL -- -{pid} || kill -9 -{pid}");
    let (end, _) = tokio::try_join!(exec, container.run_script(&kill, None))?;
    Ok(end.code)
}

fn cannot_end() -> Failure {
    let message = "a probe ran past its `timeout`, and nothing can end it: the image has no shell, \
                   and our agent cannot run in it. Raise `timeout`, or name a static agent with --agent";
    Failure::new(FailureKind::Setup, message)
}
