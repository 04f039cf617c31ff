//! What `/proc` says about a jail's processes: which there are, and how each was started.
//!
//! Who a caller is, for any decision of the core, is answered by `core::call::identity` instead.

mod details;
mod stat;
mod tree;

pub use details::{Lineage, ProcessKey, arguments, lineage, process_id, sum_of_fields, variable};
pub use tree::{all, descendants, exists, jailed};
