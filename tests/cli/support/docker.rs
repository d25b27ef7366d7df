//! The Docker CLI, as a witness that is independent of the code under test.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::{Sandbox, source, succeed};

/// `arguments` is split as a shell would.
#[track_caller]
pub fn docker(arguments: &str) -> String {
    succeed(Command::new("docker").args(shlex::split(arguments).unwrap()))
}

/// See lab/test-image for what it holds.
pub fn test_image() -> &'static str {
    static IMAGE: LazyLock<String> = LazyLock::new(|| image_with(&[]));
    &IMAGE
}

/// Made once, and left on the engine for the next run of the tests.
pub fn image_with(import_options: &[&str]) -> String {
    let (script, mut hasher) = (source("lab/test-image"), DefaultHasher::new());
    (fs::read(&script).unwrap(), import_options).hash(&mut hasher);
    let tag = format!("layersize-test:{:x}", hasher.finish());
    let lock = File::open(&script).unwrap();
    lock.lock().unwrap();
    if docker(&format!("images -q {tag}")).is_empty() {
        succeed(Command::new(&script).arg(&tag).args(import_options));
    }
    tag
}

/// The test image, with a `du` that first runs `prelude`. There, `$1` is its flags and `$2` the layer.
pub fn image_with_slow_du(prelude: &str) -> (String, Undo) {
    let sandbox = Sandbox::new();
    sandbox.write_script("du", &format!("{prelude}\nexec /bin/du \"$@\""));
    let container = docker(&format!("create {} true", test_image()));
    let _container = Undo(format!("rm {container}"));
    docker(&format!("cp {} {container}:/opt/empty/du", sandbox.path("du").display()));
    let tag = format!("layersize-test:du-{container:.12}");
    docker(&format!("commit -c 'ENV PATH=/opt/empty:/bin' {container} {tag}"));
    (tag.clone(), Undo(format!("rmi {tag}")))
}

/// Builds the Dockerfile in `directory`, and gives the image's tag.
pub fn build(directory: &Path) -> (String, Undo) {
    let tag = format!("layersize-test:built-{:08x}", fastrand::u32(..));
    let arguments = ["build", "--quiet", "--network", "none", "--tag", &tag];
    succeed(Command::new("docker").env("DOCKER_BUILDKIT", "0").args(arguments).arg(directory));
    let removal = Undo(format!("rmi {tag}"));
    (tag, removal)
}

pub fn is_podman() -> bool {
    docker("version --format '{{.Server.Components}}'").contains("Podman")
}

pub fn is_containerd_store() -> bool {
    docker("info --format '{{.DriverStatus}}'").contains("io.containerd.snapshotter")
}

/// The ids of the containers that the process `pid` made, helpers or not.
pub fn containers_of(pid: u32, helpers: bool) -> Vec<String> {
    let listed = docker(&format!(
        "ps -a --filter label=layersize.pid={pid} --format '{{{{.ID}}}} {{{{.Names}}}}'"
    ));
    let wanted = listed.lines().filter(|line| line.contains("-helper-") == helpers);
    wanted.map(|line| line.split(' ').next().unwrap().to_owned()).collect()
}

/// Every container, volume, network and image that the process `pid` made.
pub fn made_by(pid: u32) -> Vec<String> {
    let label = format!("--filter label=layersize.pid={pid}");
    // If a removal races with a start, Docker 20.10 may go on listing a container that is gone. Such
    // an entry has no name, and no call can reach it.
    let containers = docker(&format!("ps -a {label} --format '{{{{.Names}}}}'"));
    let others =
        ["volume ls", "network ls", "images"].map(|kind| docker(&format!("{kind} -q {label}")));
    let names = others.iter().chain([&containers]).flat_map(|listed| listed.split_whitespace());
    names.map(String::from).collect()
}

pub fn socket() -> String {
    let host = docker("context inspect --format '{{.Endpoints.docker.Host}}'");
    host.strip_prefix("unix://")
        .expect("the fault tests need an engine on a unix socket")
        .to_owned()
}

/// Runs `docker` with these arguments when dropped.
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(self.0.split_whitespace()).output();
    }
}

pub fn tag(image: &str, name: &str) -> Undo {
    docker(&format!("tag {image} {name}"));
    Undo(format!("rmi {name}"))
}

/// Removes the containers and volumes that `--keep` left, when dropped.
pub fn kept_by(pid: u32) -> (Vec<String>, [Undo; 2]) {
    let containers = containers_of(pid, false);
    let volumes = docker(&format!("volume ls -q --filter label=layersize.pid={pid}"));
    let undo = [format!("rm -fv {}", containers.join(" ")), format!("volume rm {volumes}")];
    (containers, undo.map(Undo))
}
