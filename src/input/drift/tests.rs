use super::histograms::{BINS, GAP, Histograms, Scale, scale_of};
use super::repeats::distinct_rows;
use super::verdict::{Change, Column, compare};
use crate::matrix::LARGEST;
use crate::testing::{double, in_every_mode, noise, runtimes};

fn blank(width: usize) -> Histograms {
    Histograms { bins: Vec::new(), totals: vec![[0.0, LARGEST, -LARGEST]; width] }
}

fn reference_bin(value: f64, [centre, unit]: Scale) -> usize {
    if !value.is_finite() {
        return GAP;
    } else if unit == 0.0 {
        return value as usize + 1;
    }
    let units = ((value - centre) * unit.recip()) as f32;
    let edges = (0..255).map(|n| 2f32.powi(n / 4) * (1.0 + (n % 4) as f32 / 4.0));
    let steps = edges.take_while(|&edge| edge <= units.abs()).count();
    if units < 0.0 { 256 - steps } else { 256 + steps }
}

#[test]
fn counts_and_totals_match_their_definitions() {
    for (rows, width) in
        [(0, 2), (1, 1), (7, 3), (9, 100), (5, 128), (3, 129), (4, 600), (16_385, 3)]
    {
        let mut values = noise(rows as u64, rows * width);
        for (at, value) in values.iter_mut().enumerate() {
            *value = match (at % 11, at % width) {
                (3, _) => f64::NAN,
                (_, 1) => (value.abs() * 256.0).floor(),
                (7, _) => *value * 2f64.powi(at as i32 % 80),
                _ => *value,
            };
        }
        let scales: Vec<Scale> =
            (0..width).map(|k| if k == 1 { [0.0; 2] } else { [0.1, 0.03] }).collect();
        in_every_mode(&values, width, |runtime, data| {
            let mut found = blank(width);
            found.count(runtime, &scales, data).unwrap();
            for k in 0..width {
                let own = || values.iter().copied().skip(k).step_by(width);
                let mut counts = [0.0; BINS];
                own().for_each(|value| counts[reference_bin(value, scales[k])] += 1.0);
                assert_eq!(found.column(k), counts);
                let (present, [sum, low, high]) =
                    (own().filter(|v| v.is_finite()), found.totals[k]);
                let size: f64 = present.clone().map(f64::abs).sum();
                assert!((sum - present.clone().sum::<f64>()).abs() <= 1e-12 * size);
                assert_eq!(low, present.clone().fold(LARGEST, f64::min));
                assert_eq!(high, present.fold(-LARGEST, f64::max));
            }
        });
    }
}

#[test]
fn one_value_may_fill_a_counter_for_many_tasks() {
    let (mut found, values) = (blank(1), vec![2.5; 70_000]);
    let scale = scale_of(values.iter().copied());
    found.count(&runtimes().next().unwrap(), &[scale], double(&values, 1)).unwrap();
    assert_eq!(found.bins, [(256, 70_000)]);
}

#[test]
fn repeated_rows_count_once() {
    let values: Vec<f64> = (0..20_000).map(f64::from).collect();
    let mut smallest = Vec::new();
    assert_eq!(distinct_rows(&mut smallest, double(&values[..40].repeat(3), 2)), 20.0);
    let estimate = distinct_rows(&mut smallest, double(&values, 2));
    assert!((7_000.0..14_000.0).contains(&estimate), "{estimate}");
    assert_eq!(distinct_rows(&mut smallest, double(&values, 2)), estimate);
}

#[test]
fn a_change_must_be_both_sure_and_large() {
    let halves = |rows: f64, upper: f64| {
        let mut counts = [0.0; BINS];
        (counts[200], counts[300]) = (rows * (1.0 - upper), rows * upper);
        counts
    };
    let change = |trained, scored, upper| {
        let found = compare(Column::Number, &halves(trained, 0.5), &halves(scored, upper), 10);
        found.map(|found| found.0)
    };
    assert_eq!(change(1e6, 5e7, 0.62), Some(Change::Higher));
    assert_eq!(change(1e6, 5e7, 0.38), Some(Change::Lower));
    assert_eq!(change(1e6, 5e7, 0.58), None);
    assert_eq!(change(150.0, 5e7, 0.62), None);
    assert_eq!(change(1e6, 200.0, 0.62), None);
    assert_eq!(change(150.0, 200.0, 0.8), Some(Change::Higher));
    assert_eq!(change(150.0, 0.0, 0.8), None);
}
