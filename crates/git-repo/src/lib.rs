//! Reads a git repository without running git: its pointers, worktrees, configs, refs and objects.
//!
//! **Invariant:** every file of a repository may be hostile. Nothing here writes, follows a link to
//! such a file, waits on a FIFO or reads it without a limit. A file that git itself could not use
//! reads as absent.
//!
//! **Never knows:** sandboxes, sessions, or Airlock's own config.
//!
//! | To read | Modules |
//! |---|---|
//! | Where a repository and its worktrees and submodules are | `pointer`, `layout` |
//! | Its settings, and the user's | `config`, `global_config`, `user`, `url` |
//! | The scripts that those settings and its hooks run | `named`, `scripts` |
//! | Its refs | `refs`, `reftable`, `fetch_head` |
//! | Its objects and its index | `object`, `index` |
//!
//! `merge` has git's three-way merge of lines.

#![forbid(unsafe_code)]

mod alternates;
mod config;
mod fetch_head;
mod files;
mod global_config;
mod ignore;
mod index;
mod layout;
mod merge;
mod named;
mod object;
mod pointer;
mod ref_target;
mod refs;
mod reftable;
mod scripts;
mod url;
mod user;

pub use alternates::{ALTERNATES_FILE, alternates_of};
pub use config::{
    Changes, Config, Key, MAX_INCLUDE_DEPTH, edit_config, rename_remote, render_settings,
};
pub use fetch_head::{Fetched, parse_fetch_head};
pub use files::{children, read_file};
pub use global_config::{Checkout, ConfigItem, GlobalConfig, Setting};
pub use ignore::ignore_line_for;
pub use index::{Index, IndexEntry};
pub use layout::{LinkedWorktree, Repository, main_checkouts, main_work_tree, work_trees_of};
pub use merge::{LineDiff, MergedRegion, merge_lines};
pub use named::{NamedFiles, PACKAGE_DIRECTORIES, is_package_directory};
pub use object::{ObjectId, TreeEntry, header_ids, parse_tree, with_unix_line_ends};
pub use pointer::{
    GitDirs, follow_gitfile, follow_path_file, gitfile_target, in_main_checkout, is_git_directory,
    read_gitfile, read_path_file, repository_outside, work_tree_above,
};
pub use ref_target::RefTarget;
pub use refs::{Refs, is_ref_name};
pub use reftable::parse_reftable;
pub use url::{RemoteUrl, without_account};
pub use user::UserConfigs;
