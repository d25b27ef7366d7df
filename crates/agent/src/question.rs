//! The questions that layersize puts to the agent, each of which has one answer.
//!
//! A question travels as one line of JSON on standard input, because it may hold secrets and a
//! command line is logged. Its answer is one line of JSON on standard output, so an answer that was
//! cut short can be told from a whole one.

use std::io::{self, BufRead, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::inspect::*;
use crate::layer::{LayerSize, SizeLayers};
use crate::node::*;
use crate::pod::*;
use crate::signal_files::*;

pub trait Question: Into<AnyQuestion> {
    type Answer: Serialize + DeserializeOwned;

    /// Completes "cannot ..." in the message about a question that got no answer.
    const PURPOSE: &str;

    /// This runs in the agent's process.
    fn answer(self) -> io::Result<Self::Answer>;
}

/// Defines [`AnyQuestion`], with one variant for each of the named types.
macro_rules! questions {
    ($($name:ident),* $(,)?) => {
        /// Any one question, in the form in which it is sent to the agent as JSON.
        #[derive(Serialize, Deserialize)]
        pub enum AnyQuestion {
            $($name($name)),*
        }

        $(impl From<$name> for AnyQuestion {
            fn from(question: $name) -> Self {
                Self::$name(question)
            }
        })*

        impl AnyQuestion {
            pub(crate) fn print_answer(self) -> io::Result<()> {
                match self {
                    $(Self::$name(question) => print_json(&question.answer()?)),*
                }
            }
        }
    };
}

questions![
    AwaitPort,
    ContainerAge,
    Crash,
    DescribeContainer,
    DescribeNode,
    FindProgram,
    IsCutOff,
    LaunchMainProcess,
    LeftRunning,
    ListMounts,
    Proceed,
    ReadAccounts,
    ReadLayer,
    RemovedButOpen,
    SizeAreas,
    SizeLayers,
    SizeTrees,
    StopAll,
    Unpack,
    Version,
    WereAnyOomKilled,
];

impl Question for SizeLayers {
    type Answer = Vec<LayerSize>;
    const PURPOSE: &str = "size the image's layers";

    fn answer(self) -> io::Result<Self::Answer> {
        self.sizes()
    }
}

/// Asks for the agent's version, which must be that of the layersize that talks to it.
#[derive(Serialize, Deserialize)]
pub struct Version;

impl Question for Version {
    type Answer = String;
    const PURPOSE: &str = "run layersize in the pod";

    fn answer(self) -> io::Result<String> {
        Ok(env!("CARGO_PKG_VERSION").to_owned())
    }
}

/// Encodes a message of the protocol, with its line break.
pub fn json_line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message holds only text and numbers") + "\n"
}

pub(crate) fn print_json(message: &impl Serialize) -> io::Result<()> {
    io::stdout().write_all(json_line(message).as_bytes())
}

/// Reads one line and not the whole stream, because older clusters cannot signal a stream's end.
pub(crate) fn read_json<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
