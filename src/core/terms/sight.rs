//! Which calls are trapped, beyond writes.

/// What the broker has to see, beyond writes. Each such call costs a round trip, so the broker
/// sees them only when it must.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sight {
    /// Opens for reading.
    pub reads: bool,
    /// Messages that name an address.
    pub sends: bool,
    /// Whether no kernel rule backs up the broker for these calls, so that one which it cannot read
    /// must fail.
    pub is_only_guard: bool,
}
