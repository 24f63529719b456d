//! `airlock config`.

use airlock::cli::ConfigArgs;
use config_layers::{Config, PathBases, Setting};
use host_context::HostContext;
use project::{Project, Selection};
use records::{Refusal, escape};
use serde_json::{Value, json};

/// Origins line up at this column, unless a setting is wider.
const MAX_WIDTH: usize = 64;

pub(crate) fn show_schema() -> Result<u8, Refusal> {
    airlock::print(format!("{:#}\n", config_layers::json_schema()))
}

pub(crate) fn show(
    host: HostContext,
    selection: &Selection,
    args: &ConfigArgs,
) -> Result<u8, Refusal> {
    let project = Project::read(host, selection)?;
    let config = project.preview()?;
    if args.json {
        airlock::print_json(&as_json(&project, &config))
    } else {
        airlock::print_escaped(&as_lines(&project, &config))
    }
}

fn as_lines(project: &Project, config: &Config) -> Vec<String> {
    let bases = project.bases();
    let mut lines = vec![format!("# root: {}", bases.root.display())];
    for (layer, file) in project.layers() {
        lines.push(format!("# {layer}: {}", file.display()));
    }
    for note in &config.notes {
        lines.push(format!("# note: {note}"));
    }

    let settings = config.settings(bases);
    let widths = settings.iter().map(|setting| assignment(setting).chars().count());
    let width = widths.filter(|width| *width <= MAX_WIDTH).max().unwrap_or(0);
    for setting in &settings {
        lines.push(format!("{:width$}  # {}", assignment(setting), origin(setting, bases)));
    }
    if settings.is_empty() {
        lines.push("# Nothing is set: the project is writable, and no host is allowed.".into());
    }
    lines
}

/// It is escaped here already, so that its width is the one that is printed.
fn assignment(setting: &Setting) -> String {
    escape(&format!("{} = {}", setting.key, setting.value))
}

fn origin(setting: &Setting, bases: &PathBases) -> String {
    let layer = setting.origin.layer();
    match setting.origin.file_and_line() {
        Some((file, line)) => format!("{layer}, {}:{line}", bases.display_path(file)),
        None => layer.to_string(),
    }
}

fn as_json(project: &Project, config: &Config) -> Value {
    let mut layers = Vec::new();
    for (layer, file) in project.layers() {
        layers.push(json!({ "layer": layer, "file": file.to_string_lossy() }));
    }
    let settings: Vec<_> = config.settings(project.bases()).iter().map(setting_as_json).collect();
    json!({
        "root": project.bases().root.to_string_lossy(),
        "layers": layers,
        "settings": settings,
        "notes": config.notes,
    })
}

fn setting_as_json(setting: &Setting) -> Value {
    let place = setting.origin.file_and_line();
    json!({
        "key": setting.key,
        "value": setting.value,
        "layer": setting.origin.layer(),
        "file": place.map(|(file, _)| file.to_string_lossy()),
        "line": place.map(|(_, line)| line),
    })
}
