//! What the development tasks share with the tests.
//!
//! [`requirements`] lists what a test may need from the machine, [`skips`] skips a test that lacks
//! one of those, and [`sys`] starts a process in a known state. The tasks are in `main.rs`.
//!
//! **Invariant:** nothing is skipped without being named, and with `CI` set nothing is skipped.
//!
//! **Never knows:** Airlock's own crates, so that a bug in Airlock cannot turn a failure into a skip.

pub mod requirements;
pub mod skips;
pub mod sys;
