//! What wtjail keeps in `<common>/wtjail/`, where no jail can write.

pub mod claims;
mod dir;
pub mod journal;
mod kept;
pub mod ledger;
mod lock;
pub mod mailbox;
mod main_checkout;
pub mod ports;
mod private;
pub mod runs;
mod tmpdir;

pub use dir::{StateDir, hiding_files};
pub use kept::KeptSettings;
pub use lock::lock_soon;
pub use main_checkout::remember_main_checkout;
pub use private::{BLOCK, PrivateDir};
pub use tmpdir::{is_tmpdir_name, new_tmpdir_name};
