//! Sees whether a NetworkPolicy is enforced, by trying to reach the API server, whose address every
//! pod is given.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Question;

/// A connection gets this long, which lets a lost first packet be sent again.
const TIME_TO_CONNECT: Duration = Duration::from_millis(1500);
/// A network plugin may take this long to apply a policy to a new pod.
const TIME_TO_TAKE_HOLD: Duration = Duration::from_secs(15);

/// Asks whether the API server's service is out of the pod's reach, or soon becomes so.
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
