//! How many different rows a stream has had, from their smallest hashes (Bar-Yossef, Jayram, Kumar,
//! Sivakumar and Trevisan, "Counting distinct elements in a data stream", 2002).

use crate::matrix::Data;

/// The estimate's standard error is an eighth.
const KEPT: usize = 64;

/// Adds rows to `smallest`, which is in rising order, and returns the estimate.
pub fn distinct_rows(smallest: &mut Vec<u64>, data: Data) -> f64 {
    for row in 0..data.rows() {
        let cells = (0..data.columns()).map(|k| data.get(row, k).to_bits());
        let hash = mixed(cells.fold(0, |hash, cell| mixed(hash ^ cell)));
        if smallest.get(KEPT - 1).is_none_or(|&largest| hash < largest)
            && let Err(at) = smallest.binary_search(&hash)
        {
            smallest.insert(at, hash);
            smallest.truncate(KEPT);
        }
    }
    match smallest.get(KEPT - 1) {
        Some(&largest) => (KEPT - 1) as f64 * u64::MAX as f64 / (largest as f64).max(1.0),
        None => smallest.len() as f64,
    }
}

/// Written out, since saved models hold its results and a library's hash may change.
fn mixed(bits: u64) -> u64 {
    let product = u128::from(bits ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
