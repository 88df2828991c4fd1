//! Rows as users give them, and what is known of their columns.

pub mod scaling;
pub mod sparse;
