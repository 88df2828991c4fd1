//! Lookups against plain loops: with every kind of index forced on a network, and as they come
//! about by themselves. A runtime that has no room forces the scan.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::design::Statistics;
use super::*;
use crate::error::Error;
use crate::networks::hamming::codes::Codes;
use crate::networks::hamming::shortlist::{Key, Wanted, distance_of, index_of};
use crate::networks::hamming::tests::{Sample, filled_lists};
use crate::networks::hamming::{MOST_RESULTS, Network, Reach, groups};
use crate::testing::runtimes;

/// Draws rows around a few centres, with some positions constant and some skewed.
struct Source {
    random: Rng,
    centres: Vec<Vec<u32>>,
    letters: u32,
}

impl Source {
    fn new(seed: u64, width: usize, letters: u32, centres: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut symbol = |at: usize| match (at + seed as usize) % 11 {
            0 => 0,
            1 => u32::from(random.u32(..9) == 0),
            _ => random.u32(..letters),
        };
        let centres = (0..centres).map(|_| (0..width).map(&mut symbol).collect()).collect();
        Self { random, centres, letters }
    }

    /// Each has up to `changes` positions drawn anew, from `strangers` more letters than usual.
    fn rows(&mut self, count: usize, changes: usize, strangers: u32) -> Sample {
        let Self { random, centres, letters } = self;
        let width = centres[0].len();
        let row = |_| {
            let mut row = centres[random.usize(..centres.len())].clone();
            for _ in 0..random.usize(..=changes) {
                row[random.usize(..width)] = random.u32(..*letters + strangers);
            }
            row
        };
        Sample::new((0..count).flat_map(row).collect(), width)
    }
}

/// Whether the patterns allow an index of this shape.
fn force_index(runtime: &Runtime, network: &mut Network, tables: usize, is_trimmed: bool) -> bool {
    let (segment, ledger) = (&mut network.segments[0], Arc::new(Ledger::new()));
    let design = Statistics::of(segment).unwrap().design(tables, is_trimmed);
    let index = design.map(|design| Index::new(runtime, segment, design, None).unwrap());
    segment.ledger = Some(ledger.clone());
    index.map(|index| ledger.adopt(index)).is_some()
}

fn expected(ranked: &[(i64, i64)], wanted: Wanted) -> Vec<(i64, i64)> {
    let limit = i64::from(wanted.limit).min(ranked[0].0 + i64::from(wanted.margin));
    ranked.iter().copied().take(wanted.most).take_while(|entry| entry.0 < limit).collect()
}

fn nearest(
    runtime: &Runtime,
    network: &Network,
    queries: Codes,
    wanted: Wanted,
) -> Vec<Vec<(i64, i64)>> {
    let reach =
        Reach { radius: Some(wanted.limit as usize - 1), margin: Some(wanted.margin as usize) };
    let (distances, indices) = filled_lists(queries.rows() * wanted.most, |distances, indices| {
        network.nearest(runtime, queries, (wanted.most, reach), distances, indices).unwrap();
    });
    let lists = distances.chunks(wanted.most).zip(indices.chunks(wanted.most));
    lists
        .map(|(d, i)| d.iter().copied().zip(i.iter().copied()).filter(|e| e.1 >= 0).collect())
        .collect()
}

#[test]
fn forced_indexes_list_what_plain_loops_do() {
    let (mut looked_up, mut left) = ([0; 3], 0);
    for (level, case) in runtimes().flat_map(|r| (0..150).map(move |case| (r.level, case))) {
        let (runtime, mut random) = (Runtime::new(level, Some(3)), Rng::with_seed(case));
        let width = random.choice([1, 5, 16, 21, 22, 33, 63, 64, 65, 130, 300]).unwrap();
        let letters = random.choice([2, 2, 2, 3, 4, 5, 26, 500]).unwrap();
        let is_binary = letters == 2 && case % 5 > 0;
        let mut source = Source::new(case, width, letters, random.choice([3, 40, 2000]).unwrap());
        let (mut remaining, mut parts) = (Vec::new(), Vec::new());
        for part in 0..random.usize(1..4) {
            let rows = source.rows([900, 130, 9][part], random.usize(1..8), 0);
            let mut network =
                Network::laid_out(&runtime, rows.codes(is_binary), case % 7 > 0).unwrap();
            if part == 0 || random.bool() {
                force_index(&runtime, &mut network, random.usize(1..7), random.bool());
            }
            let share = random.choice([0.0, 0.1]).unwrap();
            let removed: Vec<i64> =
                (1..network.patterns as i64).filter(|_| random.f64() < share).collect();
            let kept = rows.symbols.chunks(width).zip(0..).filter(|(_, at)| !removed.contains(at));
            remaining.extend(kept.flat_map(|(row, _)| row));
            parts.push(network.without(&removed).unwrap());
        }
        let network = Network::joined(&parts.iter().collect::<Vec<_>>()).unwrap();
        let queries = source.rows(70, 5, u32::from(!is_binary));
        let (ranked, queries) =
            (Sample::new(remaining, width).ranked(&queries), queries.codes(is_binary));
        for most in [1, 2, 7, 25, 200, usize::MAX] {
            let radius = if random.bool() && most < usize::MAX { width } else { random.usize(..7) };
            let margin = if most == 2 { random.u32(1..4) } else { u32::MAX };
            let wanted = Wanted { most, margin, ..Wanted::within(radius, width) };
            let lists: Vec<_> = ranked.iter().map(|all| expected(all, wanted)).collect();
            let context = format!("{} case {case}, {most} within {radius}", level.name());
            if !wanted.is_radius() {
                assert!(nearest(&runtime, &network, queries, wanted) == lists, "{context}");
            }
            // Scanning so few patterns is cheap, so the route is told that it is not.
            let Some(mut route) = Route::of(&network, Wanted { most: 1, ..wanted }) else {
                continue;
            };
            (route.wanted, route.budget) = (wanted, 2e6);
            let rows = Mutex::new(Vec::new());
            let check = |row: usize, keys: &[Key]| {
                let list = keys.iter().map(|&key| (distance_of(key).into(), index_of(key).into()));
                let list: Vec<(i64, i64)> = list.collect();
                assert!(
                    list.is_empty() && lists[row].is_empty()
                        || expected(&list, wanted) == lists[row],
                    "{context}"
                );
                rows.lock().unwrap().push(row);
                Ok(())
            };
            let mut all = route.lists(&runtime, queries, &check).unwrap();
            left += all.len();
            looked_up[usize::from(letters > 2) + usize::from(letters > 128)] += 70 - all.len();
            all.extend(rows.into_inner().unwrap());
            all.sort_unstable();
            assert!(all.into_iter().eq(0..70), "{context}");
        }
    }
    assert!(looked_up.iter().all(|&count| count > 1000) && left > 1000, "{looked_up:?} {left}");
}

fn hashes(count: usize) -> Sample {
    Source::new(1, 64, 2, count).rows(count, 2, 0)
}

#[test]
fn an_index_is_built_once_it_has_been_paid_for_and_outlives_a_removal() {
    let (runtime, patterns) = (runtimes().last().unwrap(), hashes(50_000));
    let (codes, one) = (patterns.codes(true), Wanted { most: 1, ..Wanted::within(64, 64) });
    let network = Network::new(&runtime, codes).unwrap();
    let far = Source::new(2, 64, 2, 4000).rows(4000, 0, 0);
    nearest(&runtime, &network, far.codes(true), one);
    nearest(&runtime, &network, far.codes(true), one);
    assert_eq!(network.index_bytes(), 0, "no pattern was near");
    let calls = (0..9000).position(|row| {
        assert_eq!(nearest(&runtime, &network, codes.slice(row..row + 1), one)[0][0].0, 0);
        network.index_bytes() > 0
    });
    assert!(calls.is_some_and(|calls| calls > 100), "{calls:?}");
    let small = network.index_bytes();
    assert_eq!(network.without(&[7]).unwrap().index_bytes(), small);
    assert!(Route::of(&network, Wanted::within(5, 64)).is_none());
    network.within(&runtime, codes, 5, MOST_RESULTS).unwrap();
    let route =
        Route::of(&network, Wanted::within(5, 64)).expect("a wider radius gets more tables");
    assert!(route.lists(&runtime, codes.slice(0..500), &|_, _| Ok(())).unwrap().is_empty());
}

#[test]
fn a_build_that_is_cancelled_or_has_no_room_leaves_the_scan() {
    let (level, patterns) = (runtimes().last().unwrap().level, hashes(30_000));
    let (runtime, codes) = (|| Runtime::new(level, Some(2)), patterns.codes(true));
    let network = Network::new(&runtime(), codes).unwrap();
    let within = |runtime: Runtime| network.within(&runtime, codes.slice(0..5000), 2, MOST_RESULTS);
    assert_eq!(within(runtime().gauged_by(&|| None)), Err(Error::Cancelled));
    let scanned = within(runtime().gauged_by(&|| Some(1e5))).unwrap();
    assert_eq!(network.index_bytes(), 0);
    assert!(within(runtime()).unwrap() == scanned && network.index_bytes() > 0);
}

/// Sparse near duplicates, a set of copies, two dense clusters close together, and a long chain.
fn crowd(seed: u64) -> Vec<u64> {
    let mut random = Rng::with_seed(seed);
    let (centre, mut link) = (random.u64(..), random.u64(..));
    let mut words: Vec<u64> = (0..6000).map(|_| random.u64(..)).collect();
    for at in 0..9000 {
        let mut noise = |flips| (0..flips).fold(0, |noise, _| noise ^ 1 << random.u32(..40));
        link ^= if at % 9 == 8 { noise(2) } else { 0 };
        words.push(match at % 9 {
            0 => words[at / 2] ^ noise(at % 5),
            1 => words[0],
            2..=5 => centre ^ noise(4),
            6 | 7 => centre ^ 7 << 61 ^ noise(3),
            _ => link,
        });
    }
    if seed.is_multiple_of(2) {
        random.shuffle(&mut words);
    }
    words
}

#[test]
fn pairs_and_groups_are_those_of_plain_loops_with_an_index_and_without() {
    let level = runtimes().last().unwrap().level;
    for (seed, radius) in [(0, 0), (1, 1), (2, 2), (3, 3), (4, 22)] {
        let words = crowd(seed);
        let bits = words.iter().flat_map(|word| (0..64).map(move |bit| (word >> bit) as u32 & 1));
        let patterns = Sample::new(bits.collect(), 64);
        let (mut pairs, mut labels) = (Vec::new(), Vec::from_iter(0..words.len()));
        let root = |labels: &[usize], mut row: usize| {
            while labels[row] != row {
                row = labels[row];
            }
            row
        };
        for first in 0..words.len() {
            for second in first + 1..words.len() {
                let distance = (words[first] ^ words[second]).count_ones();
                if distance <= radius {
                    pairs.extend((radius < 4).then_some((
                        first as i64,
                        second as i64,
                        distance.into(),
                    )));
                    let roots = [root(&labels, first), root(&labels, second)];
                    for row in [first, second, roots[0], roots[1]] {
                        labels[row] = roots[0].min(roots[1]);
                    }
                }
            }
        }
        let roots: Vec<_> = (0..words.len()).filter(|&row| labels[row] == row).collect();
        let numbers =
            (0..words.len()).map(|row| roots.binary_search(&root(&labels, row)).unwrap() as i64);
        for (room, threads) in [(f64::INFINITY, 3), (0.0, 2)] {
            let asked = AtomicUsize::new(0);
            let gauge = || Some(room).inspect(|_| _ = asked.fetch_add(1, Relaxed));
            let runtime = Runtime::new(level, Some(threads)).gauged_by(&gauge);
            let (codes, radius) = (patterns.codes(seed != 1), radius as usize);
            assert!(numbers.clone().eq(groups(&runtime, codes, radius).unwrap()), "{seed} {room}");
            assert_eq!((runtime.take_progress(), asked.load(Relaxed) > 0), (15_000, radius < 4));
            if radius < 4 {
                let network = Network::new(&runtime, codes).unwrap();
                let found = network.pairs(&runtime, codes, radius, pairs.len()).unwrap();
                let listed = (0..found.first.len())
                    .map(|at| (found.first[at], found.second[at], found.distances[at]));
                assert!(listed.eq(pairs.iter().copied()), "{seed} {room}");
                assert_eq!(
                    (runtime.take_progress(), network.index_bytes() > 0),
                    (15_000, room > 0.0)
                );
                assert!(network.pairs(&runtime, codes, radius, pairs.len() - 1).is_err());
            }
        }
    }
}
