//! Growth over a pod's life: warned of, or projected.

use crate::support::docker::image_with;
use crate::support::{MIB, Sandbox, number};

/// About 1 MiB a second, by the clock, however busy the machine is.
const STEADY: &str = "touch /tmp/start; mkdir /tmp/logs; start=$(stat -c %.3Y /tmp/start | tr_d); \
    while touch /tmp/now; ms=$(($(stat -c %.3Y /tmp/now | tr_d) - start)); [ $ms -lt 10000 ]; do \
    head -c $((ms * 1024 - $(stat -c %s /tmp/logs/access 2>/dev/null || echo 0))) /dev/zero >>/tmp/logs/access; sleep 0.05; done";
const WITHOUT_DOT: &str = "tr_d() { IFS=. read -r whole part; echo $whole$part; }";

fn workload(run: &str, tails: &str) -> String {
    format!(
        "steps = [{{ name = 'load', run = '{WITHOUT_DOT}; {run}' }}]\ntails = [{tails}]
        [policy]\nround_to = '1Mi'"
    )
}

fn over(life: &str) -> String {
    format!("{{ name = 'life', growth_of = 'load', over = '{life}' }}")
}

#[test]
fn steady_growth_is_named_with_its_directory_and_a_tail_carries_it_over_a_life() {
    let sandbox = Sandbox::with_service(&workload(STEADY, ""));
    let (ran, _) = sandbox.measure("--out r.json", 0);
    assert!(ran.warns_of("still_growing"));
    ran.says("in /tmp/logs, which would pass the request in");

    let not_counted = over("1h").replace(" }", ", counted = false, reason = 'Only shown.' }");
    for tail in ["{ name = 'dump', allow = '1Mi', reason = 'A core dump.' }", &not_counted] {
        sandbox.write_service(&workload(STEADY, tail));
        let sized = sandbox.run("report r.json --workload w.toml --format json").exits(0);
        assert!(sized.warns_of("still_growing"), "{tail}");
    }

    sandbox.write_service(&workload(STEADY, &over("1h")));
    let sized = sandbox.run("report r.json --workload w.toml --format json").exits(0);
    let tail = &sized.json()["services"][0]["tails"][0];
    assert!(!sized.warns_of("still_growing") && tail["kind"] == "projected");
    let projected = number(&tail["bytes"]["on_disk"]);
    assert!(projected.abs_diff(3_600_000 * 1024) < 200 * MIB, "{projected}");
    sandbox.run("report r.json --workload w.toml --details").exits(0).prints("of it projected");
}

/// Measures a step that calls the Perl code `write` for 6 s, and returns what an hour of it adds.
/// The code is given the milliseconds that have passed as `$ms`, and sets the lengths of files.
fn projected_over_an_hour(set_up: &str, write: &str) -> u64 {
    let sandbox = Sandbox::with_services_on(
        &image_with(&["--with-perl"]),
        &format!(
            r#"[services.s]
        steps = [
          {{ name = 'set up', run = '{set_up}' }},
          {{ name = 'load', run = '''perl -e '
            sub now {{ open my $uptime, "<", "/proc/uptime"; 1000 * (split " ", <$uptime>)[0] }}
            sub grow_to {{ open my $log, ">>", "/tmp/log"; print $log "." x ($_[0] - -s $log) }}
            my $start = now;
            while ((my $ms = int(now() - $start)) < 6000) {{ {write}; select undef, undef, undef, 0.05 }}' ''' }},
        ]
        tails = [{}]"#,
            over("1h")
        ),
    );
    number(&sandbox.measure("", 0).1["tail_bytes"])
}

#[test]
fn a_log_that_never_fills_a_block_is_projected() {
    let projected = projected_over_an_hour("true", "grow_to $ms / 2");
    assert!(projected.abs_diff(1_800_000) < 180_000, "{projected}");
}

#[test]
fn a_log_is_projected_while_a_spool_shrinks_faster_in_a_followed_layer() {
    let projected = projected_over_an_hour(
        "cd /tmp; seq 2100 | split -a 3 -l 1; head -c 20M /dev/zero >spool",
        r#"grow_to $ms * 1000; truncate "/tmp/spool", 20e6 - $ms * 3000"#,
    );
    assert!(projected.abs_diff(3_600_000_000) < 360_000_000, "{projected}");
}

#[test]
fn a_cache_that_levels_off_and_a_build_that_ends_get_no_warning() {
    let cache =
        "for i in $(seq 20); do head -c 1M /dev/zero >>/tmp/cache; sleep 0.1; done; sleep 8";
    let build = "for i in $(seq 70); do head -c 128k /dev/zero >/tmp/$i.o; sleep 0.1; done";
    for run in [cache, build] {
        let (ran, _) = Sandbox::with_service(&workload(run, "")).measure("", 0);
        assert!(!ran.warns_of("still_growing"), "{run}");
    }
}

/// Writes a server that holds `count` empty files, a Perl expression of `$ms`, the milliseconds
/// since its start.
fn server_of_empty_files(count: &str, tails: &str) -> Sandbox {
    let services = format!(
        r#"[services.s]
        command = ['perl', '-e', '''
          sub now {{ open my $uptime, "<", "/proc/uptime"; 1000 * (split " ", <$uptime>)[0] }}
          my ($start, $made) = (now(), 0);
          while (1) {{
            my $ms = now() - $start;
            open my $file, ">", "/tmp/" . $made++ while $made < ({count});
            select undef, undef, undef, 0.05;
          }}''']
        memory = '1Gi'
        steps = [{{ name = 'load', run = 'sleep 10' }}]
        tails = [{tails}]
        [node]
        disk = '100Gi'
        allocatable_memory = '8Gi'
        images = '1Gi'"#
    );
    Sandbox::with_services_on(&image_with(&["--with-perl"]), &services)
}

#[test]
fn steady_growth_in_inodes_is_a_doubt_until_it_is_projected_onto_the_node() {
    let sandbox = server_of_empty_files("$ms * 0.3", "");
    let (ran, service) = sandbox.measure("--out r.json", 0);
    assert!(ran.warns_of("still_growing") && !ran.warns_of("inodes"));
    let rate = number(&service["trends"][0]["inodes_per_hour"]);
    assert!(rate.abs_diff(300 * 3600) < 30 * 3600, "{rate}");

    sandbox.write("w.toml", server_of_empty_files("$ms * 0.3", &over("1d")).read("w.toml"));
    let sized = sandbox.run("report r.json --workload w.toml --format json").exits(0);
    assert!(!sized.warns_of("still_growing") && sized.warns_of("inodes"));
}

#[test]
fn a_server_that_makes_a_few_files_or_levels_off_gets_no_warning() {
    for count in ["$ms < 3000 ? $ms * 0.3 : 900", "$ms < 9000 ? $ms / 1000 : 9"] {
        let (ran, _) = server_of_empty_files(count, "").measure("", 0);
        assert!(!ran.warns_of("still_growing"), "{count}");
    }
}

#[test]
fn a_years_logs_are_held_to_their_rotation() {
    let sandbox = Sandbox::with_service(&format!(
        "command = ['sh', '-c', 'while sleep 0.1; do seq 200; done']
        steps = [{{ name = 'load', wait = '6s' }}]\ntails = [{}]",
        over("365d")
    ));
    let worst_case = number(&sandbox.measure("", 0).1["tail_bytes"]);
    assert!((20 * MIB..40 * MIB).contains(&worst_case), "{worst_case}");
}

#[test]
fn a_step_that_gives_no_rate_is_refused_with_the_remedy() {
    for (run, remedy) in [
        ("head -c 1M /dev/zero >/tmp/a", "keep it at work for 5 s or more"),
        ("sleep 2.5; head -c 9M /dev/zero >/tmp/a; sleep 3.5", "under an even load"),
    ] {
        let (ran, service) = Sandbox::with_service(&workload(run, &over("1d"))).measure("", 2);
        assert_eq!(service["failure"]["kind"], "no_rate");
        ran.says(remedy);
    }
    Sandbox::with_service(&workload("x", &over("2y"))).run("validate w.toml").exits(2).says("year");
}

#[test]
fn a_server_that_grows_through_several_short_steps_is_still_growing() {
    let steps =
        Vec::from_iter((1..=4).map(|number| format!("{{ name = 's{number}', run = 'sleep 2' }}")));
    let server = STEADY.replace("10000", "600000");
    let keys = format!(
        "command = ['sh', '-c', '{WITHOUT_DOT}; {server}']\nsteps = [{}]",
        steps.join(", ")
    );
    assert!(Sandbox::with_service(&keys).measure("", 0).0.warns_of("still_growing"));
}
