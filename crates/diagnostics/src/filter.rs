//! Parses `AIRLOCK_LOG`, and decides which events are printed.

use std::fmt::Display;
use std::str::FromStr;

use records::{Code, Refusal};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;

/// The environment variable that holds a filter.
pub(crate) const VARIABLE: &str = "AIRLOCK_LOG";

/// The crates whose events can be enabled. A test checks this list against the workspace.
const OWN_CRATES: &[&str] = &[
    "acp_guard",
    "agent_home",
    "airlock",
    "airlock_shim",
    "airlockd",
    "broker",
    "checkpoint",
    "config_layers",
    "confine",
    "diagnostics",
    "git_guard",
    "git_repo",
    "host_context",
    "mcp_guard",
    "mcp_manage",
    "pins_tofu",
    "platform",
    "project",
    "proxy_core",
    "records",
    "secrets",
    "session_shim",
    "snapshot",
    "ssh_filter",
    "store",
    "stray_work",
    "takeover",
    "trust_ledger",
];

const LEVELS: [(&str, LevelFilter); 6] = [
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
];

/// Says which events to print: a list of `LEVEL` and `TARGET=LEVEL`, separated by commas.
///
/// A target is one of Airlock's crates, or a module in one. The most specific target wins.
#[derive(Debug, Clone)]
pub struct LogFilter {
    text: String,
    targets: Targets,
}

impl LogFilter {
    /// Every event of Airlock's, up to `level`.
    pub fn up_to(level: tracing::Level) -> Self {
        Self { text: level.as_str().to_lowercase(), targets: Targets::new().with_default(level) }
    }

    /// Text that parses to the same filter.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn enables_nothing(&self) -> bool {
        self.most_verbose_level() == LevelFilter::OFF
    }

    fn enables(&self, target: &str, level: tracing::Level) -> bool {
        is_own_target(target) && self.targets.would_enable(target, &level)
    }

    fn most_verbose_level(&self) -> LevelFilter {
        let levels = self.targets.iter().map(|(_, level)| level);
        levels.chain(self.targets.default_level()).max().unwrap_or(LevelFilter::OFF)
    }
}

/// `Targets` has a parser too, but it takes a misspelt level for a target, and prints nothing.
impl FromStr for LogFilter {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let mut targets = Targets::new();
        for directive in text.split(',') {
            targets = match directive.split_once('=') {
                Some((target, level)) => {
                    targets.with_target(parse_target(target.trim())?, parse_level(level.trim())?)
                }
                None => targets.with_default(parse_level(directive.trim())?),
            };
        }
        Ok(Self { text: text.to_owned(), targets })
    }
}

impl<S: Subscriber> Layer<S> for LogFilter {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.enables(metadata.target(), *metadata.level())
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.enables(metadata.target(), *metadata.level()) {
            Interest::always()
        } else {
            Interest::never()
        }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.most_verbose_level())
    }
}

fn is_own_target(target: &str) -> bool {
    let crate_name = target.split_once("::").map_or(target, |(crate_name, _)| crate_name);
    OWN_CRATES.contains(&crate_name)
}

fn parse_target(text: &str) -> Result<String, Refusal> {
    // Cargo spells a crate's name with hyphens, and Rust with underscores.
    let target = text.replace('-', "_");
    if is_own_target(&target) {
        return Ok(target);
    }
    let remedy = format!("Name one of these, or a module in one: {}.", OWN_CRATES.join(", "));
    Err(invalid(format!("{text:?} is not a part of Airlock"), &remedy))
}

fn parse_level(text: &str) -> Result<LevelFilter, Refusal> {
    for (name, level) in LEVELS {
        if text.eq_ignore_ascii_case(name) {
            return Ok(level);
        }
    }
    let remedy = "Give `debug`, `trace` or `off`, or a list such as `debug,proxy-core=trace`.";
    Err(invalid(format!("{text:?} is not a level"), remedy))
}

fn invalid(cause: impl Display, remedy: &str) -> Refusal {
    Refusal::new(Code::Usage, format!("{VARIABLE}: {cause}"), remedy)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use tracing::Level;

    use super::*;

    fn parse(text: &str) -> LogFilter {
        text.parse().unwrap()
    }

    #[test]
    fn the_most_specific_target_decides() {
        let filter = parse("Debug, proxy-core=TRACE,proxy_core::dns=off");
        assert!(filter.enables("broker::session", Level::DEBUG));
        assert!(!filter.enables("broker::session", Level::TRACE));
        assert!(filter.enables("proxy_core::gate", Level::TRACE));
        assert!(!filter.enables("proxy_core::dns", Level::DEBUG));
        assert!(!parse("confine=trace").enables("broker", Level::DEBUG));
    }

    #[test]
    fn a_library_is_never_enabled() {
        for filter in [parse("trace"), parse("store=trace"), LogFilter::up_to(Level::TRACE)] {
            assert!(filter.enables("store", Level::TRACE));
            for target in ["hyper::proto", "h2", "zbus", "rustls", "store_of_others"] {
                assert!(!filter.enables(target, Level::ERROR), "{target}");
            }
        }
    }

    #[test]
    fn a_mistake_is_refused() {
        for text in ["degub", "1", "broker", "broker=", "=debug", "debug,", "hyper=trace", "a=b=c"]
        {
            assert_eq!(text.parse::<LogFilter>().unwrap_err().code(), Code::Usage, "{text}");
        }
    }

    #[test]
    fn a_filter_survives_being_passed_on_as_text() {
        let filter = parse(LogFilter::up_to(Level::DEBUG).as_str());
        assert_eq!(filter.most_verbose_level(), LevelFilter::DEBUG);
        assert!(parse("off,broker=off").enables_nothing());
    }

    #[test]
    fn every_crate_that_logs_is_listed() {
        let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        for entry in fs::read_dir(crates).unwrap() {
            let entry = entry.unwrap();
            let Ok(manifest) = fs::read_to_string(entry.path().join("Cargo.toml")) else {
                continue;
            };
            if manifest.contains("\ntracing.workspace") {
                let name = entry.file_name().to_string_lossy().replace('-', "_");
                assert!(is_own_target(&name), "add {name} to OWN_CRATES");
            }
        }
    }
}
