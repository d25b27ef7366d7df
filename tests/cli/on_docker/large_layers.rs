//! Layers whose changes are followed, and not walked.

use crate::support::{MIB, Sandbox, assert_about, number};

#[test]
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
