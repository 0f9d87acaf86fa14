//! How long to wait before trying again.

use std::time::Duration;

/// Doubles from `first` with each of the `failures` so far, up to `limit`, with up to a quarter taken off
/// so that what failed together does not retry together.
pub fn delay(failures: u32, first: Duration, limit: Duration) -> Duration {
    first.saturating_mul(1 << failures.min(20)).min(limit).mul_f32(1.0 - fastrand::f32() / 4.0)
}
