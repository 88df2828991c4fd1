use super::*;
use crate::testing::{double, in_every_mode, noise, runtimes};

fn traced(runtime: &Runtime, inhibition: Inhibition, start: Data) -> (Outcome, Vec<f64>) {
    let (outcomes, mut traces) =
        MaxNet::new(inhibition, 100_000).unwrap().run(runtime, start, true).unwrap();
    (outcomes[0], traces.remove(0))
}

/// One round as the formula has it.
fn round(inhibition: Inhibition, values: &[f64]) -> Vec<f64> {
    let active = values.iter().filter(|&&value| value > 0.0).count() as f64;
    let weight = |to: usize, from: usize| match inhibition {
        Inhibition::Adaptive => 1.0 / (active - 1.0),
        Inhibition::Fixed(weight) => weight,
        Inhibition::Random { seed } => {
            uniform(keys(seed, from).0, keys(seed, to).1) / (values.len() - 1) as f64
        }
    };
    let next = |to: usize| {
        let others = (0..values.len()).filter(|&from| from != to);
        (values[to] - others.map(|from| weight(to, from) * values[from]).sum::<f64>()).max(0.0)
    };
    (0..values.len()).map(next).collect()
}

#[test]
fn every_round_follows_the_formula_until_one_neuron_is_left() {
    for neurons in (1..=18).chain([65, 90]) {
        let start: Vec<f64> = noise(neurons as u64, neurons).iter().map(|v| v.abs()).collect();
        let fixed = Inhibition::Fixed(1.0 / (neurons + 1) as f64);
        for inhibition in [Inhibition::Adaptive, fixed, Inhibition::Random { seed: 9 }] {
            in_every_mode(&start, neurons, |runtime, data| {
                let (outcome, trace) = traced(runtime, inhibition, data);
                let rows: Vec<_> = trace.chunks(neurons).collect();
                assert_eq!((rows[0], rows.len()), (&start[..], outcome.rounds + 1));
                for pair in rows.windows(2) {
                    let expected = round(inhibition, pair[0]);
                    assert!(expected.iter().zip(pair[1]).all(|(a, b)| (a - b).abs() < 1e-9));
                }
                let left = (0..neurons).filter(|&at| rows[outcome.rounds][at] > 0.0);
                assert!(left.eq([outcome.winner]), "{inhibition:?} {neurons}");
            });
        }
    }
}

#[test]
fn equal_weights_end_on_the_first_maximum_however_hard_the_case() {
    let above = 0.1f64.next_up();
    let cases: [(&[f64], usize); 7] = [
        (&[0.0, 0.0, 0.0], 0),
        (&[0.1, 0.1, 0.1], 0),
        (&[1.0, 5.0, 5.0, 2.0], 1),
        (&[0.1, 0.1, above, 0.1, above, 1e-9], 2),
        (&[0.1, above, above, above, above, above, above], 1),
        (&[5e-324, 1e-323, 0.0], 1),
        (&[1e-150, 9e149, 1e150], 2),
    ];
    let fixed = [1e-300, 1e-9, 0.2, 1.0, 1e300].map(Inhibition::Fixed);
    for runtime in runtimes() {
        for (start, winner) in cases {
            for inhibition in fixed.into_iter().chain([Inhibition::Adaptive]) {
                let (outcome, trace) = traced(&runtime, inhibition, double(start, start.len()));
                assert_eq!(outcome.winner, winner, "{inhibition:?} {start:?}");
                assert!(trace.iter().all(|value| value.is_finite()));
            }
        }
    }
}

#[test]
fn random_weights_are_uniform_and_never_change() {
    let weight = |pair: usize| uniform(keys(1, pair / 300).0, keys(1, pair % 300).1);
    let mut tenths = [0; 10];
    (0..90_000).for_each(|pair| tenths[(10.0 * weight(pair)) as usize] += 1);
    assert!(tenths.iter().all(|count| (8600..9400).contains(count)), "{tenths:?}");
    // SplitMix64's first output from a seed of zero.
    assert_eq!(keys(0, 0), (0x7B1D_CDAF, 0xE220_A839));
    assert_eq!(uniform(1, 2) * f64::from(1u32 << 31), 1_123_555_563.0);
}

#[test]
fn bad_activations_are_named() {
    let maxnet = MaxNet::new(Inhibition::Adaptive, 9).unwrap();
    for bad in [-1.0, f64::NAN, f64::INFINITY] {
        let runtime = runtimes().last().unwrap();
        let error = maxnet.run(&runtime, double(&[1.0, 2.0, bad, 3.0], 2), false).unwrap_err();
        assert!(error.to_string().contains("row 1, column 0"));
    }
    assert!(MaxNet::new(Inhibition::Fixed(0.0), 9).is_err());
}
