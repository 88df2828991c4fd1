//! The networks. None imports another.

pub mod hamming;
pub mod mlp;
pub mod radial;
pub mod som;
