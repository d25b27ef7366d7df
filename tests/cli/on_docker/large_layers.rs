//! Layers whose changes are followed, and not walked.

use crate::support::docker::image_with;
use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
#[ignore = "is slow on FUSE, and so runs on lab/engine"]
fn a_spike_beside_many_files_is_seen_with_its_directory() {
    let sandbox = Sandbox::with_service(
        "empty_dirs = ['/scratch']
        steps = [
          { name = 'many', run = 'for d in /tmp /scratch; do cd $d; seq 5000 | split -a 3 -l 1; done; chmod 600 /opt/library/a/*' },
          { name = 'spike', run = 'mkdir -p /deep/er; head -c 50M /dev/zero >/deep/er/f; mv /deep /moved; sleep 1; rm -r /moved' },
        ]
        tails = [{ name = 'swap', steps = [{ name = 'a', run = 'rm /scratch/*; head -c 9M /dev/zero >/scratch/f' }] }]",
    );
    for probe in ["auto", "helper"] {
        let (_, service) = sandbox.measure(&format!("--probe {probe}"), 0);
        let settled = number(&service["on_disk"]["final"]);
        assert!((47 * MIB..48 * MIB).contains(&settled), "{settled}");
        assert_about(&service["on_disk"]["peak"], settled + 50 * MIB);
        assert_eq!(number(&service["breakdown"]["copied_up"]) / MIB, 8);
        assert!(service["breakdown"]["directories"][0]["path"].as_str().unwrap().ends_with("/er"));
        assert_about(&service["tails"][0]["bytes"]["on_disk"], 9 * MIB);
        let fell_back = service["sampling"]["on_disk"]["fell_back_to_walking"].as_str();
        assert!(fell_back.is_none_or(|why| why.contains("overflowed")), "{fell_back:?}");
    }
}

#[test]
#[ignore = "needs the kernel's overlay, since FUSE keeps mapped writes in memory for a time"]
fn a_file_that_is_filled_through_mmap_is_seen_while_another_comes_and_goes() {
    let (mmap, read) = if cfg!(target_arch = "aarch64") { (222, 63) } else { (9, 0) };
    // The pause outlasts the second for which any changed file is looked at again.
    let sandbox = Sandbox::with_services_on(
        &image_with(&["--with-perl"]),
        &format!(
            r#"[services.s]
        steps = [
          {{ name = 'many', run = 'cd /tmp; seq 2100 | split -a 3 -l 1' }},
          {{ name = 'map', run = '''perl -e '
            sub churn {{
              open my $scratch, ">", "/scratch"; print $scratch "." x (4 << 20); close $scratch;
              select undef, undef, undef, 0.03; unlink "/scratch"; select undef, undef, undef, 0.03;
            }}
            open my $table, "+>", "/table"; truncate $table, 40 << 20; churn for 1 .. 25;
            my $address = syscall {mmap}, 0, 40 << 20, 3, 1, fileno $table, 0;
            open my $zeros, "<", "/dev/zero";
            for my $part (0 .. 19) {{
              syscall {read}, fileno $zeros, $address + ($part << 21), 2 << 20; churn;
            }}
            churn for 1 .. 10; unlink "/table"' ''' }},
        ]"#
        ),
    );
    let (_, service) = sandbox.measure("", 0);
    let rise = number(&service["on_disk"]["peak"]) - number(&service["on_disk"]["final"]);
    assert!((40 * MIB..45 * MIB).contains(&rise), "{rise}");
}
