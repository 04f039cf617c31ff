//! From a directory to the checkout that holds it.

mod checkout;
pub mod jj;
mod main_checkout;

pub use checkout::{checkout_at, find};
pub use main_checkout::MAIN_CHECKOUT_LINK;
