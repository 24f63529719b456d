//! The file that marks a directory as a cache: <https://bford.info/cachedir/>.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

use rustix::fs::{self, Mode, OFlags};

/// The name of the file.
pub const CACHE_TAG_NAME: &str = "CACHEDIR.TAG";
const SIGNATURE: &[u8; 43] = b"Signature: 8a477f597d28d172789f06886806bc55";

/// Whether `directory` has a valid tag. One that cannot be read does not count.
pub fn has_cache_tag(directory: impl AsFd) -> bool {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let Ok(tag) = fs::openat(directory, CACHE_TAG_NAME, flags, Mode::empty()) else { return false };
    let mut signature = [0; SIGNATURE.len()];
    File::from(tag).read_exact(&mut signature).is_ok() && signature == *SIGNATURE
}
