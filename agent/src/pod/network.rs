//! Sees whether a NetworkPolicy is enforced, by the one address that every pod is told of.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

/// Long enough for a lost first packet to be sent again.
const TIME_TO_CONNECT: Duration = Duration::from_millis(1500);
/// A network plugin may take a moment to learn of a new pod.
const TIME_TO_TAKE_HOLD: Duration = Duration::from_secs(15);

/// Whether the API server's service is out of reach, or soon becomes so.
pub fn is_cut_off() -> io::Result<bool> {
    let setting = |name| std::env::var(format!("KUBERNETES_SERVICE_{name}")).ok();
    let address = setting("HOST").zip(setting("PORT"));
    let address = address
        .and_then(|(host, port)| Some(SocketAddr::new(host.parse().ok()?, port.parse().ok()?)));
    let address =
        address.ok_or(io::Error::other("the pod was not told the API server's address"))?;
    let started = Instant::now();
    while TcpStream::connect_timeout(&address, TIME_TO_CONNECT).is_ok() {
        if started.elapsed() > TIME_TO_TAKE_HOLD {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(true)
}
