//! Decides which of a sandbox's requests may reach the user's ssh-agent.
//!
//! **Invariant:** the agent signs only with a listed key, and only two things: a login on a
//! connection that a listed host has proved to be its own, and a git object if the config allows
//! that. Every request that the filter does not know is refused.
//!
//! **Never knows:** private keys, config files, or where the sockets lead.
//!
//! [`filter`] makes the decision, [`signature`] checks a host's proof, [`known_hosts`] finds the
//! listed hosts' keys, and [`wire`] is the encoding that they share.

#![forbid(unsafe_code)]

pub mod client_config;
pub mod filter;
pub mod known_hosts;
pub mod signature;
pub mod wire;
