//! `run --acp`, with an editor at the other end.
