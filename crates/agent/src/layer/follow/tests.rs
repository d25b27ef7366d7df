//! Checks the running total against a fresh walk.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::PlanReader;
use super::events::CannotFollow;
use super::watched_tree::WatchedTree;
use crate::layer::tally::Scope;
use crate::layer::{Moment, Reading, ReadingPlan, View};

/// Makes a tree with enough files to be followed, and a plan that reads it.
fn large_tree() -> (tempfile::TempDir, ReadingPlan) {
    let scratch = tempfile::tempdir().unwrap();
    fs::create_dir(scratch.path().join("many")).unwrap();
    (0..2100).for_each(|name| drop(File::create(scratch.path().join(format!("many/{name}")))));
    let plan = ReadingPlan { layer: scratch.path().to_owned(), ..ReadingPlan::default() };
    (scratch, plan)
}

/// Makes one random change under `root`, or a hard link if `is_a_link`. There are few names, so
/// that changes often meet. Many of them fail, as when a parent is missing.
fn change(root: &Path, random: &mut Rng, is_a_link: bool) {
    let mut path = |names: &[&str]| -> PathBuf {
        let parents = (0..random.usize(..3)).map(|_| *random.choice(&["a", "b", "many"]).unwrap());
        root.join(parents.collect::<PathBuf>()).join(random.choice(names).unwrap())
    };
    let file = path(&["1", "2", "3"]);
    let other = path(&["1", "2", "3"]);
    let directory = path(&["a", "b"]);
    let elsewhere = path(&["a", "b"]);
    let data = vec![1; random.usize(..200_000) >> random.u32(..8)];
    let open = || File::options().create(true).append(true).open(&file);
    let _ = match random.u32(..12) {
        _ if is_a_link => fs::hard_link(file, other),
        0 | 1 => fs::write(&file, data),
        2 | 3 => open().and_then(|mut file| file.write_all(&data)),
        4 => open().and_then(|file| file.set_len(data.len() as u64 / 4)),
        5 | 6 => fs::rename(file, other),
        7 => fs::remove_file(file),
        8 | 9 => fs::create_dir_all(directory),
        10 => fs::rename(directory, elsewhere),
        _ => fs::remove_dir_all(directory),
    };
}

fn overflow_the_queue(root: &Path) {
    let capacity: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    // The kernel merges an event with an equal one just before it, so two files alternate.
    let mut files = ["x", "y"].map(|name| File::create(root.join(name)).unwrap());
    (0..capacity + 10).for_each(|index| files[index % 2].write_all(b".").unwrap());
}

fn figures(reading: &Reading) -> (u64, u64, u64) {
    (reading.bytes.0, reading.files.data.0, reading.composition.as_ref().unwrap().inodes)
}

#[test]
fn the_running_total_equals_a_fresh_walk_after_any_changes() {
    let mut followed = 0;
    let mut overflows = 0;
    for seed in 0..6 {
        let (scratch, plan) = large_tree();
        let mut random = Rng::with_seed(seed);
        let mut reader = PlanReader::new(&plan);
        for round in 0..150 {
            (0..random.usize(1..12)).for_each(|_| change(scratch.path(), &mut random, false));
            // The link is made last, since only a full walk can find a write through a name that
            // comes and goes between two readings.
            if seed % 2 == 0 {
                change(scratch.path(), &mut random, true);
            }
            let overflows_now = round % 50 == 49 && reader.follows_any();
            if overflows_now {
                overflow_the_queue(scratch.path());
            }
            followed += u32::from(reader.follows_any());
            let reading = reader.read(None).unwrap();
            assert_eq!(
                figures(&reading),
                figures(&plan.read(None, Moment::now()).unwrap()),
                "seed {seed}, round {round}"
            );
            if overflows_now {
                assert_eq!(reading.fell_back_to_walking.unwrap(), "inotify's queue overflowed");
                overflows += 1;
            }
        }
    }
    assert!(followed > 600 && overflows > 10, "{followed} {overflows}");
}

/// Reads without rest while `write` runs, and once more after it.
fn race_with_readings(reader: &mut PlanReader, write: impl FnOnce() + Send) -> Reading {
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        while !writer.is_finished() {
            reader.read(None).unwrap();
        }
    });
    reader.read(None).unwrap()
}

#[test]
fn changes_that_race_with_readings_leave_the_right_total() {
    for seed in 0..10 {
        let (scratch, plan) = large_tree();
        let mut random = Rng::with_seed(seed);
        let reading = race_with_readings(&mut PlanReader::new(&plan), || {
            (0..3000).for_each(|_| change(scratch.path(), &mut random, false));
        });
        assert_eq!(
            figures(&reading),
            figures(&plan.read(None, Moment::now()).unwrap()),
            "seed {seed}"
        );
    }
}

#[test]
fn a_spike_and_a_new_directory_inside_a_burst_are_counted_and_so_is_a_write_after_it() {
    let (scratch, plan) = large_tree();
    let mut reader = PlanReader::new(&plan);
    let burst = scratch.path().join("burst");
    fs::create_dir(&burst).unwrap();
    for round in 0..12 {
        let names =
            (0..100).filter(|_| round < 8).map(|name| burst.join(format!("{round}-{name}")));
        names.for_each(|path| fs::write(path, "x").unwrap());
        match round {
            3 | 11 => fs::write(burst.join("spike"), vec![1; 1 << 20]).unwrap(),
            4 => fs::remove_file(burst.join("spike")).unwrap(),
            5 => fs::create_dir_all(burst.join("new/deeper")).unwrap(),
            _ => {}
        }
        let reading = reader.read(None).unwrap();
        assert_eq!(
            figures(&reading),
            figures(&plan.read(None, Moment::now()).unwrap()),
            "round {round}"
        );
        assert!(reader.follows_any());
    }
}

#[test]
fn a_file_that_is_read_while_ext4_places_its_blocks_keeps_them() {
    let (scratch, plan) = large_tree();
    // ext4 places a file's blocks when the file is closed after being overwritten.
    let overwrite_all = || {
        for name in 0..100 {
            fs::write(scratch.path().join(name.to_string()), vec![1; 1000 * name]).unwrap();
        }
    };
    overwrite_all();
    let mut reader = PlanReader::new(&plan);
    let whole = reader.read(None).unwrap().bytes;
    for round in 0..150 {
        let followed = race_with_readings(&mut reader, overwrite_all).bytes;
        assert!(followed >= whole, "round {round}: {followed:?} of {whole:?}");
    }
}

#[test]
fn blocks_that_show_just_after_a_files_last_event_are_counted() {
    let (scratch, plan) = large_tree();
    let outside = tempfile::tempdir().unwrap();
    let mut reader = PlanReader::new(&plan);
    reader.read(None).unwrap();
    fs::create_dir(scratch.path().join("new")).unwrap();
    // One file is found through its own event, and the other when its new directory is listed.
    let files = ["file", "new/file"].map(|name| {
        // Writes to a file that was opened under a name outside the tree raise no event in it.
        let file = tempfile::NamedTempFile::new_in(&outside).unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        fs::hard_link(&file, scratch.path().join(name)).unwrap();
        file.into_file()
    });
    let before = reader.read(None).unwrap().bytes.0;
    files.into_iter().for_each(|mut file| file.write_all(&vec![1; 1 << 20]).unwrap());
    let after = reader.read(None).unwrap();
    assert!(after.bytes.0 >= before + (2 << 20), "{before}, then {}", after.bytes.0);
    assert_eq!(after.fell_back_to_walking, None);
}

#[test]
fn holes_that_are_filled_long_after_their_last_event_are_counted_with_no_walk() {
    let (scratch, plan) = large_tree();
    let outside = tempfile::tempdir().unwrap();
    // Writes to a file that was opened under a name outside the tree raise no event, just as writes
    // through `mmap` raise none.
    let sparse_file = |name: u32| {
        let file = tempfile::NamedTempFile::new_in(&outside).unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        fs::hard_link(&file, scratch.path().join(name.to_string())).unwrap();
        file.into_file()
    };
    let files: Vec<_> = (0..200).map(sparse_file).collect();
    let mut reader = PlanReader::new(&plan);
    let before = reader.read(None).unwrap().bytes.0;
    // The reader keeps looking again at sparse files that changed lately, so this reads until those
    // changes are old.
    while reader.gather_events() {
        reader.read(None).unwrap();
    }
    files.iter().for_each(|file| file.write_all_at(&[1; 8192], 65_536).unwrap());
    // There are more files than one reading looks at.
    reader.read(None).unwrap();
    let after = reader.read(None).unwrap();
    assert!(after.bytes.0 >= before + 200 * 8192, "{before}, then {}", after.bytes.0);
    assert_eq!(after.fell_back_to_walking, None);
}

#[test]
fn a_write_that_raises_no_event_is_found_by_the_full_walk() {
    let (scratch, plan) = large_tree();
    let outside = tempfile::tempdir().unwrap();
    fs::write(outside.path().join("file"), "").unwrap();
    fs::hard_link(outside.path().join("file"), scratch.path().join("file")).unwrap();
    let mut reader = PlanReader::new(&plan);
    let before = reader.read(None).unwrap().bytes.0;
    fs::write(outside.path().join("file"), vec![1; 1 << 20]).unwrap();
    assert_eq!(reader.read(None).unwrap().bytes.0, before);

    reader.demand_a_full_walk();
    let closing = loop {
        let reading = reader.read(None).unwrap();
        if reader.has_no_demanded_walk_pending() {
            break reading;
        }
    };
    assert_eq!(closing.bytes.0, before + (1 << 20));
    assert!(closing.fell_back_to_walking.unwrap().starts_with("a full walk found"));
    assert!(!reader.follows_any());
}

#[test]
fn a_log_is_listed_with_its_length_until_it_is_removed() {
    let (scratch, plan) = large_tree();
    let mut reader = PlanReader::new(&plan);
    let mut lengths = || {
        let followed = reader.read(None).unwrap();
        let walked = plan.read(None, Moment::now()).unwrap();
        [followed, walked].map(|reading| reading.files.latest.iter().map(|file| file.length).max())
    };
    let mut log = File::create(scratch.path().join("log")).unwrap();
    // Files that were made within one tick of the clock are equally late, and the log must be
    // later.
    let changed_at =
        |path| Moment::of_last_change(&rustix::fs::stat(scratch.path().join(path)).unwrap());
    while changed_at("log") <= changed_at("many/2099") {
        log.set_len(0).unwrap();
    }
    for length in [10, 20, 30] {
        log.write_all(&[1; 10]).unwrap();
        assert_eq!(lengths(), [Some(length); 2]);
    }
    fs::remove_file(scratch.path().join("log")).unwrap();
    assert_eq!(lengths(), [Some(0); 2]);
}

#[test]
fn watches_are_capped() {
    let (_scratch, plan) = large_tree();
    let start =
        |cap| WatchedTree::start(Scope { source: plan.layer.clone(), ..Scope::default() }, cap);
    assert!(matches!(start(1), Err(CannotFollow::TooManyDirectories(1))) && start(2).is_ok());
}

#[test]
fn from_inside_only_the_layer_is_counted_and_a_copied_up_directory_is_noticed() {
    let (scratch, plan) = large_tree();
    let at = |name: &str| scratch.path().join(name);
    let changed_at = |name| Moment::of_last_change(&rustix::fs::stat(at(name)).unwrap());
    let copy_up = |name: &str| {
        fs::set_permissions(at(name), at(name).metadata().unwrap().permissions()).unwrap()
    };
    fs::create_dir_all(at("image/deep")).unwrap();
    fs::write(at("image/deep/old"), vec![1; 1 << 20]).unwrap();
    while changed_at("") <= changed_at("image/deep/old") {
        copy_up("");
    }
    let born = changed_at("");
    copy_up("many");
    (0..2100).for_each(|name| copy_up(&format!("many/{name}")));
    let plan = ReadingPlan { view: View::Merged { born, mounts: Vec::new() }, ..plan };
    let mut reader = PlanReader::new(&plan);
    let before = reader.read(None).unwrap().bytes.0;
    assert!(reader.follows_any() && before < 1 << 20);

    copy_up("image");
    fs::write(at("image/deep/new"), vec![1; 2 << 20]).unwrap();
    let after = reader.read(None).unwrap();
    assert_eq!(figures(&after), figures(&plan.read(None, Moment::now()).unwrap()));
    assert!(reader.follows_any() && (2 << 20..3 << 20).contains(&after.bytes.0));
}
