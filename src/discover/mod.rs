//! Finding the checkout that holds a directory, and the repository that it belongs to.
//!
//! It relies only on files on disk, and runs neither git nor jj.

mod checkout;
pub mod jj;
mod main_checkout;

pub use checkout::{checkout_at, find};
pub use main_checkout::MAIN_CHECKOUT_LINK;
