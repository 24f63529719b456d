//! What a configured command runs: approved copies of project files, and otherwise only what no
//! sandbox can write.
//!
//! `words` works out which words of a command are paths. Before approval, `named_files` reads the
//! project files among them. Afterwards, `vet` turns a command into a `vetted` one.

mod named_files;
mod vet;
mod vetted;
mod words;

pub(crate) use self::named_files::read_named_files;
pub use self::vet::{Programs, ever_writable, safe_search_path};
pub use self::vetted::VettedCommand;
pub use self::words::{Word, code_paths_in, words_of};
pub(crate) use self::words::{is_interpreter, runs_inline_code};
