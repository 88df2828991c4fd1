use super::extent::Extent;
use super::importance::{Trial, importances};
use super::noise::{self, SEGMENTS};
use crate::input::knots::Cell;
use crate::input::ramps::Ramps;
use crate::matrix::Matrix;
use crate::testing::{double, noise, runtimes};

#[test]
fn the_scale_follows_the_one_column_that_sets_it() {
    let (rows, ones) = (noise(1, 4 * 3000), vec![1.0; 3000]);
    let truth = |row: &[f64]| 100.0 * (1.5 * row[1]).exp();
    let errors: Vec<f64> = rows.chunks(4).zip(noise(2, 3000)).map(|(r, e)| truth(r) * e).collect();
    for runtime in runtimes() {
        let (data, errors) = (double(&rows, 4), Matrix::new(&errors, 1).unwrap());
        let ramps = Ramps::fit(&runtime, data, &[0; 4], &ones, SEGMENTS).unwrap();
        let found = noise::fit(&runtime, &ramps, data, errors, &ones).unwrap();
        assert_eq!(found.columns, [1, 3]);
        let mut logs = [0f64; 3];
        let queries = [-0.8, 0.0, 0.0, 0.5, 0.8, -0.5];
        found.log_scales.apply(&runtime, double(&queries, 2), &mut logs).unwrap();
        for (log, x) in logs.iter().zip([-0.8, 0.0, 0.8]) {
            // A uniform error's mean size is half its bound.
            assert!((log - (0.5 * truth(&[0.0, x])).ln()).abs() < 0.15, "{logs:?}");
        }
        let size = found.scores.iter().map(|score| score.abs()).sum::<f64>() / 3000.0;
        assert!((size - 1.0).abs() < 0.03);
    }
}

#[test]
fn only_rows_beyond_the_range_or_in_a_hole_are_distant() {
    // Two short stretches of the diagonal.
    let along = noise(1, 800).into_iter().map(|x| x + 4f64.copysign(x));
    let rows: Vec<f64> = along.flat_map(|x| [x, 1000.0 * x]).collect();
    for runtime in runtimes() {
        let data = double(&rows, 2);
        let ramps = Ramps::fit(&runtime, data, &[0; 2], &[1.0; 800], SEGMENTS).unwrap();
        let extent = Extent::of(&ramps, data, &[0.5; 2], &[0.0, 0.25]).unwrap();
        assert!(extent.distances(&runtime, data).unwrap().iter().all(|&d| d == 0.0));
        let median = extent.spans[0].median;
        let queries = [0.0, 0.0, 4.5, -4500.0, 15.0, 15e3, 1e150, 0.0, median, f64::NAN];
        let found = extent.distances(&runtime, double(&queries, 2)).unwrap();
        // A deviation is a quarter of the range, or 2.5.
        for (got, wanted) in found.iter().zip([1.6, 2.4, 4.0, 1e100, 0.5]) {
            assert!((got / wanted - 1.0).abs() < 0.1, "{found:?}");
        }
    }
}

#[test]
fn a_column_counts_by_its_effect_unless_that_is_no_help() {
    let (rows, ones) = (noise(1, 5 * 2000), vec![1.0; 2000]);
    for runtime in runtimes() {
        let ramps = Ramps::fit(&runtime, double(&rows, 5), &[0; 5], &ones, 12).unwrap();
        let all: Vec<usize> = (0..2000).collect();
        let cells = ramps.knots.cells(&runtime, double(&rows, 5), &all).unwrap();
        let knots = ramps.knots.parts().2;
        let value = |cell: Cell| {
            let at = cell.slot as usize;
            knots[at] + f64::from(cell.fraction) * (knots[at + 1] - knots[at])
        };
        // The product's columns tell nothing alone.
        let truth = |c: &[Cell]| 2.0 * value(c[0]) + 3f64.sqrt() * value(c[1]) * value(c[2]);
        let trial = |cells| Trial { cells, weight: 1.0, targets: vec![truth(cells)] };
        let folds = [cells.chunks(5).map(trial).collect()];
        let overfitted = |_| {
            Ok(|_: &[&Trial], cells: &[Cell], out: &mut [f32]| {
                for (cells, out) in cells.chunks(5).zip(out) {
                    *out = (truth(cells) + 0.5 * value(cells[3])) as f32;
                }
            })
        };
        let found = importances(&runtime, &ramps, (&folds, false), (overfitted, 1)).unwrap();
        for (got, wanted) in found.iter().zip([0.5, 0.25, 0.25, 0.0, 0.0]) {
            assert!((got - wanted).abs() < 0.03, "{found:?}");
        }
    }
}
