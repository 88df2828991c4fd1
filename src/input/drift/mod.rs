//! Whether columns have moved: a histogram of each, and the comparison of two.

pub mod histograms;
pub mod repeats;
#[cfg(test)]
mod tests;
pub mod verdict;
