//! Chooses how to read the on-disk figure: directly, by our executable in a helper, or by `du`.

mod du;
mod locate;
mod readers;

use super::Subject;
use super::feed::{Event, Inbox};
use super::helper::{HelperError, Launch, MOUNTS, Program};
use crate::engine::{Container, Mounted, State};
use crate::layer::{Message, Overlay, Plan, Root};
use crate::record::ProbeKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeChoice {
    /// The first that works, and SizeRw if none does.
    Auto,
    Only(ProbeKind),
    SizeRwOnly,
}

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("the layer is not on this host, or we are not root")]
    NotLocal,
    #[error("the container's root is not an overlay that can be found")]
    NoOverlay,
    #[error("the container ended before its layer could be found")]
    Ended,
    #[error(transparent)]
    Helper(#[from] HelperError),
    #[error("{0}")]
    Unreadable(String),
}

pub struct Target<'a> {
    pub subject: Subject<'a>,
    pub container: &'a Container,
    pub state: &'a State,
}

impl Target<'_> {
    /// An inbox whose reader has been seen to work, or why each way failed.
    pub async fn open(&self) -> Result<(ProbeKind, Inbox), String> {
        let kinds = match self.subject.run.options.probe {
            ProbeChoice::Auto => vec![ProbeKind::Direct, ProbeKind::Helper, ProbeKind::Du],
            ProbeChoice::Only(kind) => vec![kind],
            ProbeChoice::SizeRwOnly => return Err("--probe size-rw was given".to_owned()),
        };
        let mut reasons = Vec::new();
        for kind in kinds {
            match self.try_kind(kind).await {
                Ok(inbox) => return Ok((kind, inbox)),
                Err(error) => reasons.push(format!("{}: {error}", kind.name())),
            }
        }
        Err(reasons.join("; "))
    }

    async fn try_kind(&self, kind: ProbeKind) -> Result<Inbox, ProbeError> {
        let Overlay { upper, lower } = self.locate(kind).await?;
        let mut inbox = Inbox::new();
        if kind == ProbeKind::Direct {
            let image = lower.into_iter().map(Into::into).collect();
            let plan = Plan { image, ..self.plan(&upper, |source| source.to_owned()) };
            inbox.add_reader(|feed| readers::direct(plan, feed));
        } else {
            let mut mounts = Vec::new();
            let plan = self.plan(&upper, |source| {
                let path = format!("{MOUNTS}/{}", mounts.len());
                mounts.push(Mounted { source: source.to_owned(), path: path.clone() });
                path
            });
            if kind == ProbeKind::Helper {
                let plan = serde_json::to_string(&Plan { image: vec!["/".into()], ..plan });
                let program =
                    Program::Own(vec!["watch".into(), plan.expect("its paths are UTF-8")]);
                let helper = self.launch(program, &mounts).start(self.subject.run).await?;
                inbox.add_reader(|feed| readers::keep_alive(helper, feed, readers::Streamed));
            } else {
                let du = du::Du::new(plan, self.subject.run.helper_image.is_none());
                let helper = self.launch(du.program(), &mounts).start(self.subject.run).await?;
                inbox.add_reader(|feed| readers::keep_alive(helper, feed, du));
            }
        }
        match tokio::time::timeout(self.subject.run.engine.patience, inbox.next()).await {
            Ok((
                _,
                Event::OnDisk(Message { outcome: Err(cause), .. }) | Event::ProbeGone(cause),
            )) => Err(ProbeError::Unreadable(cause)),
            Ok((at, first)) => {
                inbox.put_back(at, first);
                Ok(inbox)
            }
            Err(_) => Err(HelperError::Silent.into()),
        }
    }

    /// `reach` gives the reader's path for a directory of the engine's host.
    fn plan(&self, upper: &str, mut reach: impl FnMut(&str) -> String) -> Plan {
        let mut plan = Plan { layer: reach(upper).into(), ..Plan::default() };
        for Mounted { source, path } in &self.state.volumes {
            let is_declared = self.subject.service.has_empty_dir(path);
            let roots = if is_declared { &mut plan.empty_dirs } else { &mut plan.volumes };
            roots.push(Root { source: reach(source).into(), path: path.clone() });
        }
        plan
    }

    fn launch<'a>(&'a self, program: Program, read_only: &'a [Mounted]) -> Launch<'a> {
        let for_shell = self
            .subject
            .run
            .helper_image
            .as_ref()
            .filter(|_| matches!(program, Program::Shell(..)));
        let image = for_shell.unwrap_or(self.subject.image);
        Launch { service: &self.subject.service.name, image, program, read_only, pids_of: None }
    }
}
