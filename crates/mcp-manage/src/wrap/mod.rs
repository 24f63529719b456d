//! `airlock mcp enable` and `airlock mcp disable`.
//!
//! Each makes a `plan`, which the user sees before `apply` changes anything.

mod apply;
mod disable;
mod enable;
mod naming;
mod plan;

pub use self::plan::WrapPlan;
