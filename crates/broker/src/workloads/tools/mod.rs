//! Runs each call of a tool in a sandbox of its own, with that tool's secrets alone.

mod arguments;
mod hold;
mod shared_tmp;
mod tool;
mod tool_set;

pub(crate) use self::shared_tmp::SharedTmp;
pub(crate) use self::tool_set::Tools;
