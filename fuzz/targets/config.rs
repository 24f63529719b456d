//! Config files: parsing, merging and editing.

#![no_main]

use std::hint::black_box;

use config_layers::{Config, Document, Layer, PathBases};
use records::Refusal;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match merge_layers(bytes) {
        Ok(config) => {
            black_box(config.egress());
            black_box(config.write_grants());
        }
        // An error quotes the file, and must not pass an escape sequence on to the terminal.
        Err(refusal) => assert!(!refusal.to_string().contains('\x1b')),
    }

    if let Ok(text) = str::from_utf8(bytes)
        && let Ok(host) = "a.test".parse()
    {
        config_layers::with_allowed_hosts(text, &[host]);
    }
});

/// Reads `bytes` as up to three layers, with a NUL between them.
fn merge_layers(bytes: &[u8]) -> Result<Config, Refusal> {
    let layers = [Layer::Repo, Layer::Local, Layer::Global];
    let mut documents = Vec::new();
    for (layer, text) in layers.into_iter().zip(bytes.split(|byte| *byte == 0)) {
        documents.push(Document::parse(layer, "/p/airlock.toml".as_ref(), text)?);
    }
    Config::merge(&documents, &PathBases { home: "/h".into(), root: "/p".into() })
}
