//! Ward's clustering of weighted points (Ward, 1963), joining only those that an edge links.
//!
//! Joining clusters of weights `a` and `b`, whose means are `d` apart, adds `d²·a·b / (a + b)` to
//! the scatter. The cheapest join goes first. A heap holds an offer for each edge, and an offer
//! lapses once either side has changed.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::clouds::squared_distance;
use crate::error::{Result, copied, filled, require};
use crate::matrix::Matrix;
use crate::runtime::Runtime;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    /// A point without weight costs nothing, so those join first, and by distance.
    is_weighted: bool,
    /// The bits of a float that is not negative, which sort as it does.
    cost: u64,
    pair: [usize; 2],
    /// The number of joins before it was made.
    time: usize,
}

struct Clusters {
    dims: usize,
    means: Vec<f64>,
    weights: Vec<f64>,
}

impl Clusters {
    /// None for two without weight: each is to wait for a weighted cluster to reach it.
    fn offer(&self, a: usize, b: usize, time: usize) -> Option<Reverse<Offer>> {
        let mean = |at: usize| &self.means[at * self.dims..][..self.dims];
        let square = squared_distance(mean(a), mean(b));
        let (first, second) = (self.weights[a], self.weights[b]);
        let is_weighted = first > 0.0 && second > 0.0;
        let factor = if is_weighted { first * (second / (first + second)) } else { 1.0 };
        let (cost, pair) = ((square * factor).to_bits(), [a.min(b), a.max(b)]);
        (first + second > 0.0).then_some(Reverse(Offer { is_weighted, cost, pair, time }))
    }

    fn join(&mut self, kept: usize, gone: usize) {
        self.weights[kept] += self.weights[gone];
        let share = self.weights[gone] / self.weights[kept];
        for k in 0..self.dims {
            let (own, other) = (self.means[kept * self.dims + k], self.means[gone * self.dims + k]);
            self.means[kept * self.dims + k] = own + share * (other - own);
        }
    }
}

/// For each point, a point that stands for its cluster once `count` are left, or no edge is.
/// `edges` holds pairs of points.
pub fn ward(
    runtime: &Runtime,
    points: Matrix<f64>,
    weights: &[f64],
    edges: &[i64],
    count: usize,
) -> Result<Vec<i64>> {
    let size = points.rows();
    require!(weights.len() == size, "one weight a point is needed");
    require!(edges.iter().all(|&end| (0..size as i64).contains(&end)), "an edge has no point");
    let (means, weights) = (copied(points.values())?, copied(weights)?);
    let mut clusters = Clusters { dims: points.columns(), means, weights };
    let (mut linked, mut offers) = (filled(&[size], BTreeSet::new())?, BinaryHeap::new());
    for edge in edges.chunks_exact(2) {
        let (a, b) = (edge[0] as usize, edge[1] as usize);
        if a != b && linked[a].insert(b) && linked[b].insert(a) {
            offers.extend(clusters.offer(a, b, 0));
        }
    }
    let (mut changed, mut joins) = (filled(&[size], 0)?, Vec::new());
    while size - joins.len() > count {
        let Some(Reverse(Offer { pair: [a, b], time, .. })) = offers.pop() else { break };
        if time < changed[a].max(changed[b]) {
            continue;
        }
        runtime.check()?;
        let (kept, gone) = if clusters.weights[a] < clusters.weights[b] { (b, a) } else { (a, b) };
        clusters.join(kept, gone);
        joins.push((kept, gone));
        (changed[kept], changed[gone]) = (joins.len(), usize::MAX);
        for other in std::mem::take(&mut linked[gone]) {
            linked[other].remove(&gone);
            if other != kept {
                linked[other].insert(kept);
                linked[kept].insert(other);
            }
        }
        offers.extend(linked[kept].iter().filter_map(|&to| clusters.offer(kept, to, joins.len())));
    }
    let mut roots: Vec<i64> = (0..size as i64).collect();
    for &(kept, gone) in joins.iter().rev() {
        roots[gone] = roots[kept];
    }
    Ok(roots)
}
