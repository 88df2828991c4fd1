//! Sets of rows, each known by their number, and their mean and variance in each feature: the units
//! of a map, or clusters of them. `labels` say which *pool* each cloud is in, and count from 0.

use crate::error::{Result, collected, filled, require};
use crate::runtime::{Runtime, ranges};

const MOST_MOVES: usize = 20;
/// The most variance of a small group, against that of the widest large one.
const LOOSE: f64 = 2.5;

pub struct Clouds {
    pub dims: usize,
    pub counts: Vec<f64>,
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
}

/// In eight running sums, which the compiler can keep in vectors.
pub(super) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let ((wide_a, rest_a), (wide_b, rest_b)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in wide_a.iter().zip(wide_b) {
        (0..8).for_each(|k| sums[k] += (a[k] - b[k]) * (a[k] - b[k]));
    }
    sums.into_iter().chain(rest_a.iter().zip(rest_b).map(|(a, b)| (a - b) * (a - b))).sum()
}

impl Clouds {
    pub fn new(
        dims: usize,
        counts: Vec<f64>,
        means: Vec<f64>,
        variances: Vec<f64>,
    ) -> Result<Self> {
        require!(
            !means.is_empty() && [means.len(), variances.len()] == [counts.len() * dims; 2],
            "one count, mean and variance a cloud are needed"
        );
        Ok(Self { dims, counts, means, variances })
    }

    fn len(&self) -> usize {
        self.counts.len()
    }

    fn mean(&self, at: usize) -> &[f64] {
        &self.means[at * self.dims..][..self.dims]
    }

    fn variance(&self, at: usize) -> &[f64] {
        &self.variances[at * self.dims..][..self.dims]
    }

    /// The mean squared distance of a cloud's rows from their mean.
    fn scatter(&self, at: usize) -> f64 {
        self.variance(at).iter().sum()
    }

    /// The pools, without their variances.
    fn centres(&self, labels: &[usize]) -> Result<Self> {
        require!(
            labels.len() == self.len() && labels.iter().all(|&pool| pool < labels.len()),
            "one label a cloud is needed"
        );
        let (dims, size) = (self.dims, labels.iter().max().map_or(0, |last| last + 1));
        let (mut counts, mut means) = (filled(&[size], 0.0)?, filled(&[size, dims], 0.0)?);
        labels.iter().zip(&self.counts).for_each(|(&pool, count)| counts[pool] += count);
        for (at, &pool) in labels.iter().enumerate() {
            let (share, sums) = (self.counts[at] / counts[pool], &mut means[pool * dims..][..dims]);
            sums.iter_mut().zip(self.mean(at)).for_each(|(sum, x)| *sum += share * x);
        }
        Ok(Self { dims, counts, means, variances: Vec::new() })
    }

    pub fn pooled(&self, labels: &[usize]) -> Result<Self> {
        let pools = self.centres(labels)?;
        let mut variances = filled(&[pools.means.len()], 0.0)?;
        for (at, &pool) in labels.iter().enumerate() {
            let share = self.counts[at] / pools.counts[pool];
            for (k, sum) in variances[pool * self.dims..][..self.dims].iter_mut().enumerate() {
                let step = self.mean(at)[k] - pools.mean(pool)[k];
                *sum += share * (self.variance(at)[k] + step * step);
            }
        }
        Ok(Self { variances, ..pools })
    }

    /// Pools by pools: the distance between their means over twice their pooled standard deviation
    /// along it.
    pub fn separations(&self, runtime: &Runtime, labels: &[usize]) -> Result<Vec<f64>> {
        let pools = self.pooled(labels)?;
        let size = pools.len();
        let square = |a: usize, b: usize| squared_distance(pools.mean(a), pools.mean(b));
        let work = 4 * self.means.len() * size;
        let along = runtime.map(work, 0..size, |own| {
            let members = collected((0..self.len()).filter(|&at| labels[at] == own))?;
            collected((0..size).map(|other| {
                let (from, to) = (pools.mean(own), pools.mean(other));
                let shrink = 1.0 / square(own, other).sqrt().max(1e-150);
                let variance = |&at: &usize| {
                    let (mut step, mut within) = (0.0, 0.0);
                    for k in 0..self.dims {
                        let way = (to[k] - from[k]) * shrink;
                        step += (self.mean(at)[k] - from[k]) * way;
                        within += self.variance(at)[k] * way * way;
                    }
                    self.counts[at] * (step * step + within)
                };
                members.iter().map(variance).sum::<f64>() / pools.counts[own]
            }))
        })?;
        // In many dimensions, the means of a few rows lie this far apart by chance.
        let chance = |at: usize| pools.scatter(at) / pools.counts[at].max(1.0);
        collected((0..size * size).map(|pair| {
            let (a, b) = (pair / size, pair % size);
            let gap = (square(a, b) - (chance(a) + chance(b))).max(0.0);
            (gap / (2.0 * (along[a][b] + along[b][a])).max(1e-6 * gap + 1e-300)).sqrt()
        }))
    }

    /// The labels after Lloyd's moves, in which no cloud leaves its group and no pool empties.
    pub fn refined(
        &self,
        runtime: &Runtime,
        mut labels: Vec<usize>,
        groups: &[usize],
    ) -> Result<Vec<usize>> {
        require!(groups.len() == self.len(), "one group a cloud is needed");
        for _ in 0..MOST_MOVES {
            let pools = self.centres(&labels)?;
            let mut group_of = filled(&[pools.len()], usize::MAX)?;
            labels.iter().zip(groups).for_each(|(&pool, &group)| group_of[pool] = group);
            let nearest = |at: usize| {
                let open = (0..pools.len()).filter(|&pool| group_of[pool] == groups[at]);
                let each =
                    open.map(|pool| (pool, squared_distance(self.mean(at), pools.mean(pool))));
                each.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(labels[at], |(pool, _)| pool)
            };
            let (work, blocks) = (4 * self.means.len() * pools.len(), ranges(self.len(), 256));
            let moved = runtime.map(work, blocks, |block| collected(block.map(nearest)))?.concat();
            if moved == labels || (0..pools.len()).any(|pool| !moved.contains(&pool)) {
                break;
            }
            labels = moved;
        }
        Ok(labels)
    }

    /// Rousseeuw's (1987), with root mean square distances between clouds' and pools' rows.
    pub fn silhouette(&self, labels: &[usize]) -> Result<f64> {
        let pools = self.pooled(labels)?;
        let scatters = collected((0..pools.len()).map(|pool| pools.scatter(pool)))?;
        let width = |(at, &own): (usize, &usize)| {
            let (scatter, size) = (self.scatter(at), pools.counts[own]);
            let square =
                |to| squared_distance(self.mean(at), pools.mean(to)) + scatters[to] + scatter;
            // A row is not among its own neighbours.
            let near = (square(own) * size / (size - 1.0)).sqrt();
            let others = (0..pools.len()).filter(|&pool| pool != own);
            let far = others.map(square).fold(f64::MAX, f64::min).sqrt();
            if size > 1.5 {
                self.counts[at] * (far - near) / far.max(near).max(1e-150)
            } else {
                0.0
            }
        };
        Ok(labels.iter().enumerate().map(width).sum::<f64>() / self.counts.iter().sum::<f64>())
    }

    /// The variance between the pools over that within them.
    pub fn contrast(&self, labels: &[usize]) -> Result<f64> {
        let pools = self.pooled(labels)?;
        let whole = pools.pooled(&filled(&[pools.len()], 0)?)?;
        let scatters = (0..pools.len()).map(|pool| pools.counts[pool] * pools.scatter(pool));
        let within = scatters.sum::<f64>() / whole.counts[0];
        Ok((whole.scatter(0) - within) / within.max(1e-150))
    }

    /// Numbers the clouds that are not outliers, and gives each of the others its nearest's number.
    /// Outliers are fewer than `fewest` rows, or a small cloud more scattered than the large ones.
    fn hosts(&self, fewest: f64) -> Result<Vec<usize>> {
        let (all, counts) = (0..self.len(), &self.counts);
        let few = counts.iter().copied().fold(0.0, f64::max).min(counts.iter().sum::<f64>() / 20.0);
        let large = all.clone().filter(|&at| counts[at] >= few);
        let widest = large.map(|at| self.scatter(at)).fold(0.0, f64::max);
        let is_host =
            |&at: &usize| self.scatter(at) <= LOOSE * widest && counts[at] >= fewest.min(few);
        let hosts = collected(all.clone().filter(is_host))?;
        collected(all.map(|at| {
            let away = |host: usize| squared_distance(self.mean(at), self.mean(hosts[host]));
            (0..hosts.len()).min_by(|&a, &b| away(a).total_cmp(&away(b))).unwrap_or(0)
        }))
    }

    /// The labels once all pools less than `apart` from each other have joined. Outliers join their
    /// nearest last, or the pool that they widen would swallow others.
    pub fn parted(
        &self,
        runtime: &Runtime,
        mut labels: Vec<usize>,
        apart: f64,
        fewest: f64,
    ) -> Result<Vec<usize>> {
        loop {
            let (pools, separations) = (self.pooled(&labels)?, self.separations(runtime, &labels)?);
            let (size, counts) = (pools.len(), &pools.counts);
            let margin = |a: usize, b: usize| {
                // A few rows can look tight by chance, so they must lie farther off.
                let needed = apart * (1.0 + 2.0 / counts[a].min(counts[b]).sqrt());
                separations[a * size + b] / needed
            };
            let pairs = (0..size).flat_map(|a| (a + 1..size).map(move |b| (a, b)));
            let margins = pairs.map(|(a, b)| (a, b, margin(a, b))).filter(|pair| pair.2 < 1.0);
            let Some((kept, gone, _)) = margins.min_by(|x, y| x.2.total_cmp(&y.2)) else {
                let hosts = pools.hosts(fewest)?;
                return collected(labels.iter().map(|&pool| hosts[pool]));
            };
            for pool in &mut labels {
                *pool = if *pool == gone { kept } else { *pool - usize::from(*pool > gone) };
            }
        }
    }
}
