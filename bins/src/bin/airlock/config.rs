//! `airlock config`.

use airlock::print;
use config_layers::Setting;
use project::Project;
use records::{Refusal, escape};
use serde_json::json;

/// Origins line up at this column, unless a setting is wider.
const MAX_WIDTH: usize = 64;

pub(crate) fn show(project: &Project, as_json: bool) -> Result<u8, Refusal> {
    let (config, bases) = (project.preview()?, project.bases());
    let settings = config.settings(bases);
    if as_json {
        let layers = project.layers().into_iter();
        let layers =
            layers.map(|(layer, file)| json!({ "layer": layer, "file": file.to_string_lossy() }));
        return airlock::print_json(&json!({
            "root": bases.root.to_string_lossy(),
            "layers": layers.collect::<Vec<_>>(),
            "settings": settings.iter().map(setting_as_json).collect::<Vec<_>>(),
            "notes": config.notes,
        }));
    }

    let mut lines = vec![format!("# root: {}", bases.root.display())];
    lines.extend(
        project.layers().iter().map(|(layer, file)| format!("# {layer}: {}", file.display())),
    );
    lines.extend(config.notes.iter().map(|note| format!("# note: {note}")));
    let assignment = |setting: &Setting| escape(&format!("{} = {}", setting.key, setting.value));
    let widths = settings.iter().map(|setting| assignment(setting).chars().count());
    let width = widths.filter(|width| *width <= MAX_WIDTH).max().unwrap_or(0);
    for setting in &settings {
        let place = setting.origin.file_and_line();
        let place = place.map(|(file, line)| format!(", {}:{line}", bases.show(file)));
        let (layer, place) = (setting.origin.layer(), place.unwrap_or_default());
        lines.push(format!("{:width$}  # {layer}{place}", assignment(setting)));
    }
    if settings.is_empty() {
        lines.push("# Nothing is set: the project is writable, and no host is allowed.".into());
    }
    print(lines.iter().map(|line| escape(line) + "\n").collect::<String>())
}

fn setting_as_json(setting: &Setting) -> serde_json::Value {
    let place = setting.origin.file_and_line();
    json!({
        "key": setting.key,
        "value": setting.value,
        "layer": setting.origin.layer(),
        "file": place.map(|(file, _)| file.to_string_lossy()),
        "line": place.map(|(_, line)| line),
    })
}
