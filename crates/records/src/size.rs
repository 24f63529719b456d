//! Sizes, as people read them.

use std::fmt;

/// A number of bytes. It is displayed in the largest unit that it has one of, as in `1.5 MiB`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];
        let Some((unit, shift)) = units.into_iter().find(|(_, shift)| self.0 >> shift > 0) else {
            return f.pad(&format!("{} B", self.0));
        };
        let tenths = (u128::from(self.0) * 10) >> shift;
        match tenths % 10 {
            0 => f.pad(&format!("{} {unit}", tenths / 10)),
            rest => f.pad(&format!("{}.{rest} {unit}", tenths / 10)),
        }
    }
}

#[test]
fn a_size_has_at_most_one_decimal() {
    let shown = [0, 1023, 1536, 8 << 30].map(|bytes| ByteSize(bytes).to_string());
    assert_eq!(shown, ["0 B", "1023 B", "1.5 KiB", "8 GiB"]);
}
