//! What wtjail stores that no decision of the core rests on.

mod kept;
pub mod mailbox;
mod main_checkout;
pub mod ports;
mod private;

pub use kept::KeptSettings;
pub use main_checkout::remember_main_checkout;
pub use private::{BLOCK, PrivateDir};
