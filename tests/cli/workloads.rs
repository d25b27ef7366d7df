//! Mistakes in a workload file, which `validate` finds with no engine.

use crate::on_docker::pods::POD;
use crate::support::{Ran, Sandbox};

const HEAD: &str = "format = 1\nname = 'w'\n[services.s]\nimage = 'x'\n";
const STEP: &str = "steps = [{ name = 'a', run = 'true' }]";

fn validate(text: impl AsRef<[u8]>) -> Ran {
    let sandbox = Sandbox::new().env("DOCKER_HOST", "unix:///no/engine");
    sandbox.write("w.toml", text);
    sandbox.run("validate w.toml")
}

#[test]
fn a_mistake_shows_its_file_line_and_likely_fix() {
    insta::assert_snapshot!(validate(format!("{HEAD}memroy = '1Gi'")).exits(2).stderr);
    for (line, cause) in [
        ("memory = '400m'", "did you mean 400Mi or 400MB?"),
        ("minimum = '1,5G'", "did you mean 1.5G?"),
        ("minimum = 8", "did you mean 8Gi"),
        ("workdir = 'src'", "must be an absolute path"),
        ("action = '{{pni}}'", "`pni` is not in [vars]"),
        ("action = '{{n : Nat}}'", "write `{{{{`"),
        ("constant_unit = 'gigs'", "not a unit"),
        ("args = ['x']", "needs `entrypoint = true`"),
        ("tails = [{ name = 't', allow = '1Gi' }]", "needs a `reason`"),
        ("tails = [{ name = 't', copy_up = '/a', allow = '1Gi' }]", "takes one of"),
        ("tails = [{ name = 't', copyup = '/a' }]", "did you mean `copy_up`?"),
        ("tails = [{ name = 't', steps = [{ name = 'a', run = [] }] }]", "the command is empty"),
        (
            "tails = [{ name = 't', steps = [{ name = 'a', run = 'x', timeout = '10' }] }]",
            "write it as 90s",
        ),
        ("tails = [{ name = 't', copy_up = '/a' }, { name = 't', copy_up = '/b' }]", "used twice"),
    ] {
        validate(format!("{HEAD}{STEP}\n{line}")).exits(2).says("w.toml:6:").says(cause);
    }
    for (table, cause) in [
        ("[policy]\nmargin = 0.5", "not a margin"),
        ("[policy]\nround_to = 0", "more than 0"),
        ("[vars]\nv = { defualt = 'x' }", "did you mean `default`?"),
        ("[vars]\nv = { wildcard = '(' }", "not a regular expression"),
    ] {
        validate(format!("{HEAD}{STEP}\n{table}")).exits(2).says("w.toml:7:").says(cause);
    }
    validate(format!("{HEAD}{STEP}\naction = '{{{{k}}}}'\n[vars]\nk = {{ secret = true }}"))
        .exits(2)
        .says("cannot use a secret");
    validate(format!("{HEAD}tails = [{{ name = 't', allow = '9Ei', reason = 'r' }}]"))
        .exits(2)
        .says("overflows");
    validate(b"format = 1\nname = 'caf\xe9'").exits(2).says("(line 2): save it as UTF-8");
    let leaky = "steps = [{ name = 'a', env = { TOKEN = 'hünter2' }, rnu = 'x' }]";
    validate(format!("{HEAD}{leaky}")).exits(2).says("did you mean `run`?").never_shows("nter2");
    validate(format!("{HEAD}{STEP}\nempty_dirs = ['/a/../b']")).exits(2).says("with no `..`");
    validate("").exits(2).says("missing key `format`");
    let stray_step = "format = 1\nname = 'w'\n[[services.other.steps]]\nname = 'a'\nrun = 'b'";
    validate(stray_step).exits(2).says("if this belongs to another service, mend the name");
}

#[test]
fn past_a_limit_a_workload_is_refused_at_once() {
    let many = |count, item: fn(usize) -> String| (0..count).map(item).collect::<String>();
    let services = many(64, |n| format!("[services.s{n}]\nimage = 'x'\n{STEP}\n"));
    validate(format!("{HEAD}{STEP}\n{services}")).exits(2).says("from 1 to 64 services");
    let steps = many(257, |n| format!("[[services.s.steps]]\nname = '{n}'\nrun = 'true'\n"));
    validate(format!("{HEAD}{steps}")).exits(2).says("at most 256 steps");
    validate(format!("{HEAD}idle = {}", "[".repeat(100_000))).exits(2).says("recurs");
    validate("#".repeat(2 << 20)).exits(2).says("larger than 1Mi");
}

#[test]
fn a_pod_that_contradicts_itself_is_refused_before_anything_runs() {
    for (old, new, cause) in [
        ("memory_dirs = [{ name = 'run'", "volumes = [{ name = 'run'", "two kinds of directory"),
        ("init = true", "init = true\nready = ['x']", "takes no steps, no hook"),
        ("init = true", "init = 'first'", "expected true, false or \"sidecar\""),
        ("pod = 'p'", "pod = 'q'", "needs a main one"),
        ("path = '/cache'", "path = '/run'", "something else is mounted at /run"),
        ("path = '/cache'", "pth = '/cache'", "did you mean `path`"),
    ] {
        Sandbox::with_services_on("i", &POD.replacen(old, new, 1))
            .run("validate w.toml")
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_mistake_about_a_pods_life_names_its_cause() {
    let tail = |keys| format!("command = ['x']\ntails = [{{ name = 't', {keys} }}]");
    for (keys, cause) in [
        ("hostnames = ['db']".to_owned(), "set `together = true`"),
        ("host_aliases = { db = 'near' }".into(), "`near` is not an IP address"),
        ("host_aliases = { \"a b\" = '::1' }".into(), "not a host name"),
        ("startup_timeout = '5m'".into(), "this is for `startup`"),
        ("probes = [{ run = 'x', every = '10ms' }]".into(), "at most every 1 s"),
        ("steps = [{ name = 'a', wait = 'calm' }]".into(), "or write \"end\" or \"quiet\""),
        (
            "steps = [{ name = 'a', wait = 'quiet', loads = ['s'] }]".into(),
            "only a step with `run`",
        ),
        ("steps = [{ name = 'a', run = 'x', loads = ['z'] }]".into(), "which is no service"),
        (
            format!(
                "steps = [{{ name = 'a', run = 'x', loads = ['t'] }}]\n[services.t]\nimage = 'x'\n{STEP}"
            ),
            "which it cannot reach",
        ),
        ("tails = [{ name = 't', restarts = 2 }]".into(), "needs a process to start"),
        (tail("restarts = 11"), "from 1 to 10"),
        (tail("allow = '1Gi', in = '/dumps', reason = 'x'"), "in none of the `empty_dirs`"),
        (tail("restarts = 1, in = '/dumps'"), "`in` is for a tail with `allow`"),
        (format!("{STEP}\n[logs]\nmax_files = 1"), "from 2 to 1000"),
    ] {
        validate(format!("{HEAD}{keys}")).exits(2).says(cause);
    }
    validate(format!("together = true\n{HEAD}network = true\n{STEP}")).exits(2).says("no way out");
}
