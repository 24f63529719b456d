//! Black-box tests: the built binaries, the real kernel, real clients, and servers on loopback.

#![cfg(test)]

mod anchors;
mod approval;
mod brought;
mod canaries;
mod config;
mod daemon;
mod diagnostics;
mod doctor;
mod env_files;
mod explaining;
mod files;
mod git;
mod guard;
mod identity;
mod launch;
mod manual;
mod mcp;
mod network;
mod planted_git;
mod planted_tools;
mod ports;
mod processes;
mod profiles;
mod programs;
mod promises;
mod ranges;
mod records;
mod restrictions;
mod rig;
mod routes;
mod secrets;
mod snapshot_sessions;
mod snapshots;
mod socket;
mod ssh;
mod storage;
mod stray;
mod takeover;
mod terminal;
mod tools;
mod upstream;
mod watched;
mod work;
