//! What keeps a day with an agent quiet: few questions, no repeats, and an agent that knows where it is.

mod agent;
mod command_line;
mod hosts;
mod jobs;
mod question;
mod state_files;
mod worktrees;
