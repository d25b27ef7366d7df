//! `observe --prometheus`, against Debian's Prometheus with 14 days of history. The stage
//! `prometheus` of .ci/run installs it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::File;
use std::ops::Range;
use std::process::{Child, Command};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::support::running_pods::{peaks, stateful_set};
use crate::support::{MIB, Ran, Sandbox, number, succeed, wait_until};

const MINUTES_A_DAY: u64 = 24 * 60;
const FORTNIGHT: u64 = 14 * MINUTES_A_DAY;
const SCRAPE_MINUTES: usize = 2;
/// The one scrape at which the lasting pod is large, in minutes before now.
const SPIKE: u64 = 9 * MINUTES_A_DAY + 14;
/// The server wants the login `me:hunter2`. These are its Base64, and the password's bcrypt hash.
const LOGIN: &str = "bWU6aHVudGVyMg==";
const PASSWORD_HASH: &str = "$2y$04$qU510c2caKc1bk/9GQTjSeQrbDYoFD0evSl8IIuDAoPupZWlgCoLe";
/// OpenTelemetry's collector labels all that it scrapes with the pod that it scraped.
const OF_THE_COLLECTOR: &str =
    r#"k8s_namespace_name="monitoring",k8s_pod_name="exporter",k8s_pod_uid="e""#;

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
    fn new() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        Self { now, series: BTreeMap::new() }
    }

    /// A Deployment `web` has one lasting pod. A CronJob `backup` had 12 pods, of which the largest
    /// was evicted. Another namespace has a larger pod.
    fn of(exporter: Exporter, has_state_metrics: bool) -> Self {
        let mut history = Self::new();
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
        // An earlier stretch of the same series is added after the later one.
        self.series.entry(series).or_default().insert_str(0, &text);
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
                    r#"pod_namespace="{namespace}",pod_name="{pod}",namespace="evals",pod="exporter",container="metrics",{OF_THE_COLLECTOR}"#
                ),
                Some(("ephemeral_storage_container", "exported_container")),
            ),
            Exporter::KubeSummary => (
                "kube_summary_pod_ephemeral_storage_used_bytes",
                format!(r#"namespace="{namespace}",pod="{pod}",uid="{pod}",{OF_THE_COLLECTOR}"#),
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
        assert_eq!(ran.warnings(), [""; 0]);
        let result = server.sandbox.json("r.json");
        assert_eq!(peaks(&result["pods"]), [("backup", 120), ("web", 900)]);
        assert_eq!(peaks(&result["services"]), peaks(&result["pods"]));
        let backup = &result["pods"][0]["observed"];
        assert_eq!(backup["pods"], 12);
        assert_eq!(backup["ended_pods"], 11);
        assert_eq!(backup["evicted_pods"], 1);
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

/// Returns the codes of the doubts about the service `name`.
fn doubts_of(result: &Value, name: &str) -> Vec<String> {
    let all = result["warnings"].as_array().unwrap().iter();
    let own = all.filter(|one| one["subject"] == name && one["is_doubt"] == true);
    own.map(|one| one["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn gaps_leaks_and_bad_samples_are_told_from_a_sound_history() {
    const DAYS: u64 = 3 * MINUTES_A_DAY;
    let mut history = History::new();
    let mut pod = |name: &str, life, mib: fn(u64) -> u64| {
        history.pod(Exporter::KubeSummary, "evals", name, life, mib)
    };
    pod("leak-0", 0..DAYS, |ago| 2 + (DAYS - ago) * 4000 / MINUTES_A_DAY);
    pod("cycle-0", 0..DAYS, |ago| 4000 - ago % MINUTES_A_DAY * 2);
    pod("cache-0", 0..DAYS, |ago| 2 + (DAYS - ago).min(1500));
    pod("sparse-0", 0..1, |_| 5);
    pod("sparse-1", 1500..1501, |_| 5);
    pod("gap-0", 0..1000, |_| 5);
    pod("gap-0", 3300..DAYS, |_| 5);
    pod("lost-0", 0..DAYS, |_| 5);
    pod("bad-0", 0..DAYS, |ago| {
        if ago == 600 {
            6000
        } else if ago == 602 {
            77
        } else {
            5
        }
    });
    for number in 0..10 {
        pod(&format!("rolled-{number}"), 200..230, |_| 5);
    }
    pod("rolled-10", 0..200, |_| 5);
    let bad = history
        .series
        .iter_mut()
        .find(|(name, _)| name.contains("_pod_") && name.contains("bad-0"))
        .unwrap()
        .1;
    *bad = bad.replace(&format!(" {} ", 77 * MIB), " +Inf ");
    history.add(
        r#"kube_pod_status_phase{namespace="evals",pod="lost-1",uid="lost-1",phase="Running"}"#
            .into(),
        0..DAYS,
        |_| 1,
    );

    let ran =
        Server::start(history, &[]).observe("-n evals").exits(0).says("No request cures a leak");
    let result = ran.json();
    for (name, expected) in [
        ("leak", &["still_growing"][..]),
        ("cycle", &[]),
        ("cache", &[]),
        ("sparse", &["short_history"]),
        ("rolled", &["short_history"]),
        ("gap", &["missed_data"]),
        ("lost", &["missed_data"]),
        ("bad", &[]),
    ] {
        assert_eq!(doubts_of(&result, name), expected, "{name}");
    }
    assert!(peaks(&result["pods"]).contains(&("bad", 6000)));
    let leak = result["pods"].as_array().unwrap().iter().find(|pod| pod["name"] == "leak").unwrap();
    let a_day = number(&leak["observed"]["growth"]["per_hour"]) * 24 / MIB;
    assert!((3800..4200).contains(&a_day), "{a_day}");
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn series_that_stop_with_their_exporter_have_not_ended_and_are_old() {
    let mut history = History::new();
    let stop = 3 * MINUTES_A_DAY;
    history.pod(Exporter::KubeSummary, "other", "early-0", stop..stop + 900, |_| 5);
    for number in 10..20 {
        history.pod(
            Exporter::KubeSummary,
            "evals",
            &format!("job-291234{number}-bcdfg"),
            stop..stop + 60,
            |_| 5,
        );
    }
    let ran = Server::start(history, &[]).observe("-n evals").exits(0).says("not current");
    assert_eq!(doubts_of(&ran.json(), "job"), ["short_history"]);
}

#[test]
#[ignore = "needs prometheus and promtool"]
fn a_pods_parts_add_up_to_its_total_and_the_clusters_rules_are_kept() {
    let mut history = History::new();
    let mut add = |series: &str, value| history.add(series.replace('\'', "\""), 0..60, |_| value);
    let pod = "pod_namespace='evals',pod_name='web-0',node_name='n1'";
    add(&format!("ephemeral_storage_pod_usage{{{pod}}}"), 6001 * MIB);
    for (container, layer, volume, size) in
        [("app", 0, "work", 6000), ("proxy", 1, "in-memory", 8192)]
    {
        add(
            &format!(
                "ephemeral_storage_container_rootfs_used_bytes{{{pod},container='{container}'}}"
            ),
            layer * MIB,
        );
        add(
            &format!(
                "ephemeral_storage_container_volume_usage{{{pod},container='{container}',volume_name='{volume}'}}"
            ),
            size * MIB,
        );
        add(
            &format!(
                "kube_pod_container_info{{namespace='evals',pod='web-0',container='{container}',image='web:1'}}"
            ),
            1,
        );
        let of_gke = format!(
            "kubernetes_io:container_ephemeral_storage_used_bytes{{namespace_name='evals',pod_name='web-0',container_name='{container}'}}"
        );
        add(&of_gke, (layer + 2) * MIB);
    }
    add("kube_node_status_allocatable{node='n1',resource='ephemeral_storage'}", 20_000 * MIB);
    add("kube_pod_status_phase{namespace='data',pod='db-0',phase='Running'}", 1);
    add(
        "kube_pod_container_resource_requests{namespace='data',pod='db-0',container='db',node='n1',resource='ephemeral_storage'}",
        9000 * MIB,
    );
    let server = Server::start(history, &[]);
    assert_eq!(
        peaks(&server.observe("-n evals").exits(0).json()["services"]),
        [("web/app", 6000), ("web/proxy", 1)]
    );
    server.sandbox.write("m.yaml", stateful_set("name: web", &[("app", ""), ("proxy", "")]));
    server.sandbox.refuses("m.yaml", "--accept short_history", "[does_not_fit]");

    let ran =
        server.observe("-n evals --metric kubernetes_io:container_ephemeral_storage_used_bytes");
    assert_eq!(peaks(&ran.exits(0).raises("missed_data").json()["pods"]), [("web", 5)]);
}
