//! Waits for a server in our own network namespace, as a kubelet's probe does.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Question;

const TIME_FOR_ONE_TRY: Duration = Duration::from_secs(2);
const TIME_BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// Asks for a port to be tried until it answers, or until `limit` has passed.
#[derive(Clone, Serialize, Deserialize)]
pub struct AwaitPort {
    pub port: u16,
    /// With a path, the server must also answer a GET of it with a status from 200 to 399.
    pub http_path: Option<String>,
    pub limit: Duration,
}

impl Question for AwaitPort {
    /// The error says why the last try failed.
    type Answer = Result<(), String>;
    const PURPOSE: &str = "wait for the port";

    fn answer(self) -> io::Result<Self::Answer> {
        let started = Instant::now();
        loop {
            match try_once(self.port, self.http_path.as_deref()) {
                Err(_) if started.elapsed() < self.limit => std::thread::sleep(TIME_BETWEEN_TRIES),
                outcome => return Ok(outcome.map_err(|error| error.to_string())),
            }
        }
    }
}

fn try_once(port: u16, http_path: Option<&str>) -> io::Result<()> {
    let connect =
        |address: IpAddr| TcpStream::connect_timeout(&(address, port).into(), TIME_FOR_ONE_TRY);
    let mut stream = connect(Ipv4Addr::LOCALHOST.into())
        .or_else(|error| connect(Ipv6Addr::LOCALHOST.into()).map_err(|_| error))?;
    let Some(path) = http_path else { return Ok(()) };
    stream.set_read_timeout(Some(TIME_FOR_ONE_TRY))?;
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;
    let mut line = String::new();
    BufReader::new(stream.take(200)).read_line(&mut line)?;
    match line.split_whitespace().nth(1).and_then(|status| status.parse().ok()) {
        Some(200..400_u16) => Ok(()),
        _ => Err(io::Error::other(format!("it answered `{}`", line.trim()))),
    }
}
