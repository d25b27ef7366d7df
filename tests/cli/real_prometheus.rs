//! `observe --prometheus`, against Debian's Prometheus with 14 days of history. The stage
//! `prometheus` of .ci/run installs it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::ops::Range;
use std::process::{Child, Command};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::running_pods::peaks;
use crate::support::{MIB, Ran, Sandbox, succeed, wait_until};

const MINUTES_A_DAY: u64 = 24 * 60;
const FORTNIGHT: u64 = 14 * MINUTES_A_DAY;
const SCRAPE_MINUTES: usize = 2;
/// The one scrape at which the lasting pod is large, in minutes before now.
const SPIKE: u64 = 9 * MINUTES_A_DAY + 14;
/// The server wants the login `me:hunter2`. These are its Base64, and the password's bcrypt hash.
const LOGIN: &str = "bWU6aHVudGVyMg==";
const PASSWORD_HASH: &str = "$2y$04$qU510c2caKc1bk/9GQTjSeQrbDYoFD0evSl8IIuDAoPupZWlgCoLe";

#[derive(Clone, Copy, PartialEq)]
enum Exporter {
    EphemeralStorage,
    KubeSummary,
    OpenTelemetry,
}

/// The samples of each series, in OpenMetrics text.
struct History {
    now: u64,
    series: BTreeMap<String, String>,
}

impl History {
    /// A Deployment `web` has one lasting pod. A CronJob `backup` had 12 pods, of which the largest
    /// was evicted. Another namespace has a larger pod.
    fn of(exporter: Exporter, has_state_metrics: bool) -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let mut history = Self { now, series: BTreeMap::new() };
        let web = "web-7d4b9c8f6d-x2k9p";
        history.pod(
            exporter,
            "evals",
            web,
            0..FORTNIGHT,
            |ago| if ago == SPIKE { 900 } else { 40 },
        );
        history.pod(exporter, "other", "big-0", 0..60, |_| 5000);
        if has_state_metrics {
            history.state(web, ["ReplicaSet", "web-7d4b9c8f6d", "Deployment", "web"], 0..FORTNIGHT);
        }
        for day in 1..=12 {
            let job = format!("backup-291234{day:02}");
            let pod = format!("{job}-bcdfg");
            let life = day * MINUTES_A_DAY + 60..day * MINUTES_A_DAY + 70;
            history.pod(exporter, "evals", &pod, life.clone(), |_| day * 10);
            if has_state_metrics {
                history.state(&pod, ["Job", &job, "CronJob", "backup"], life.clone());
                let series = format!(
                    r#"kube_pod_status_reason{{namespace="evals",pod="{pod}",reason="Evicted"}}"#
                );
                history.add(series, life, |_| u64::from(day == 12));
            }
        }
        history
    }

    fn add(&mut self, series: String, minutes_ago: Range<u64>, value: impl Fn(u64) -> u64) {
        let mut text = String::new();
        for ago in Vec::from_iter(minutes_ago.step_by(SCRAPE_MINUTES)).into_iter().rev() {
            writeln!(text, "{series} {} {}", value(ago), self.now - ago * 60).unwrap();
        }
        self.series.insert(series, text);
    }

    /// Adds a pod whose container `app` has 1 MiB of logs, and the rest of `mib` in its layer.
    fn pod(
        &mut self,
        exporter: Exporter,
        namespace: &str,
        pod: &str,
        life: Range<u64>,
        mib: impl Fn(u64) -> u64,
    ) {
        let (total, labels, of_container) = match exporter {
            Exporter::EphemeralStorage => (
                "ephemeral_storage_pod_usage",
                format!(
                    r#"pod_namespace="{namespace}",pod_name="{pod}",namespace="evals",pod="exporter",container="metrics""#
                ),
                Some(("ephemeral_storage_container", "exported_container")),
            ),
            Exporter::KubeSummary => (
                "kube_summary_pod_ephemeral_storage_used_bytes",
                format!(r#"namespace="{namespace}",pod="{pod}",uid="{pod}""#),
                Some(("kube_summary_container", "name")),
            ),
            Exporter::OpenTelemetry => (
                "k8s_pod_filesystem_usage_bytes",
                format!(r#"k8s_namespace_name="{namespace}",k8s_pod_name="{pod}""#),
                None,
            ),
        };
        self.add(format!("{total}{{{labels}}}"), life.clone(), |ago| mib(ago) * MIB);
        if let Some((prefix, label)) = of_container {
            let series = |part| format!(r#"{prefix}_{part}_used_bytes{{{labels},{label}="app"}}"#);
            self.add(series("rootfs"), life.clone(), |ago| (mib(ago) - 1) * MIB);
            self.add(series("logs"), life, |_| MIB);
        }
    }

    /// Adds what kube-state-metrics says of a pod, given the kind and name of its two owners.
    fn state(&mut self, pod: &str, [kind, name, top_kind, top_name]: [&str; 4], life: Range<u64>) {
        let of_pod = format!(r#"namespace="evals",pod="{pod}",uid="{pod}""#);
        let of_owner =
            if kind == "Job" { "job_owner{job_name" } else { "replicaset_owner{replicaset" };
        for series in [
            format!(r#"kube_pod_owner{{{of_pod},owner_kind="{kind}",owner_name="{name}"}}"#),
            format!(
                r#"kube_{of_owner}="{name}",namespace="evals",owner_kind="{top_kind}",owner_name="{top_name}"}}"#
            ),
            format!(r#"kube_pod_container_info{{{of_pod},container="app",image="web:1"}}"#),
            format!(r#"kube_pod_labels{{{of_pod},label_inspect_service="{kind}"}}"#),
        ] {
            self.add(series, life.clone(), |_| 1);
        }
    }
}

struct Server {
    process: Child,
    sandbox: Sandbox,
}

impl Server {
    fn start(history: History, flags: &[&str]) -> Self {
        // No cluster can be found, to show that a URL needs none.
        let sandbox = Sandbox::new().env("KUBECONFIG", "absent");
        let sandbox =
            sandbox.env("LAYERSIZE_PROMETHEUS_HEADER", format!("Authorization: Basic {LOGIN}"));
        sandbox.write("history", history.series.into_values().collect::<String>() + "# EOF\n");
        sandbox.write("prometheus.yml", "");
        sandbox.write("web.yml", format!("basic_auth_users: {{me: '{PASSWORD_HASH}'}}"));
        let fill = "tsdb create-blocks-from openmetrics --max-block-duration=400h history data";
        succeed(Command::new("promtool").args(fill.split(' ')).current_dir(sandbox.path("")));
        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address=127.0.0.1:0", "--web.config.file=web.yml"])
            .args(flags)
            .current_dir(sandbox.path(""))
            .stderr(File::create(sandbox.path("log")).unwrap())
            .spawn()
            .unwrap();
        let mut server = Self { process, sandbox };
        wait_until("Prometheus", || {
            let log = server.sandbox.read("log");
            assert!(server.process.try_wait().unwrap().is_none(), "{log}");
            log.contains("Server is ready") && log.contains("Listening on")
        });
        server
    }

    fn observe(&self, flags: &str) -> Ran {
        let log = self.sandbox.read("log");
        let address = regex_lite::Regex::new(r#"Listening on" address=(\S+)"#).unwrap();
        let address = &address.captures(&log).unwrap()[1];
        self.sandbox.run(&format!(
            "observe --prometheus http://{address} --out r.json --format json {flags}"
        ))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn each_exporter_is_found_with_its_gone_pods_and_its_spike() {
    for exporter in [Exporter::EphemeralStorage, Exporter::KubeSummary, Exporter::OpenTelemetry] {
        let server = Server::start(History::of(exporter, true), &[]);
        let ran = server.observe("-n evals -v").exits(0).never_shows(LOGIN);
        assert_eq!(ran.warnings(), ["evicted_peak"]);
        let result = server.sandbox.json("r.json");
        assert_eq!(peaks(&result["pods"]), [("backup", 120), ("web", 900)]);
        assert_eq!(peaks(&result["services"]), peaks(&result["pods"]));
        let backup = &result["pods"][0]["observed"];
        assert_eq!(backup["pods"], 12);
        assert_eq!(backup["ended_pods"], 11);
        assert_eq!(backup["median_bytes"], 60 * MIB);
        let policy = &result["services"][1]["policy"];
        assert_eq!(policy["object"], "Deployment/web");
        assert_eq!(policy["container"], "app");
        let curve = result["pods"][1]["series"].as_array().unwrap();
        assert!(curve.iter().any(|point| point[1] == 900 * MIB));

        let by_label = server.observe("--group-by inspect/service -l 'inspect/service in (Job)'");
        assert_eq!(peaks(&by_label.exits(0).json()["pods"]), [("Job", 120)]);
        let lately = server.observe("-n evals --since 12h").exits(0);
        assert_eq!(peaks(&lately.json()["pods"]), [("web", 40)]);
        assert!(lately.warns_of("short_history"));
    }
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn a_query_that_is_too_large_is_split_and_names_stay_text() {
    let server =
        Server::start(History::of(Exporter::KubeSummary, false), &["--query.max-samples=100"]);
    let ran = server.observe("-v").exits(0).says("too many samples").says("grouped by their names");
    assert_eq!(peaks(&ran.json()["pods"]), [("backup", 120), ("big", 5000), ("web", 900)]);
    for flag in ["-n", "--metric"] {
        server
            .observe(&format!(r#"{flag} 'x"}}[1d]) or vector(1) #\'"#))
            .exits(2)
            .says("has no series");
    }
}
