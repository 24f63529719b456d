//! Decides which requests may reach the user's ssh-agent.

#![forbid(unsafe_code)]

pub mod filter;
pub mod known_hosts;
pub mod wire;
