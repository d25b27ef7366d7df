//! `layersize internal`: what our executable does inside helper and demo containers.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::mpsc;

use anyhow::Context;

use super::Outcome;
use super::demo::Chore;
use super::shared::console;
use crate::layer::{self, Moment, Plan, TreeSize};

#[derive(Debug, clap::Subcommand)]
pub enum Task {
    /// Stream readings as JSON lines until stdin closes; a line on stdin asks for a fresh one
    Watch { plan: String },
    /// Print the mounts of process 1, then an empty line
    Mounts,
    /// Print the size of each tree, then an empty line
    Trees { paths: Vec<PathBuf> },
    /// Print the bytes of one walk, for comparing with du
    Walk { layer: PathBuf },
    #[command(flatten)]
    Demo(Chore),
}

pub fn run(task: Task) -> anyhow::Result<Outcome> {
    match task {
        Task::Watch { plan } => watch(&serde_json::from_str(&plan)?),
        Task::Mounts => {
            console::print(&(String::from_utf8_lossy(&std::fs::read("/proc/1/mountinfo")?) + "\n"))?
        }
        Task::Trees { paths } => {
            for path in paths {
                let size = TreeSize::of(&path).with_context(|| path.display().to_string())?;
                console::print(&(serde_json::to_string(&size)? + "\n"))?;
            }
            console::print("\n")?;
        }
        Task::Walk { layer } => console::print(&format!(
            "{}\n",
            Plan { layer, ..Plan::default() }.read(None, Moment::now())?.bytes.0
        ))?,
        Task::Demo(chore) => chore.perform()?,
    }
    Ok(Outcome::Fine)
}

fn watch(plan: &Plan) {
    let (requests, requested) = mpsc::channel();
    std::thread::spawn(move || {
        let lines = io::stdin().lock().lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str(&line).ok())
            .try_for_each(|request| requests.send(request))
    });
    layer::watch(plan, &requested, |message| {
        serde_json::to_string(&message)
            .is_ok_and(|line| io::stdout().write_all((line + "\n").as_bytes()).is_ok())
    });
}
