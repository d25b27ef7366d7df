//! Finding the engine, reaching it by TLS and ssh, pulling, and platforms.
//!
//! The ignored tests need root and more programs. `lab/engine DIR run` gives them their engine.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Child, Command, Stdio};

use crate::support::docker::{self, docker, test_image};
use crate::support::proxy::{Fault, Proxy};
use crate::support::{BINARY, MIB, Sandbox, assert_about, succeed, wait_until, with_path_first};

const WRITE: &str = "steps = [{ name = 'write', run = 'mkdir /tmp/d; head -c 8M /dev/zero >/tmp/d/f; chmod 0 /tmp/d' }]";

/// Ends its process when dropped.
struct Server(Child);

impl Server {
    fn listening(port: u16, command: &mut Command) -> Self {
        let server = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// With an empty Docker configuration of its own, and no engine chosen.
fn unconfigured() -> Sandbox {
    let sandbox = Sandbox::with_service(WRITE);
    let config = sandbox.path("config").display().to_string();
    sandbox.env("DOCKER_CONFIG", config).env("DOCKER_HOST", "").env("DOCKER_CONTEXT", "")
}

fn add_context(sandbox: &Sandbox, name: &str, endpoint: &str) {
    docker(&format!(
        "--config {} context create {name} --docker {endpoint}",
        sandbox.path("config").display()
    ));
}

#[test]
fn the_engine_is_found_in_the_docker_clis_order_with_no_fallback() {
    let sandbox = unconfigured();
    add_context(&sandbox, "real", &format!("host=unix://{}", docker::socket()));
    add_context(&sandbox, "dead", &format!("host=unix://{}", sandbox.path("dead.sock").display()));
    sandbox.write("config/config.json", r#"{"currentContext": "dead"}"#);
    let probe = "clean --dry-run";
    sandbox.run(probe).exits(2).says("dead.sock (the context dead)").says("Start Docker");
    let sandbox = sandbox.env("DOCKER_CONTEXT", "typo");
    sandbox.run(probe).exits(2).says("no Docker context `typo`");
    let sandbox = sandbox.env("DOCKER_CONTEXT", "real");
    sandbox.run(probe).exits(0);
    let sandbox = sandbox.env("DOCKER_HOST", "npipe://x");
    sandbox.run(probe).exits(2).says("DOCKER_HOST is `npipe://x`");
    let sandbox = sandbox.env("DOCKER_HOST", format!("tcp://127.0.0.1:{}", free_port()));
    sandbox.run(probe).exits(2).says("no Docker engine answers at tcp://127.0.0.1");
    sandbox.env("DOCKER_TLS_VERIFY", "1").run(probe).exits(2).says("TLS is asked for");
}

#[test]
fn an_image_of_another_platform_needs_the_flag() {
    let (ours, other) = match std::env::consts::ARCH {
        "x86_64" if docker::is_podman() => {
            ("linux/amd64", Fault::Rewrite(r#":"amd64""#, r#":"s390x""#))
        }
        "x86_64" => ("linux/amd64", Fault::Rewrite(r#":"x86_64""#, r#": "s390x""#)),
        _ => ("linux/arm64", Fault::Rewrite(r#":"aarch64""#, r#":  "s390x""#)),
    };
    let sandbox = Sandbox::with_service(&format!(
        "{WRITE}\ntails = [{{ name = 't', copy_up = '/opt/link' }}]"
    ));
    sandbox
        .run("measure w.toml --platform linux/s390x")
        .exits(2)
        .says("docker pull --platform linux/s390x");

    // An engine that says it is of another architecture, as a laptop's VM would.
    let proxy = Proxy::new("/info", other, |_| true);
    let sandbox = sandbox.env("DOCKER_HOST", proxy.address());
    sandbox.run("measure w.toml").exits(2).says(&format!("pass --platform {ours}"));
    let (ran, service) = sandbox.measure(&format!("--platform {ours}"), 0);
    ran.says("reading /opt/library through the engine");
    assert_about(&service["tail_bytes"], 40 * MIB);
}

#[test]
fn an_image_whose_host_variant_was_never_pulled_is_asked_for_by_platform() {
    // From Engine 28, the containerd store leaves its fields empty, unless it is given a platform.
    let proxy = Proxy::new(
        "/images/layersize-test",
        Fault::Rewrite(r#""Os":"linux""#, r#""Os":     """#),
        |n| n == 0,
    );
    let platform = if cfg!(target_arch = "x86_64") { "linux/amd64" } else { "linux/arm64" };
    let sandbox = Sandbox::with_service(WRITE).env("DOCKER_HOST", proxy.address());
    let ran = sandbox.run(&format!("measure w.toml --platform {platform}"));
    if docker::is_containerd_store() {
        ran.exits(0).never_shows("pulling");
    } else {
        ran.exits(2).says("docker pull --platform");
    }
}

#[test]
fn an_error_inside_the_pull_stream_is_shown() {
    let stream =
        "{\"status\": \"Pulling\"}\n{\"errorDetail\": {\"message\": \"layer is corrupt\"}}\n";
    let proxy = Proxy::new("/images/create", Fault::Answer(200, stream), |_| true);
    let sandbox = Sandbox::new().env("DOCKER_HOST", proxy.address());
    sandbox
        .run("run --image 127.0.0.1:1/none -- true")
        .exits(2)
        .says("cannot be pulled: layer is corrupt");
}

#[test]
#[ignore = "needs root, to become another user"]
fn a_member_of_the_sockets_group_gets_the_same_figure_and_others_get_the_fix() {
    let mut sandbox = unconfigured().env("DOCKER_HOST", format!("unix://{}", docker::socket()));
    fs::set_permissions(sandbox.path(""), Permissions::from_mode(0o777)).unwrap();
    succeed(Command::new("cp").arg(BINARY).arg(sandbox.path("layersize")));
    let as_nobody = |groups: &str| {
        ["setpriv", "--reuid=65534", "--regid=65534", groups, "./layersize"]
            .map(String::from)
            .into()
    };

    sandbox.program = as_nobody("--clear-groups");
    sandbox.run("measure w.toml").exits(2).says("Join the docker group");
    sandbox.program =
        as_nobody(&format!("--groups={}", fs::metadata(docker::socket()).unwrap().gid()));
    let (_, service) = sandbox.measure("", 0);
    assert_eq!(service["probe"], "helper");
    assert_about(&service["on_disk"]["final"], 8 * MIB);
}

#[test]
#[ignore = "needs the TLS port of lab/engine"]
fn tls_with_client_certificates() {
    let certs = std::env::var("LAB_ENGINE_CERTS").expect("run this under `lab/engine DIR run`");
    let address = "tcp://127.0.0.1:2376";
    let by_context = unconfigured().env("DOCKER_CONTEXT", "tls");
    add_context(
        &by_context,
        "tls",
        &format!("host={address},ca={certs}/ca.pem,cert={certs}/cert.pem,key={certs}/key.pem"),
    );
    let by_env = || unconfigured().env("DOCKER_HOST", address).env("DOCKER_TLS_VERIFY", "1");
    for sandbox in [by_context, by_env().env("DOCKER_CERT_PATH", &certs)] {
        assert_about(&sandbox.measure("--probe helper", 0).1["on_disk"]["final"], 8 * MIB);
    }

    let distrustful = by_env();
    for (name, from) in [("ca", "cert"), ("cert", "cert"), ("key", "key")] {
        distrustful
            .write(&format!("config/{name}.pem"), fs::read(format!("{certs}/{from}.pem")).unwrap());
    }
    distrustful.run("measure w.toml").exits(2).says("certificate");
    by_env().env("DOCKER_TLS_VERIFY", "").run("measure w.toml").exits(2).says("DOCKER_TLS_VERIFY");
}

#[test]
#[ignore = "needs root and sshd"]
fn ssh() {
    let (sandbox, port) = (unconfigured(), free_port());
    let at = |name: &str| sandbox.path(name).display().to_string();
    for key in ["host", "user"] {
        succeed(Command::new("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", &at(key)]));
    }
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {}\nAuthorizedKeysFile {}\nStrictModes no\nPidFile none\nUsePAM yes\n",
        at("host"),
        at("user.pub"),
    );
    sandbox.write("sshd_config", settings);
    fs::create_dir_all("/run/sshd").unwrap();
    let _sshd =
        Server::listening(port, Command::new("/usr/sbin/sshd").args(["-Def", &at("sshd_config")]));
    sandbox.write_script(
        "bin/ssh",
        &format!(
            r#"exec /usr/bin/ssh -F none -i {} -oUserKnownHostsFile={} "$@""#,
            at("user"),
            at("known")
        ),
    );
    let path = with_path_first(&sandbox.path("bin"));
    let sandbox = sandbox
        .env("PATH", path)
        .env("DOCKER_HOST", format!("ssh://root@127.0.0.1:{port}{}", docker::socket()));

    sandbox.run("measure w.toml").exits(2).says("Host key verification failed");
    sandbox.write("known", format!("[127.0.0.1]:{port} {}", sandbox.read("host.pub")));
    assert_about(&sandbox.measure("--probe helper", 0).1["on_disk"]["final"], 8 * MIB);
}

#[test]
#[ignore = "needs docker-registry and htpasswd"]
fn a_private_registry_by_password_and_by_helper() {
    // In base64, these have the two characters that its alphabets differ in.
    const PASSWORD: &str = "registry~~~???password";
    let (sandbox, port) =
        (unconfigured().env("DOCKER_HOST", format!("unix://{}", docker::socket())), free_port());
    let (registry, directory) =
        (format!("127.0.0.1:{port}"), sandbox.path("").display().to_string());
    sandbox.write("users", succeed(Command::new("htpasswd").args(["-Bbn", "ci", PASSWORD])));
    let settings = serde_json::json!({
        "version": "0.1",
        "http": {"addr": registry},
        "storage": {"filesystem": {"rootdirectory": format!("{directory}/blobs")}},
        "auth": {"htpasswd": {"realm": "test", "path": format!("{directory}/users")}},
    });
    sandbox.write("registry.yml", settings.to_string());
    let _registry = Server::listening(
        port,
        Command::new("docker-registry").arg("serve").arg(sandbox.path("registry.yml")),
    );
    let image = format!("{registry}/private");
    let auth = succeed(Command::new("sh").args(["-c", "printf ci:%s \"$0\" | base64", PASSWORD]));
    sandbox.write(
        "config/config.json",
        serde_json::json!({"auths": {&registry: {"auth": auth}}}).to_string(),
    );
    for name in ["latest", "other"] {
        let _tag = docker::tag(test_image(), &format!("{image}:{name}"));
        docker(&format!("--config {directory}/config push {image}:{name}"));
    }
    let path = with_path_first(&sandbox.path("bin"));
    let sandbox = sandbox.env("PATH", path);
    let pull = |code| {
        let _undo = docker::Undo(format!("rmi {image}"));
        let ran = sandbox.run(&format!("run --image {image} --format json -- true")).exits(code);
        assert_eq!(docker(&format!("images -q {image}:other")), "", "only one tag is pulled");
        ran.never_shows(PASSWORD).says("pulling")
    };

    pull(0);
    let stored = sandbox.read("config/config.json");
    sandbox.write("config/config.json", format!(r#"{{"credHelpers": {{"{registry}": "test"}}}}"#));
    let answer = format!(r#"echo '{{"Username": "ci", "Secret": "{PASSWORD}"}}'"#);
    sandbox.write_script("bin/docker-credential-test", &format!("cat >/dev/null; {answer}"));
    pull(0);
    sandbox
        .write_script("bin/docker-credential-test", &format!("cat >/dev/null; {answer}; exit 1"));
    pull(2).says("docker-credential-test failed");
    sandbox.write("config/config.json", "{}");
    pull(2).says("docker login");

    let from_gitlab = Sandbox::new().env("DOCKER_AUTH_CONFIG", stored);
    let _undo = docker::Undo(format!("rmi {image}"));
    let run = format!("run --image {image} -- true");
    Sandbox::new().env("DOCKER_AUTH_CONFIG", "{").run(&run).exits(2).says("DOCKER_AUTH_CONFIG");
    from_gitlab.run(&run).exits(0).says("pulling");
}
