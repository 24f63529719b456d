//! A sandbox's output to its terminal, from which the session learns which screen modes to reset.

#![no_main]

use session_shim::ScreenModes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut whole = ScreenModes::default();
    whole.observe(bytes);

    let mut in_pieces = ScreenModes::default();
    for piece in bytes.chunks(3) {
        in_pieces.observe(piece);
    }
    assert_eq!(whole.undo_sequence(), in_pieces.undo_sequence());
});
