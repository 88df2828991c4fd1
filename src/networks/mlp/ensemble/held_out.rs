//! What the members' folds say of the finished ensemble.

use super::super::forward::Workspace;
use super::calibration::HeldOut;
use super::folds::{Answers, Observation, Table};
use super::member::Shared;
use super::score::{exponentiate, forward};
use crate::error::{Result, collected, filled};
use crate::input::knots::Cell;
use crate::runtime::Runtime;
use crate::trust::importance::{self, BLOCK, Trial};

/// Rows, and a regression's answers for them from the members that set them aside.
#[derive(Default)]
pub struct OutOfFold {
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
    /// Rows by outputs, in the targets' own units.
    pub answers: Vec<f64>,
}

/// `factor` is the calibration's.
pub(super) fn answers(table: &Table, folds: &[HeldOut], factor: f64) -> Result<OutOfFold> {
    let Answers::Values(_, (offsets, scales)) = &table.answers else {
        return Ok(OutOfFold::default());
    };
    let observations = || folds.iter().flat_map(|fold| fold.observations);
    let sums = folds.iter().flat_map(|fold| fold.sums).zip(offsets.iter().zip(scales).cycle());
    Ok(OutOfFold {
        rows: collected(observations().map(|own| table.rows[own.group as usize]))?,
        weights: collected(observations().map(|own| f64::from(own.weight)))?,
        answers: collected(
            sums.map(|(&s, (offset, scale))| factor * f64::from(s) * scale + offset),
        )?,
    })
}

/// `members` has each one's table and weights.
pub(super) fn importances(
    runtime: &Runtime,
    Shared { table, layout, plan }: Shared,
    folds: &[HeldOut],
    members: &[(Vec<f32>, &[f32])],
) -> Result<Vec<f64>> {
    let has_classes = matches!(table.answers, Answers::Classes(_));
    let trial = |own: &Observation| Trial {
        cells: table.cells(own),
        weight: own.weight.into(),
        targets: match &table.answers {
            Answers::Classes(classes) => vec![classes[own.group as usize].into()],
            Answers::Values(..) => table.values(own).to_vec(),
        },
    };
    let trials = folds.iter().map(|fold| collected(fold.observations.iter().map(trial)));
    let trials = trials.collect::<Result<Vec<_>>>()?;
    let (columns, outputs) = (table.ramps.knots.columns(), table.outputs());
    let answerer = |fold: usize| {
        let (member, mut space) = (&members[fold], Workspace::new(layout, BLOCK, false)?);
        let (mut wide, mut terms) = (filled(&[outputs], 0.0)?, filled(&[outputs], 0.0)?);
        Ok(move |trials: &[&Trial], cells: &[Cell], out: &mut [f32]| {
            let rows = cells.chunks(columns);
            let sums = forward(layout, &plan.embedding, (&member.0, member.1), rows, &mut space);
            for (row, trial) in trials.iter().enumerate() {
                if has_classes {
                    wide.iter_mut().zip(sums.row(row)).for_each(|(to, &sum)| *to = sum.into());
                    let total = exponentiate(&wide, &mut terms);
                    out[row] = (terms[trial.targets[0] as usize] / total) as f32;
                } else {
                    out[row * outputs..][..outputs].copy_from_slice(&sums.row(row)[..outputs]);
                }
            }
        })
    };
    importance::importances(
        runtime,
        &table.ramps,
        (&trials, has_classes),
        (answerer, layout.work()),
    )
}
