//! conda's records of its own packages, each of which has the address that it came from.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use package_settings::is_plain_address;

/// A record can have megabytes of file names. Its keys are sorted, so `channel` is this near to its
/// start, and `url` to its end.
const END_SIZE: u64 = 2048;

/// Whether the record is known to have no token in its addresses.
pub(super) fn has_plain_addresses(record: &Path) -> bool {
    if !record.is_file() {
        return false;
    }
    let Ok(text) = read_both_ends(record) else { return false };
    let is_plain = |key: &str| {
        let value = text.split_once(key).and_then(|(_, rest)| rest.split('"').nth(1));
        // The last part is a package's or a channel's name.
        value.is_some_and(|it| it.rsplit_once('/').is_none_or(|(start, _)| is_plain_address(start)))
    };
    is_plain("\"channel\":") && is_plain("\"url\":")
}

fn read_both_ends(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let length = size.min(END_SIZE);
    let mut text = String::new();
    for offset in [0, size - length] {
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset)?;
        text += &String::from_utf8_lossy(&bytes);
    }
    Ok(text)
}

#[test]
fn a_record_with_a_token_is_told_from_one_without() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (channel, expected) in [
        ("https://r.test/conda-forge", true),
        ("https://me:sesame@r.test/team", false),
        ("https://r.test/t/sesame/team", false),
    ] {
        let files = "\"lib/a\", ".repeat(1000);
        let url = format!("{channel}/linux-64/lib-1.0-he0feb66_7.conda");
        let text = format!(r#"{{"channel": "team", "files": [{files}"b"], "url": "{url}"}}"#);
        std::fs::write(&file, text).unwrap();
        assert_eq!(has_plain_addresses(file.path()), expected, "{channel}");
    }
}
