//! Runs the writers, chooses the cuts, and makes sure that they were worth making.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;

use ackline::Durability::{self, Relaxed, Standard, Strict};
use bytes::Bytes;
use fastrand::Rng;
use libtest_mimic::{Arguments, Trial};

use super::disk::{Disk, Luck};
use super::journal::{Call, Event, Journal, LEVELS, Operation};
use super::promises::{Losses, Promises};
use super::recovery::recover;
use super::system_calls::data_files;
use super::writer::{self, DATABASE, Ending, NUMBERS, Orders};

const ORDERS: &str = "ACKLINE_TEST_ORDERS";

/// Groups of writers follow one another, each sharing so many calls and ending in this way. The
/// second fills the log past a checkpoint.
const SHIFTS: [(usize, Ending); 5] = [
    (30, Ending::KilledInPublish),
    (450, Ending::Killed),
    (30, Ending::Close),
    (30, Ending::KilledInPublish),
    (30, Ending::Close),
];
const LUCKS: [Luck; 6] = [
    Luck::AllLost,
    Luck::AllLost,
    Luck::InOrder,
    Luck::Scattered(2),
    Luck::Scattered(50),
    Luck::Scattered(2000),
];

pub fn run() {
    if let Ok(orders) = std::env::var(ORDERS) {
        return writer::work(serde_json::from_str(&orders).unwrap());
    }
    let casts: [(&str, &[Durability]); 7] = [
        ("strict", &[Strict]),
        ("standard", &[Standard]),
        ("relaxed", &[Relaxed]),
        ("strict_in_three_processes", &[Strict; 3]),
        ("standard_in_three_processes", &[Standard; 3]),
        ("relaxed_in_three_processes", &[Relaxed; 3]),
        ("each_level_in_a_process_of_its_own", &[Strict, Standard, Relaxed]),
    ];
    let trials = casts.map(|(name, levels)| {
        Trial::test(name, move || {
            survive(name, levels);
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

fn survive(name: &str, levels: &[Durability]) {
    let seed = setting("ACKLINE_SEED", 1);
    let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let journal = record(folder.path(), levels, &mut rng);
    let cuts = choose_cuts(&journal, setting("ACKLINE_CUTS", 40) as usize, &mut rng);

    let (mut disk, mut promises) = (Disk::default(), Promises::default());
    let (mut losses, mut reused_offsets) = (Losses::default(), 0);
    for (place, (event, data)) in journal.iter().enumerate() {
        match event {
            Event::Disk(operation) => disk.apply(operation, data),
            Event::Call(level, call) => promises.note(LEVELS[*level], call),
        }
        let Some(&luck) = cuts.get(&place) else { continue };
        let remains = tempfile::tempdir().unwrap();
        for (name, bytes) in disk.after_power_loss(luck, &mut rng) {
            fs::write(remains.path().join(name), bytes).unwrap();
        }
        let checked = catch_unwind(AssertUnwindSafe(|| {
            let found = recover(remains.path(), &promises);
            promises.check(&found, &mut losses);
            reused_offsets += found.reused_offsets;
        }));
        assert!(checked.is_ok(), "ACKLINE_SEED={seed} fails after event {place}, with {luck:?}");
    }
    println!(
        "{name}: {} cuts, {losses:?}, {reused_offsets} receipts at reused offsets",
        cuts.len()
    );

    let live = folder.path().join("live");
    let read = |name: String| (name.clone(), fs::read(live.join(name)).unwrap());
    let files: BTreeMap<_, _> = data_files(&live).into_iter().map(read).collect();
    assert!(disk.after_power_loss(Luck::AllKept, &mut rng) == files, "the journal missed a write");
    assert!(promises.cleaned_up > 0, "nothing was cleaned up");
    if levels.iter().all(|level| *level != Strict) {
        assert!(losses.acks > 0, "no ack was undone, so the cuts are too kind");
    }
    if levels.iter().all(|level| *level == Relaxed) {
        assert!(losses.publishes > 0 && reused_offsets > 0, "no tail was lost");
    }
}

fn record(folder: &Path, levels: &[Durability], rng: &mut Rng) -> Vec<(Event, Bytes)> {
    fs::create_dir(folder.join("live")).unwrap();
    let (mut id, mut in_doubt) = (0, Vec::new());
    for (calls, ending) in SHIFTS {
        let start = |level: &Durability| {
            id += 1;
            let orders = Orders {
                folder: folder.to_owned(),
                id,
                level: LEVELS.iter().position(|known| known == level).unwrap(),
                seed: rng.u64(..),
                calls: calls / levels.len(),
                retries: in_doubt.clone(),
                ending,
            };
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.env(ORDERS, serde_json::to_string(&orders).unwrap()).spawn().unwrap()
        };
        let writers: Vec<_> = levels.iter().map(start).collect();
        let statuses: Vec<_> = writers.into_iter().map(|mut writer| writer.wait()).collect();
        assert!(statuses.into_iter().all(|status| status.unwrap().success()), "a writer failed");

        let mut last_publishes = BTreeMap::new();
        if let Ending::KilledInPublish = ending {
            for (event, _) in Journal::read(folder) {
                if let Event::Call(_, Call::Publishing(numbers)) = event {
                    last_publishes.insert(numbers.start / NUMBERS, numbers);
                }
            }
        }
        in_doubt = last_publishes.into_values().rev().take(levels.len()).collect();
    }
    Journal::read(folder)
}

/// Takes each kind of moment in turn, so that the rare ones get as many cuts as the common ones.
fn choose_cuts(journal: &[(Event, Bytes)], count: usize, rng: &mut Rng) -> BTreeMap<usize, Luck> {
    let mut moments = BTreeMap::<_, Vec<_>>::new();
    let (mut published, mut cuts) = (BTreeSet::new(), BTreeMap::new());
    let mut is_retry = BTreeMap::new();
    for (place, (event, _)) in journal.iter().enumerate() {
        let kind = match event {
            Event::Disk(Operation::Write { file, .. }) if file == DATABASE => "a checkpoint",
            Event::Disk(Operation::Write { at: 0, .. }) => "a log's start",
            Event::Disk(Operation::Write { .. }) => "a commit",
            Event::Disk(Operation::Sync { file }) if file == DATABASE => "a checkpoint's end",
            Event::Disk(Operation::Sync { .. }) => "a sync",
            Event::Disk(_) => "a change of names or sizes",
            Event::Call(_, Call::Publishing(numbers)) => {
                is_retry.insert(numbers.start, !published.insert(numbers.start));
                continue;
            }
            Event::Call(_, Call::Published(numbers)) if is_retry[&numbers.start] => {
                // A repeat is confirmed on the strength of a commit that somebody else made.
                cuts.insert(place, Luck::AllLost);
                continue;
            }
            Event::Call(_, Call::Published(_) | Call::Forwarded(_)) => "a publish",
            Event::Call(_, Call::Acked(_)) => "an ack",
            Event::Call(_, Call::Configured { .. }) => "a setting",
            Event::Call(_, Call::CleanedUp { .. }) => "a clean-up",
            Event::Call(..) => continue,
        };
        moments.entry(kind).or_default().push(place);
    }
    for places in moments.values().cycle().take(count) {
        cuts.entry(places[rng.usize(..places.len())]).or_insert(LUCKS[rng.usize(..LUCKS.len())]);
    }
    cuts
}
