//! The lab cluster, with kubectl as the witness.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{env, fs, io, thread};

use serde_json::Value;

use crate::support::{Ran, Running, Sandbox, succeed};

pub const IMAGE: &str = "layersize-test:conformance";
/// It runs as user 1000, has a `VOLUME` at /tmp, and has nothing on its `PATH`.
pub const ODD_IMAGE: &str = "layersize-test:odd";
pub const NAP: &str = "steps = [{ name = 'nap', run = 'sleep 600' }]";
pub const TRIVIAL: &str = "steps = [{ name = 'a', run = 'true' }]";

pub fn kubeconfig() -> String {
    let lab = env::var("LAB_CLUSTER").expect("these tests run under `lab/cluster DIR run`");
    fs::read_to_string(format!("{lab}/kubeconfig")).unwrap()
}

/// As the administrator.
#[track_caller]
pub fn kubectl(arguments: &str) -> String {
    succeed(Command::new("kubectl").args(shlex::split(arguments).unwrap()))
}

/// With `w.toml`, for a user who has only the documented Role.
pub fn with_services(services: &str) -> Sandbox {
    with_services_on(IMAGE, services)
}

pub fn with_services_on(image: &str, services: &str) -> Sandbox {
    let sandbox = Sandbox::with_services_on(image, services);
    sandbox.write(
        "kubeconfig",
        kubeconfig().replace("current-context: lab", "current-context: guest"),
    );
    sandbox.env("KUBECONFIG", "kubeconfig")
}

pub fn with_service(keys: &str) -> Sandbox {
    with_services(&format!("[services.s]\n{keys}"))
}

/// Every pod, Secret and NetworkPolicy that the process `pid` made.
pub fn made_by(pid: u32) -> Vec<Value> {
    let all: Value =
        serde_json::from_str(&kubectl("get pods,secrets,networkpolicies -A -o json")).unwrap();
    let is_its = |object: &&Value| {
        object["metadata"]["annotations"]["layersize.pid"] == pid.to_string().as_str()
    };
    all["items"].as_array().unwrap().iter().filter(is_its).cloned().collect()
}

pub fn pod_of(running: &Running) -> Value {
    made_by(running.pid()).into_iter().find(|object| object["kind"] == "Pod").unwrap()
}

pub fn spawn(sandbox: &Sandbox, flags: &str) -> Running {
    sandbox.spawn(&format!("measure w.toml --on kubernetes --format json {flags}"))
}

/// Nothing may stay behind.
#[track_caller]
pub fn finish(running: Running, code: i32) -> Ran {
    let ran = running.finish().exits(code);
    assert_eq!(made_by(ran.pid), Vec::<Value>::new());
    ran
}

/// Gives the run and its first service.
#[track_caller]
pub fn measure(sandbox: &Sandbox, flags: &str, code: i32) -> (Ran, Value) {
    let ran = finish(spawn(sandbox, flags), code);
    let service = ran.json()["services"][0].clone();
    assert_eq!(service.get("request_bytes").is_some(), code == 0);
    (ran, service)
}

/// Stands between layersize and the API server.
pub struct Wire(Arc<Mutex<Vec<TcpStream>>>);

impl Wire {
    pub fn lay(sandbox: &Sandbox) -> Self {
        let (listener, wire) = (TcpListener::bind("127.0.0.1:0").unwrap(), Self(Arc::default()));
        let address = listener.local_addr().unwrap().to_string();
        sandbox.write("kubeconfig", sandbox.read("kubeconfig").replace("127.0.0.1:443", &address));
        let open = wire.0.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect("127.0.0.1:443").unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    thread::spawn(move || {
                        (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both))
                    });
                }
                open.lock().unwrap().push(client);
            }
        });
        wire
    }

    /// Every connection that is open now.
    pub fn cut(&self) {
        self.0.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}
