//! The settings that are known to be harmless, for each kind of file.
//!
//! A key that chooses where packages come from is not among them, nor one that lets a package's
//! scripts run. Choosing packages and their versions is, because a manifest can do that anyway.

use super::harmless::HarmlessKeys;
use super::lines::LineFormat;
use super::values::AllowedValues::{
    Any, CargoRun, OneOf, Packages, PythonVersion, RustFlags, Version, Word,
};

/// One kind of settings file.
pub(super) struct KnownFile {
    /// Patterns for the end of its path, with blanks between them.
    pub(super) names: &'static str,
    pub(super) format: Format,
    pub(super) harmless: HarmlessKeys,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Format {
    Json,
    Toml,
    Yaml,
    Lines(LineFormat),
    JetBrains,
}

const NPM: &str = "audit audit-level auto-install-peers color dedupe-peer-dependents engine-strict \
    fetch-retries fetch-timeout fund hoist legacy-peer-deps link-workspace-packages lockfile \
    lockfile-version loglevel node-linker package-lock prefer-dedupe prefer-frozen-lockfile \
    prefer-offline prefer-workspace-packages progress resolution-mode save save-exact save-prefix \
    save-workspace-protocol shamefully-hoist shared-workspace-lockfile strict-peer-dependencies \
    strict-peer-deps update-notifier";

const PNPM: &str = "autoInstallPeers catalogMode cleanupUnusedCatalogs dedupePeerDependents \
    engineStrict hoist injectWorkspacePackages linkWorkspacePackages lockfile minimumReleaseAge \
    nodeLinker preferFrozenLockfile preferOffline preferWorkspacePackages resolutionMode saveExact \
    savePrefix saveWorkspaceProtocol shamefullyHoist sharedWorkspaceLockfile strictPeerDependencies";

const PNPM_PACKAGES: &str = "allowedDeprecatedVersions auditConfig catalog catalogs hoistPattern \
    ignoredBuiltDependencies ignoredOptionalDependencies minimumReleaseAgeExclude overrides \
    packageExtensions packages patchedDependencies peerDependencyRules publicHoistPattern \
    supportedArchitectures updateConfig";

const YARN: &str = "compressionLevel defaultSemverRangePrefix enableColors enableGlobalCache \
    enableImmutableInstalls enableProgressBars enableTelemetry httpRetry httpTimeout \
    nmHoistingLimits nmMode nodeLinker pnpFallbackMode pnpMode preferInteractive";

const BUN: &str = "install/dev install/exact install/frozenLockfile install/linker \
    install/minimumReleaseAge install/optional install/peer install/production \
    install/saveTextLockfile jsx logLevel run/silent smol telemetry test/coverage \
    test/coverageReporter test/coverageSkipTestFiles test/timeout";

const CARGO: &str = "build/incremental build/jobs cargo-new/vcs future-incompat-report/frequency \
    http/multiplexing http/timeout net/git-fetch-with-cli net/offline net/retry \
    profile/*/codegen-units profile/*/debug profile/*/debug-assertions profile/*/incremental \
    profile/*/lto profile/*/opt-level profile/*/overflow-checks profile/*/panic \
    profile/*/split-debuginfo profile/*/strip registries/crates-io/protocol resolver/* term/*";

const JVM_FLAGS: &str = "--add-exports --add-opens --batch-mode --no-transfer-progress -B \
    -Dfile.encoding -J-Xms* -J-Xmx* -J-Xss* -T -T* -XX:+UseG1GC -XX:MaxMetaspaceSize -Xms* -Xmx* \
    -Xss* -ntp";

pub(super) const KNOWN_FILES: &[KnownFile] = &[
    KnownFile {
        names: ".npmrc",
        format: Format::Lines(LineFormat::Ini),
        harmless: HarmlessKeys(&[(Word, NPM), (Any, "hoist-pattern[] public-hoist-pattern[]")]),
    },
    KnownFile {
        names: "pnpm-workspace.yaml",
        format: Format::Yaml,
        harmless: HarmlessKeys(&[
            (Word, PNPM),
            (Any, PNPM_PACKAGES),
            (OneOf("false"), "allowBuilds/*"),
        ]),
    },
    KnownFile {
        names: ".yarnrc",
        format: Format::Lines(LineFormat::Columns),
        harmless: HarmlessKeys(&[(
            Word,
            "--install.frozen-lockfile ignore-engines network-timeout save-exact save-prefix",
        )]),
    },
    KnownFile {
        names: ".yarnrc.yml",
        format: Format::Yaml,
        harmless: HarmlessKeys(&[
            (Word, YARN),
            (Any, "catalog catalogs logFilters packageExtensions supportedArchitectures"),
        ]),
    },
    KnownFile {
        names: "bunfig.toml",
        format: Format::Toml,
        harmless: HarmlessKeys(&[
            (Word, BUN),
            (Any, "test/coveragePathIgnorePatterns test/coverageThreshold"),
        ]),
    },
    KnownFile {
        names: ".bundle/config",
        format: Format::Yaml,
        harmless: HarmlessKeys(&[
            (Word, "BUNDLE_CLEAN BUNDLE_DEPLOYMENT BUNDLE_FROZEN BUNDLE_JOBS BUNDLE_RETRY"),
            (Word, "BUNDLE_FORCE_RUBY_PLATFORM BUNDLE_WITH BUNDLE_WITHOUT"),
            (OneOf("vendor/bundle"), "BUNDLE_PATH"),
        ]),
    },
    KnownFile {
        names: ".cargo/config .cargo/config.toml",
        format: Format::Toml,
        harmless: HarmlessKeys(&[
            (Word, CARGO),
            (RustFlags, "build/rustdocflags build/rustflags target/*/rustflags"),
            // Another alias could take the place of a command that editors run, such as `clippy`.
            (CargoRun, "alias/xtask"),
            (OneOf("wasm32-unknown-unknown wasm32-wasip1 wasm32-wasip2"), "build/target"),
        ]),
    },
    KnownFile {
        names: "rust-toolchain rust-toolchain.toml",
        format: Format::Toml,
        harmless: HarmlessKeys(&[
            (Version, "toolchain/channel"),
            (Word, "toolchain/components toolchain/profile toolchain/targets"),
        ]),
    },
    KnownFile {
        names: ".bazelversion .go-version .java-version .node-version .nvmrc .ruby-version \
                rust-toolchain",
        format: Format::Lines(LineFormat::Values),
        harmless: HarmlessKeys(&[(Version, "*")]),
    },
    KnownFile {
        names: ".python-version",
        format: Format::Lines(LineFormat::Values),
        harmless: HarmlessKeys(&[(PythonVersion, "*")]),
    },
    KnownFile {
        names: ".tool-versions",
        format: Format::Lines(LineFormat::Columns),
        harmless: HarmlessKeys(&[(Version, "*")]),
    },
    KnownFile {
        names: ".sdkmanrc",
        format: Format::Lines(LineFormat::Properties),
        harmless: HarmlessKeys(&[(Version, "*")]),
    },
    KnownFile {
        names: ".prototools",
        format: Format::Toml,
        harmless: HarmlessKeys(&[(
            Version,
            "bun deno go moon node npm pnpm python ruby rust uv yarn",
        )]),
    },
    KnownFile {
        names: "gradle-wrapper.properties maven-wrapper.properties",
        format: Format::Lines(LineFormat::Properties),
        harmless: HarmlessKeys(&[(
            Word,
            "distributionSha256Sum networkTimeout validateDistributionUrl wrapperVersion",
        )]),
    },
    KnownFile {
        names: ".jvmopts .mvn/jvm.config .mvn/maven.config .sbtopts",
        format: Format::Lines(LineFormat::Flags),
        harmless: HarmlessKeys(&[(Any, JVM_FLAGS)]),
    },
    KnownFile {
        names: "devbox.json",
        format: Format::Json,
        harmless: HarmlessKeys(&[(Packages, "packages"), (Any, "$schema description name")]),
    },
    KnownFile {
        names: ".flox/env/manifest.toml",
        format: Format::Toml,
        harmless: HarmlessKeys(&[(
            Word,
            "install/*/pkg-path install/*/version options/systems version",
        )]),
    },
    KnownFile {
        names: ".hg/hgrc .sl/config",
        format: Format::Lines(LineFormat::Ini),
        harmless: HarmlessKeys(&[(Any, "ui/username")]),
    },
    KnownFile {
        names: ".jj/repo/config.toml .jj/workspace-config.toml",
        format: Format::Toml,
        harmless: HarmlessKeys(&[(Any, "$schema revset-aliases/trunk() user/email user/name")]),
    },
    KnownFile {
        // opencode writes this file at each start.
        names: ".opencode/package.json",
        format: Format::Json,
        harmless: HarmlessKeys(&[(Version, "dependencies/@opencode-ai%2Fplugin")]),
    },
    KnownFile {
        names: ".idea/**/*.iml .idea/**/*.xml *.ipr *.iws",
        format: Format::JetBrains,
        harmless: HarmlessKeys(&[]),
    },
];
