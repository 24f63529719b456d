//! What the desktops' tools print, and a proxy's URL. The items here stand in for running them.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/takeover/src/desktop/gsettings.rs"]
mod gsettings;
#[path = "../../crates/takeover/src/desktop/macos.rs"]
mod macos;
#[path = "../../crates/takeover/src/setting.rs"]
mod setting;
#[path = "../../crates/takeover/src/desktop/windows.rs"]
mod windows;

use std::collections::BTreeMap;

use records::{Code, Refusal};
use setting::{Endpoint, Setting};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let tools = Tools(text.into());
    let _ = text.split_once('\n').map(|(url, bypass)| proxy_core::CompanyProxy::parse(url, bypass));
    let _ = gsettings::entry(text);
    let _ = Endpoint::parse(text).map(|it| (it.to_string(), it.local_address()));
    for desktop in [&windows::Windows(&tools) as &dyn Desktop, &macos::Macos(&tools)] {
        for live in desktop.read().into_iter().flat_map(Live::into_values).flatten() {
            let mut wanted = live.clone();
            wanted.http = setting::Field::new(Some(Endpoint::ours(1)));
            assert!(
                desktop.write("", &live, &wanted).and(desktop.write("", &wanted, &live)).is_ok()
            );
        }
    }
});

type Live = BTreeMap<String, Option<Setting>>;

trait Desktop {
    fn read(&self) -> Result<Live, Refusal>;
    fn write(&self, slot: &str, live: &Setting, wanted: &Setting) -> Result<(), Refusal>;
    fn holds(&self, _: &Setting, _: &Setting) -> bool {
        true
    }
    fn store(&self) -> Option<std::path::PathBuf> {
        None
    }
}

struct Tools(String);

impl Tools {
    fn run(&self, _: &str, _: &[&str]) -> Result<Vec<u8>, Refusal> {
        Ok(self.0.clone().into())
    }

    fn text(&self, _: &str, args: &[&str]) -> Result<String, Refusal> {
        Ok(if args.len() == 1 { "\nWi-Fi".into() } else { self.0.clone() })
    }
}

fn split(list: &str, separator: char) -> Vec<String> {
    list.split(separator).map(Into::into).collect()
}

fn for_each<T, R>(all: &[T], work: impl Fn(&T) -> R) -> Vec<R> {
    all.iter().map(work).collect()
}

fn unusable(cause: &str) -> Refusal {
    Refusal::new(Code::TakeoverUnavailable, cause, "")
}
