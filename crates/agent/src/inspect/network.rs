//! The questions about a container's network, which are answered from its own namespace.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Question;

const TIME_FOR_ONE_TRY: Duration = Duration::from_secs(2);
const TIME_BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// A connection gets this long, which lets a lost first packet be sent again.
const TIME_TO_CONNECT: Duration = Duration::from_millis(1500);
/// A network plugin may take this long to apply a policy to a new pod.
const TIME_TO_TAKE_HOLD: Duration = Duration::from_secs(15);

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

/// Asks whether the API server's service is out of the pod's reach, or soon becomes so. Every pod
/// is given that address, so this shows whether a NetworkPolicy is enforced.
#[derive(Serialize, Deserialize)]
pub struct IsCutOff;

impl Question for IsCutOff {
    type Answer = bool;
    const PURPOSE: &str = "see that the pod has no network";

    fn answer(self) -> io::Result<bool> {
        let address = api_server_address()
            .ok_or(io::Error::other("the pod was not told the API server's address"))?;
        let started = Instant::now();
        while TcpStream::connect_timeout(&address, TIME_TO_CONNECT).is_ok() {
            if started.elapsed() > TIME_TO_TAKE_HOLD {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(true)
    }
}

fn api_server_address() -> Option<SocketAddr> {
    let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let port = std::env::var("KUBERNETES_SERVICE_PORT").ok()?;
    Some(SocketAddr::new(host.parse().ok()?, port.parse().ok()?))
}
