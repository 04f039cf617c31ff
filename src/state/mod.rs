//! Stored state on which no decision of the core rests: ports, saved settings and mailboxes.
//!
//! It is built from the parts in `core::store`.

mod kept;
pub mod mailbox;
mod main_checkout;
pub mod ports;
mod private;
pub mod servers;
mod space;

pub use kept::KeptSettings;
pub use main_checkout::remember_main_checkout;
pub use private::{BLOCK, PrivateDir};
pub use space::free_bytes;
