//! Stands between layersize and the real engine, and spoils the requests that a test picks.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answers with this status and body, and never asks the engine.
    Answer(u16, &'static str),
    Stall,
    Cut,
    /// The engine does the work, and its reply is lost.
    LoseReply,
    /// Passes the request on only after this long, even if the client has gone.
    Delay(Duration),
    CutAfter(Duration),
    /// Swaps one text in the reply for another of the same length.
    Rewrite(&'static str, &'static str),
    /// The same, in the request's body.
    RewriteRequest(&'static str, &'static str),
}

pub const ERROR_500: Fault = Fault::Answer(500, r#"{"message": "injected fault"}"#);

pub struct Proxy {
    directory: TempDir,
    spoiled: Arc<AtomicUsize>,
    requests: Arc<Mutex<Vec<String>>>,
    open_requests: Arc<AtomicUsize>,
}

impl Proxy {
    /// Spoils the requests whose first line holds `needle`, if `when` takes their number, from 0.
    pub fn new(needle: &'static str, fault: Fault, when: fn(usize) -> bool) -> Self {
        Self::to(super::docker::socket(), needle, fault, when)
    }

    /// Passes every request on, for a test that only wants to see them.
    pub fn without_faults() -> Self {
        Self::new("", Fault::Cut, |_| false)
    }

    /// Puts another proxy in front of this one, for a second kind of fault.
    pub fn and(&self, needle: &'static str, fault: Fault, when: fn(usize) -> bool) -> Self {
        Self::to(self.socket(), needle, fault, when)
    }

    fn to(engine: String, needle: &'static str, fault: Fault, when: fn(usize) -> bool) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let proxy = Self {
            directory,
            spoiled: Arc::default(),
            requests: Arc::default(),
            open_requests: Arc::default(),
        };
        let listener = UnixListener::bind(proxy.socket()).unwrap();
        let spoiled = proxy.spoiled.clone();
        let requests = proxy.requests.clone();
        let open_requests = proxy.open_requests.clone();
        thread::spawn(move || {
            let mut matched = 0..;
            for mut client in listener.incoming().flatten() {
                // layersize opens a connection for each request.
                let Ok(head) = read_head(&mut client) else { continue };
                let line = head.lines().next().unwrap();
                requests.lock().unwrap().push(line.to_owned());
                let is_picked = line.contains(needle) && when(matched.next().unwrap());
                spoiled.fetch_add(is_picked.into(), Ordering::SeqCst);
                let engine = engine.clone();
                let open_requests = open_requests.clone();
                open_requests.fetch_add(1, Ordering::SeqCst);
                thread::spawn(move || {
                    // An error means that one side has hung up, which the tests bring about.
                    let _ = serve(client, &head, &engine, is_picked.then_some(fault));
                    open_requests.fetch_sub(1, Ordering::SeqCst);
                });
            }
        });
        proxy
    }

    fn socket(&self) -> String {
        format!("{}/socket", self.directory.path().display())
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.socket())
    }

    /// Returns the first line of each request, in the order that they came.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// Counts the requests that the engine has not finished with.
    pub fn open_requests(&self) -> usize {
        self.open_requests.load(Ordering::SeqCst)
    }

    pub fn spoiled(&self) -> usize {
        self.spoiled.load(Ordering::SeqCst)
    }
}

fn read_head(stream: &mut UnixStream) -> io::Result<String> {
    let (mut head, mut byte) = (String::new(), [0]);
    while !head.ends_with("\r\n\r\n") {
        stream.read_exact(&mut byte)?;
        head.push(byte[0].into());
    }
    Ok(head)
}

fn serve(mut client: UnixStream, head: &str, engine: &str, fault: Option<Fault>) -> io::Result<()> {
    match fault {
        Some(Fault::Cut) => {
            // Closed with the request's body unread, it would at times be a reset instead.
            client.shutdown(Shutdown::Write)?;
            return io::copy(&mut client, &mut io::sink()).map(drop);
        }
        Some(Fault::Stall) => return io::copy(&mut client, &mut io::sink()).map(drop),
        Some(Fault::Answer(status, body)) => {
            write!(client, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
            return io::copy(&mut client, &mut io::sink()).map(drop);
        }
        Some(Fault::Delay(time)) => thread::sleep(time),
        _ => {}
    }
    let mut engine = UnixStream::connect(engine)?;
    engine.write_all(head.as_bytes())?;
    let (mut from_client, mut to_engine) = (client.try_clone()?, engine.try_clone()?);
    let swap = match fault {
        Some(Fault::RewriteRequest(old, new)) => Some((old, new)),
        _ => None,
    };
    thread::spawn(move || {
        pump(&mut from_client, &mut to_engine, swap).and(to_engine.shutdown(Shutdown::Write))
    });
    match fault {
        Some(Fault::LoseReply) => drop(read_head(&mut engine)?),
        Some(Fault::CutAfter(time)) => {
            let (mut from_engine, mut to_client) = (engine.try_clone()?, client.try_clone()?);
            thread::spawn(move || pump(&mut from_engine, &mut to_client, None));
            thread::sleep(time);
        }
        Some(Fault::Rewrite(old, new)) => pump(&mut engine, &mut client, Some((old, new)))?,
        _ => pump(&mut engine, &mut client, None)?,
    }
    let _ = engine.shutdown(Shutdown::Both);
    client.shutdown(Shutdown::Both)
}

fn pump(from: &mut UnixStream, to: &mut UnixStream, swap: Option<(&str, &str)>) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).unwrap_or(0);
        match swap {
            _ if length == 0 => return Ok(()),
            Some((old, new)) => to.write_all(
                String::from_utf8_lossy(&buffer[..length]).replace(old, new).as_bytes(),
            )?,
            None => to.write_all(&buffer[..length])?,
        }
    }
}
