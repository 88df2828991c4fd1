//! Small groups of rows that lie apart from the other rows of their units.
//!
//! Of the worst-fitted rows, the one that would save the others most error as a unit starts a try.
//! A few of Lloyd's moves gather the rows that such a unit would win, and they are a group if a gap
//! parts them from those that they leave behind.

use super::clouds::{Clouds, squared_distance};
use crate::error::{Result, collected, copied, filled, require};
use crate::matrix::Matrix;
use crate::runtime::Runtime;

const SEEDS: usize = 256;
const TRIES: usize = 16;
const FEWEST_ROWS: usize = 5;
/// From the edge of the other rows to a group's mean, in its standard deviations. A tail cut from a
/// normal distribution has about 1.5, and a half of a uniform one 2.3.
const GAP: f64 = 2.8;

/// The rows of each group. `winners` has the row of `units` that each of `points` belongs to.
pub fn hidden_groups(
    runtime: &Runtime,
    points: Matrix<f64>,
    units: Matrix<f64>,
    mut winners: Vec<usize>,
) -> Result<Vec<Vec<usize>>> {
    require!(
        winners.len() == points.rows()
            && points.columns() == units.columns()
            && winners.iter().all(|&unit| unit < units.rows()),
        "one unit a row is needed"
    );
    let (rows, from) = (0..points.rows(), |row, to: &[f64]| squared_distance(points.row(row), to));
    let mut errors = collected(rows.clone().map(|row| from(row, units.row(winners[row]))))?;
    let mut seeds = collected(rows.clone())?;
    seeds.sort_by(|&a, &b| errors[b].total_cmp(&errors[a]));
    seeds.truncate(SEEDS);
    let saved = |seed| seeds.iter().map(|&row| (errors[row] - from(row, seed)).max(0.0)).collect();
    let mut savings: Vec<Vec<f64>> = seeds.iter().map(|&seed| saved(points.row(seed))).collect();
    let mut groups = Vec::new();
    for _ in 0..TRIES {
        runtime.check()?;
        let gain = |saved: &[f64]| saved.iter().sum::<f64>();
        let best = savings.iter().min_by(|a, b| gain(b).total_cmp(&gain(a)));
        let Some(best) = best.filter(|saved| gain(saved) > 0.0) else { break };
        let first = collected((0..seeds.len()).filter(|&at| best[at] > 0.0).map(|at| seeds[at]))?;
        let mut members = copied(&first)?;
        for _ in 0..3 {
            if !members.is_empty() {
                let centre = cloud(points, &members)?.means;
                members = collected(rows.clone().filter(|&row| from(row, &centre) < errors[row]))?;
            }
        }
        let is_member = |row: &usize| members.binary_search(row).is_ok();
        for (at, seed) in seeds.iter().enumerate() {
            if is_member(seed) || first.contains(seed) {
                savings.iter_mut().for_each(|saved| saved[at] = 0.0);
            }
        }
        let mut is_shared = filled(&[units.rows() + TRIES], false)?;
        members.iter().for_each(|&row| is_shared[winners[row]] = true);
        let others = rows.clone().filter(|row| is_shared[winners[*row]] && !is_member(row));
        if lie_apart(points, &members, &collected(others)?)? {
            let centre = cloud(points, &members)?.means;
            for &row in &members {
                (winners[row], errors[row]) = (units.rows() + groups.len(), from(row, &centre));
            }
            groups.push(members);
        }
    }
    Ok(groups)
}

fn cloud(points: Matrix<f64>, rows: &[usize]) -> Result<Clouds> {
    let means = collected(rows.iter().flat_map(|&row| points.row(row)).copied())?;
    let (counts, variances) = (filled(&[rows.len()], 1.0)?, filled(&[means.len()], 0.0)?);
    Clouds::new(points.columns(), counts, means, variances)?.pooled(&filled(&[rows.len()], 0)?)
}

fn lie_apart(points: Matrix<f64>, group: &[usize], others: &[usize]) -> Result<bool> {
    if group.len() < FEWEST_ROWS || others.len() < 3 {
        return Ok(false);
    }
    let (own, rest) = (cloud(points, group)?, cloud(points, others)?);
    let square = squared_distance(&own.means, &rest.means);
    let length = square.sqrt().max(1e-150);
    let along = |&row: &usize| -> f64 {
        let cells = points.row(row).iter().zip(&rest.means).zip(&own.means);
        cells.map(|((x, from), to)| (x - from) * ((to - from) / length)).sum()
    };
    let scatter: f64 = group.iter().map(|row| (along(row) - length).powi(2)).sum();
    // The others may be several groups, so only their near edge counts.
    let mut steps = collected(others.iter().map(along))?;
    let edge = *steps.select_nth_unstable_by((others.len() - 1) * 17 / 20, f64::total_cmp).1;
    // In many dimensions, the means of a few rows lie this far apart by chance.
    let chance = |side: &Clouds| side.variances.iter().sum::<f64>() / (side.counts[0] - 1.0);
    let gap = (square - chance(&own) - chance(&rest)).max(0.0).sqrt() - edge.max(0.0);
    Ok(gap > GAP * (scatter / (own.counts[0] - 1.0)).sqrt())
}
