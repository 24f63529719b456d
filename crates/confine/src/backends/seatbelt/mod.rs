//! The `seatbelt` backend, for macOS. The profile can be made anywhere, and applied only there.

#[cfg(target_os = "macos")]
mod launch;
#[cfg(test)]
mod model;
mod profile;
#[cfg(test)]
mod tests;

pub(super) use self::profile::SeatbeltPlan;
