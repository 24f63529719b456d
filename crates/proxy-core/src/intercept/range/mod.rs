//! Range requests to a host whose responses are masked.
//!
//! A secret is recognised only when it is whole, so a client could read one in short ranges. The
//! server is therefore asked for a margin on both sides, as long as the longest text that the
//! masker recognises. The wider body is masked, which keeps its length, and is then trimmed to what
//! the client asked for. A secret that touches the client's bytes lies whole in the wider body.
//!
//! `plan` decides what to do, from the heads of a request and its response alone. It reads them with
//! `headers`, `positions` and `signature`. `body` then does the masking and trimming.

mod body;
mod headers;
mod plan;
mod positions;
mod signature;

pub(super) use self::body::{trimmed_response, unsatisfiable_response};
pub(super) use self::headers::{is_encoded, remove_body_checksums, remove_range};
pub(super) use self::plan::{RangePlan, Treatment};

#[cfg(test)]
mod tests;
