//! Approval of exact bytes. The ledger keeps a copy of each approved file, and knows nothing of
//! what the bytes mean.

#![forbid(unsafe_code)]

mod diff;
mod ledger;

pub use diff::labelled as diff;
pub use ledger::{Approved, Bundle, Ledger, MAX_PROGRAMS_SIZE, Pending};
