//! The package managers, and where each keeps the user's settings.

use std::fmt;
use std::str::FromStr;

use crate::formats::Format;

/// A program that installs packages. Its name in the config is its command's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is named after its program")]
pub enum Manager {
    Npm,
    Pnpm,
    Yarn,
    Bun,
    Pip,
    Uv,
    Go,
    Cargo,
    Maven,
    Gradle,
    Conda,
    /// No program, but `~/.netrc`, in which several of them look for a login.
    Netrc,
}

const NAMES: [(Manager, &str); 12] = [
    (Manager::Npm, "npm"),
    (Manager::Pnpm, "pnpm"),
    (Manager::Yarn, "yarn"),
    (Manager::Bun, "bun"),
    (Manager::Pip, "pip"),
    (Manager::Uv, "uv"),
    (Manager::Go, "go"),
    (Manager::Cargo, "cargo"),
    (Manager::Maven, "maven"),
    (Manager::Gradle, "gradle"),
    (Manager::Conda, "conda"),
    (Manager::Netrc, "netrc"),
];

impl Manager {
    /// The managers that install the same packages, and so use the same registries.
    pub(crate) fn family(self) -> &'static [Self] {
        match self {
            Self::Npm | Self::Pnpm | Self::Yarn | Self::Bun => {
                &[Self::Npm, Self::Pnpm, Self::Yarn, Self::Bun]
            }
            Self::Pip | Self::Uv => &[Self::Pip, Self::Uv, Self::Netrc],
            Self::Go => &[Self::Go, Self::Netrc],
            Self::Cargo => &[Self::Cargo],
            Self::Maven => &[Self::Maven],
            Self::Gradle => &[Self::Gradle],
            Self::Conda => &[Self::Conda, Self::Netrc],
            Self::Netrc => &[Self::Netrc],
        }
    }

    /// How a variable's name starts that sets one of the manager's keys, in either case.
    pub fn variable_prefix(self) -> Option<&'static str> {
        Some(match self {
            Self::Npm => "NPM_CONFIG_",
            Self::Pnpm => "PNPM_CONFIG_",
            Self::Yarn => "YARN_",
            Self::Bun => "BUN_CONFIG_",
            Self::Pip => "PIP_",
            Self::Uv => "UV_",
            // Go's keys are its variables' whole names.
            Self::Go => "",
            Self::Cargo => "CARGO_",
            Self::Conda => "CONDA_",
            Self::Gradle => "ORG_GRADLE_PROJECT_",
            Self::Maven | Self::Netrc => return None,
        })
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(manager, _)| manager)
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMES.iter().find(|(manager, _)| manager == self).map(|(_, name)| *name);
        f.write_str(name.unwrap_or_default())
    }
}

impl FromStr for Manager {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text)) {
            Some((manager, _)) => Ok(*manager),
            None => Err(format!("use one of {}", NAMES.map(|(_, name)| name).join(", "))),
        }
    }
}

/// How the variables start of other programs that take a manager's keys.
pub(crate) const OTHER_VARIABLE_PREFIXES: [(Manager, &str); 2] =
    [(Manager::Npm, "COREPACK_NPM_"), (Manager::Conda, "MAMBA_")];

/// A variable that starts with one of these is a setting, and none that a manager sets for its children.
pub(crate) const SETTINGS_VARIABLES: [&str; 7] = [
    "CARGO_BUILD_",
    "CARGO_HTTP_",
    "CARGO_NET_",
    "CARGO_REGISTR",
    "CARGO_UNSTABLE_",
    "COREPACK_NPM_",
    "GOAUTH",
];

/// One of the user's settings files.
pub(crate) struct UserFile {
    pub(crate) manager: Manager,
    pub(crate) format: Format,
    /// Where the sandbox gets it, in its home. A file of nothing but credentials has no such place.
    pub(crate) in_home: Option<&'static str>,
    /// The files that the manager reads, each outranking those before it. Of places with `|` between
    /// them, the first counts whose variable is set.
    pub(crate) places: &'static [&'static str],
}

/// In a place, this stands for the directory in which Node is installed.
pub(crate) const NODE_PREFIX: &str = "NODE_PREFIX";

const fn on_this_system(linux: &'static str, macos: &'static str) -> Option<&'static str> {
    Some(if cfg!(target_os = "macos") { macos } else { linux })
}

pub(crate) const USER_FILES: &[UserFile] = &[
    UserFile {
        manager: Manager::Npm,
        format: Format::Npmrc,
        in_home: Some(".npmrc"),
        places: &[
            "/etc/npmrc",
            "$NPM_CONFIG_GLOBALCONFIG|$NPM_CONFIG_PREFIX/etc/npmrc|$NODE_PREFIX/etc/npmrc",
            "$NPM_CONFIG_USERCONFIG|$npm_config_userconfig|~/.npmrc",
        ],
    },
    UserFile {
        manager: Manager::Pnpm,
        format: Format::Npmrc,
        in_home: on_this_system(".config/pnpm/rc", "Library/Preferences/pnpm/rc"),
        places: &["~/Library/Preferences/pnpm/rc", "$XDG_CONFIG_HOME/pnpm/rc|~/.config/pnpm/rc"],
    },
    UserFile {
        manager: Manager::Pnpm,
        format: Format::Npmrc,
        in_home: on_this_system(".config/pnpm/auth.ini", "Library/Preferences/pnpm/auth.ini"),
        places: &[
            "~/Library/Preferences/pnpm/auth.ini",
            "$XDG_CONFIG_HOME/pnpm/auth.ini|~/.config/pnpm/auth.ini",
        ],
    },
    UserFile {
        manager: Manager::Pnpm,
        format: Format::Yaml,
        in_home: on_this_system(".config/pnpm/config.yaml", "Library/Preferences/pnpm/config.yaml"),
        places: &[
            "~/Library/Preferences/pnpm/config.yaml",
            "$XDG_CONFIG_HOME/pnpm/config.yaml|~/.config/pnpm/config.yaml",
        ],
    },
    UserFile {
        manager: Manager::Yarn,
        format: Format::Yarnrc,
        in_home: Some(".yarnrc"),
        places: &["~/.yarnrc"],
    },
    UserFile {
        manager: Manager::Yarn,
        format: Format::Yaml,
        in_home: Some(".yarnrc.yml"),
        places: &["~/.yarnrc.yml"],
    },
    UserFile {
        manager: Manager::Bun,
        format: Format::Toml,
        in_home: Some(".bunfig.toml"),
        places: &["~/.bunfig.toml", "$XDG_CONFIG_HOME/.bunfig.toml"],
    },
    UserFile {
        manager: Manager::Pip,
        format: Format::PipConf,
        in_home: Some(".config/pip/pip.conf"),
        places: &[
            "/etc/xdg/pip/pip.conf",
            "/etc/pip.conf",
            "~/.pip/pip.conf",
            "$XDG_CONFIG_HOME/pip/pip.conf|~/.config/pip/pip.conf",
            "~/Library/Application Support/pip/pip.conf",
            "$PIP_CONFIG_FILE",
        ],
    },
    UserFile {
        manager: Manager::Uv,
        format: Format::Toml,
        in_home: Some(".config/uv/uv.toml"),
        places: &["$UV_CONFIG_FILE|$XDG_CONFIG_HOME/uv/uv.toml|~/.config/uv/uv.toml"],
    },
    UserFile {
        manager: Manager::Uv,
        format: Format::Toml,
        in_home: None,
        places: &["$UV_CREDENTIALS_DIR/credentials.toml\
                   |$XDG_DATA_HOME/uv/credentials/credentials.toml\
                   |~/.local/share/uv/credentials/credentials.toml"],
    },
    UserFile {
        manager: Manager::Go,
        format: Format::Properties,
        in_home: on_this_system(".config/go/env", "Library/Application Support/go/env"),
        places: &[
            "~/Library/Application Support/go/env",
            "$GOENV|$XDG_CONFIG_HOME/go/env|~/.config/go/env",
        ],
    },
    UserFile {
        manager: Manager::Cargo,
        format: Format::Toml,
        in_home: Some(".cargo/config.toml"),
        places: &[
            "$CARGO_HOME/config.toml|~/.cargo/config.toml",
            "$CARGO_HOME/config|~/.cargo/config",
        ],
    },
    UserFile {
        manager: Manager::Cargo,
        format: Format::Toml,
        in_home: None,
        places: &[
            "$CARGO_HOME/credentials.toml|~/.cargo/credentials.toml",
            "$CARGO_HOME/credentials|~/.cargo/credentials",
        ],
    },
    UserFile {
        manager: Manager::Maven,
        format: Format::MavenXml,
        in_home: Some(".m2/settings.xml"),
        places: &["/etc/maven/settings.xml", "~/.m2/settings.xml"],
    },
    UserFile {
        manager: Manager::Gradle,
        format: Format::Properties,
        in_home: Some(".gradle/gradle.properties"),
        places: &["$GRADLE_USER_HOME/gradle.properties|~/.gradle/gradle.properties"],
    },
    UserFile {
        manager: Manager::Conda,
        format: Format::Yaml,
        in_home: Some(".condarc"),
        places: &[
            "$XDG_CONFIG_HOME/conda/.condarc|~/.config/conda/.condarc",
            "$XDG_CONFIG_HOME/conda/condarc|~/.config/conda/condarc",
            "$XDG_CONFIG_HOME/conda/condarc.d|~/.config/conda/condarc.d/*",
            "~/.conda/.condarc",
            "~/.conda/condarc",
            "~/.conda/condarc.d/*",
            "~/.condarc",
            "$CONDARC",
        ],
    },
    UserFile {
        manager: Manager::Conda,
        format: Format::Yaml,
        in_home: Some(".mambarc"),
        places: &["~/.mambarc", "$MAMBARC"],
    },
];

pub(crate) const PNPM_STORE: &str = if cfg!(target_os = "macos") {
    "$PNPM_HOME/store|$XDG_DATA_HOME/pnpm/store|~/Library/pnpm/store"
} else {
    "$PNPM_HOME/store|$XDG_DATA_HOME/pnpm/store|~/.local/share/pnpm/store"
};
pub(crate) const NETRC: &str = "$NETRC|~/.netrc";
pub(crate) const GRADLE_HOME: &str = "$GRADLE_USER_HOME|~/.gradle";

/// The files in a project that can name a registry.
pub(crate) const PROJECT_FILES: &[(&str, Manager, Format)] = &[
    (".npmrc", Manager::Npm, Format::Npmrc),
    ("pnpm-workspace.yaml", Manager::Pnpm, Format::Yaml),
    (".yarnrc", Manager::Yarn, Format::Yarnrc),
    (".yarnrc.yml", Manager::Yarn, Format::Yaml),
    ("bunfig.toml", Manager::Bun, Format::Toml),
    ("uv.toml", Manager::Uv, Format::Toml),
    ("pyproject.toml", Manager::Uv, Format::Toml),
    (".cargo/config.toml", Manager::Cargo, Format::Toml),
    ("pom.xml", Manager::Maven, Format::MavenXml),
    ("settings.gradle", Manager::Gradle, Format::Script),
    ("settings.gradle.kts", Manager::Gradle, Format::Script),
    ("build.gradle", Manager::Gradle, Format::Script),
    ("build.gradle.kts", Manager::Gradle, Format::Script),
    ("environment.yml", Manager::Conda, Format::Yaml),
    ("environment.yaml", Manager::Conda, Format::Yaml),
];
