//! The size of the members and of their training, from the size of the table.

use super::embedding::Embedding;
use super::folds::Table;
use crate::error::{Result, require};

/// The sizes below suit this many rows, and go with a power of a table's share of them.
const BASE_ROWS: f64 = 3000.0;
/// A small table's members are cheap and uncertain, and cannot spare a large fold.
const MEMBERS: f64 = 10.0;
const MEMBER_POWER: f64 = -0.3;
/// Of the first hidden layer. The second is half as wide, but each has `PER_OUTPUT` for an output.
const WIDTH: f64 = 64.0;
const WIDTH_POWER: f64 = 0.2;
const PER_OUTPUT: usize = 4;
const BATCH: f64 = 96.0;
const BATCH_POWER: f64 = 0.5;
/// A small table gets no fewer: it mostly stops early, but collinear columns need them all.
const STEPS: f64 = 1300.0;
const STEP_POWER: f64 = 0.3;
/// The multiply-adds that all the members' steps may come to, unless that is under `FEWEST_STEPS`.
const MOST_WORK: f64 = 3e11;
const FEWEST_STEPS: f64 = 300.0;
/// A number has up to `NUMBER_CHANNELS`, while all the columns would come to `NUMBER_INPUTS`.
const NUMBER_CHANNELS: usize = 4;
const NUMBER_INPUTS: usize = 160;

/// What the caller chooses. `None` leaves it to the table's size.
#[derive(Debug, Clone)]
pub struct Request {
    pub members: Option<usize>,
    pub hidden: Option<Vec<usize>>,
    /// A factor on the most steps that training takes.
    pub effort: f64,
    pub seed: u64,
}

pub(super) struct Plan {
    pub members: usize,
    pub embedding: Embedding,
    /// A member's inputs, hidden layers and outputs.
    pub sizes: Vec<usize>,
    pub batch: usize,
    /// The most that a member takes.
    pub steps: usize,
}

impl Plan {
    pub fn new(request: &Request, table: &Table) -> Result<Self> {
        require!(request.members != Some(0), "an ensemble needs a member");
        let size = table.observations.len() as f64 / BASE_ROWS;
        let channels = (NUMBER_INPUTS / table.ramps.knots.columns()).clamp(1, NUMBER_CHANNELS);
        let embedding = Embedding::for_ramps(&table.ramps, channels as u32)?;
        // An even number shares out well between threads.
        let members = in_multiples(MEMBERS * size.powf(MEMBER_POWER), 2).clamp(4, 14);
        let first = (WIDTH * size.powf(WIDTH_POWER)).clamp(WIDTH, 2.0 * WIDTH);
        let for_outputs = ((PER_OUTPUT * table.outputs()) as f64).min(2.0 * WIDTH);
        let usual = [first, first / 2.0].map(|width| in_multiples(width.max(for_outputs), 16));
        let hidden = request.hidden.as_deref().unwrap_or(&usual);
        let sizes = [&[embedding.inputs()], hidden, &[table.outputs()]].concat();
        let batch = in_multiples(BATCH * size.powf(BATCH_POWER), 6).clamp(24, 264);
        let weights = (embedding.inputs() + usual[1]) * usual[0] + usual[1] * table.outputs();
        let affordable = (MOST_WORK / (members * 3 * batch * weights) as f64).max(FEWEST_STEPS);
        let steps = request.effort * (STEPS * size.max(1.0).powf(STEP_POWER)).min(affordable);
        let members = request.members.unwrap_or(members);
        Ok(Self { members, embedding, sizes, batch, steps: steps.ceil().max(1.0) as usize })
    }
}

fn in_multiples(size: f64, of: usize) -> usize {
    (size / of as f64).round() as usize * of
}
