//! Sends the agent into a pod.

use agent::{HOME, Version};
use futures_util::future::try_join_all;
use model::record::{Failure, FailureKind};
use units::Platform;

use super::container::PodContainer;
use super::options::KubernetesOptions;
use crate::backend::bundle::{ELF_HEADER_LENGTH, platform_of_executable};
use crate::backend::{AgentLink, Bundle};
use crate::cluster::{ClusterError, ClusterFault, ExecInput};
use crate::payload::Payload;

pub const TOOLS_NEEDED: &str = "the pod's first image must have sh, sleep, head and chmod, or else --helper-image must. If it \
     is built for other nodes, pass --platform";
/// This script writes `$0` bytes of standard input to the program `$1`. It takes a length, since
/// older clusters cannot signal the end of a stream.
const RECEIVE: &str = r#"head -c "$0" >"$1" && chmod 755 "$1""#;
/// This script prints the first `$0` bytes of `head` itself, which tell the node's architecture.
const PRINT_OWN_HEADER: &str = r#"head -c "$0" /proc/self/exe"#;
const PRINT_PRELOAD: &str = r#"printf %s "$LD_PRELOAD"; head /etc/ld.so.preload 2>/dev/null; :"#;

/// Copies the one of `agents` that suits the node into the volume that all the pod's containers
/// mount, and checks that it runs and is of our version.
pub async fn deliver_agent<'a>(
    setup: &PodContainer,
    agents: &'a [Bundle],
) -> Result<&'a Bundle, Failure> {
    let failure = |message| Failure::new(FailureKind::Setup, message);
    let agent = agent_for_the_node(setup, agents).await?;
    let deliveries = agent.files.iter().map(async |(name, file)| {
        let arguments = [file.length.to_string(), format!("{HOME}/{name}")];
        run_script(setup, RECEIVE, &arguments, Some(file)).await
    });
    try_join_all(deliveries).await?;
    let ours = env!("CARGO_PKG_VERSION");
    let message = match setup.ask(Version).await {
        Ok(version) if version == ours => return Ok(agent),
        Ok(version) => {
            return Err(failure(format!("--agent is layersize {version}, and must be {ours}")));
        }
        Err(Failure { message, .. }) => message,
    };
    let preload = run_script(setup, PRINT_PRELOAD, &[], None).await.unwrap_or_default();
    let preload = String::from_utf8_lossy(&preload);
    Err(failure(match preload.trim() {
        "" => format!("{message}: --agent must be a static Linux build of layersize {ours}"),
        libraries => format!("{message}. {}", blame_preload(Some(libraries))),
    }))
}

/// Says that `LD_PRELOAD` broke an agent that is not static, or that it may have, and what helps.
pub fn blame_preload(libraries: Option<&str>) -> String {
    let cause = match libraries {
        Some(libraries) => {
            format!("the container's LD_PRELOAD ({libraries:.200}) is loaded into it")
        }
        None => "an LD_PRELOAD of the image would be loaded into it".to_owned(),
    };
    format!(
        "This build of layersize sends an agent that is not static, so {cause}: use a build from \
         packaging/build, or name a static agent with --agent"
    )
}

async fn agent_for_the_node<'a>(
    setup: &PodContainer,
    agents: &'a [Bundle],
) -> Result<&'a Bundle, Failure> {
    if let [only] = agents {
        return Ok(only);
    }
    let header =
        run_script(setup, PRINT_OWN_HEADER, &[ELF_HEADER_LENGTH.to_string()], None).await?;
    let platform = platform_of_executable(&header);
    agents.iter().find(|agent| Some(&agent.platform) == platform.as_ref()).ok_or_else(|| {
        let message = "the pod's first image is for neither amd64 nor arm64: pass --platform";
        Failure::new(FailureKind::Setup, message)
    })
}

/// Runs a script in the image's own shell, and returns what it prints.
async fn run_script(
    setup: &PodContainer,
    script: &str,
    arguments: &[String],
    file: Option<&Payload>,
) -> Result<Vec<u8>, Failure> {
    let argv = [&["sh", "-c", script].map(String::from), arguments].concat();
    let input = ExecInput { file, ..ExecInput::default() };
    let printed =
        setup.output_of("copy layersize into the pod", &argv, input, setup.timeout()).await;
    printed.map_err(|error| match error {
        ClusterError::Call { fault: ClusterFault::Exit { .. }, .. } => {
            Failure::new(FailureKind::Setup, format!("{error}: {TOOLS_NEEDED}"))
        }
        _ => error.into(),
    })
}

/// Returns an agent for each architecture of node that a pod may be scheduled on.
pub fn choose_agents(options: &KubernetesOptions) -> Result<Vec<Bundle>, String> {
    let given = options.agent.as_deref();
    if let Some(platform) = &options.platform {
        return Ok(vec![Bundle::of_agent(platform, given)?]);
    }
    if let Some(path) = given {
        return Ok(vec![Bundle::of_file(path)?]);
    }
    let embedded = Bundle::embedded()?;
    if !embedded.is_empty() {
        return Ok(embedded);
    }
    Ok(vec![Bundle::of_agent(&Platform::new("linux", std::env::consts::ARCH), None)?])
}
