//! Rows as users give them, and what is known of their columns.

pub mod coding;
pub mod features;
pub mod scaling;
pub mod source;
