//! The XML files of JetBrains IDEs. An open IDE saves them all the time, so where they have no
//! private copy, what it saves as routine must not be taken for the agent's work.
//!
//! Each file is a list of `component` elements.

use std::collections::BTreeMap;

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use records::wildcard_matches;
use serde_json::{Value, json};

use super::documents::from_json;

const MAX_DEPTH: usize = 64;

/// The components that record what the user has looked at, and how the project's sources are laid
/// out.
const HARMLESS: &str = "AutoImportSettings BookmarksManager ChangeListManager ChangesViewManager \
    CoverageDataManager CoverageViewManager Encoding ExternalProjectsData FavoritesManager \
    FileEditorManager FileTemplateManagerImpl FindInProjectRecents Git.Settings \
    GitHubPullRequestSearchHistory GitLabMergeRequestFiltersHistory GithubPullRequestsUISettings \
    HighlightingSettingsPerFile IdeDocumentHistory MarkdownSettingsMigration NamedScopeManager \
    NewModuleRootManager ProblemsViewState ProjectColorInfo ProjectId ProjectLevelVcsManager \
    ProjectModuleManager ProjectRootManager ProjectView ProjectViewState RecentsManager \
    SharedIndexes SpellCheckerSettings TaskManager TestHistory ToolWindowManager \
    Vcs.Log.Tabs.Properties VcsDirectoryMappings VcsManagerConfiguration XDebuggerManager \
    com.intellij.coverage.CoverageDataManagerImpl editorHistoryManager";

/// The components that start programs, so that even a switch in them matters.
const LAUNCHERS: &str = "*Run* *Startup* *Task* *Tool*";

#[derive(Debug, Default)]
struct Element {
    name: String,
    attributes: BTreeMap<String, String>,
    text: String,
    children: Vec<Element>,
}

/// What a file has, besides what is known to be harmless.
pub(super) fn other_components(text: &str) -> Option<Value> {
    let mut others = Vec::new();
    for mut root in parse(text)?.children {
        // In some files, such as a run configuration's, the one component is the root.
        if root.name == "component" {
            others.extend(other_parts_of(root));
            continue;
        }
        for child in std::mem::take(&mut root.children) {
            others.extend(other_parts_of(child));
        }
        if root.name != "project" && root.name != "module" {
            others.push(root.to_value());
        }
    }
    Some(others.into())
}

fn other_parts_of(mut element: Element) -> Vec<Value> {
    if element.name != "component" {
        return vec![element.to_value()];
    }
    let name = element.attribute("name").to_owned();
    let is_in = |list: &str| {
        list.split_whitespace().any(|pattern| wildcard_matches(pattern, name.as_bytes()))
    };
    if is_in(HARMLESS) || (!is_in(LAUNCHERS) && element.has_only_switches()) {
        return Vec::new();
    }
    match name.as_str() {
        "PropertiesComponent" => {
            other_properties(&element).unwrap_or_else(|| vec![element.to_value()])
        }
        "RunManager" => {
            element.children.retain(|child| !is_routine_in_run_manager(child));
            element.children.iter().map(Element::to_value).collect()
        }
        _ => vec![element.to_value()],
    }
}

/// The properties that hold a path, which may be a program's.
fn other_properties(component: &Element) -> Option<Vec<Value>> {
    if !component.children.is_empty() {
        return None;
    }
    let Value::Object(tables) = from_json(&component.text)? else { return None };
    let mut others = Vec::new();
    for table in tables.values() {
        for (key, value) in table.as_object()? {
            let is_history = key == "last_opened_file_path" || key == "git-widget-placeholder";
            if !is_history && value.to_string().contains(['/', '\\', '$']) {
                others.push(json!([key, value]));
            }
        }
    }
    Some(others)
}

/// The IDE adds a temporary configuration whenever the user runs a test or a file of the project.
fn is_routine_in_run_manager(element: &Element) -> bool {
    match element.name.as_str() {
        "list" | "recent_temporary" => true,
        "configuration" => {
            element.attribute("temporary") == "true"
                && element.attribute("type") != "ShConfigurationType"
        }
        _ => false,
    }
}

impl Element {
    fn new(tag: &BytesStart<'_>) -> Option<Self> {
        let mut element = Self { name: tag.name().0.to_owned(), ..Self::default() };
        // The parser's own check for a repeated name compares each with all the others.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.ok()?;
            let value = unescape(&attribute.value).ok()?.into_owned();
            // The IDE follows `xi:include`, and a namespace could hide an attribute from us.
            let key = attribute.key.0;
            if key.contains(':') || element.attributes.insert(key.to_owned(), value).is_some() {
                return None;
            }
        }
        Some(element)
    }

    fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).map_or("", String::as_str)
    }

    /// Whether every value in it is a flag, a number or a constant such as `ALWAYS`.
    fn has_only_switches(&self) -> bool {
        let is_switch = |(key, value): (&String, &String)| match key.as_str() {
            "name" | "key" => !value.contains(['/', '\\', '$']),
            _ if value == "true" || value == "false" => true,
            _ => value
                .chars()
                .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || "._-".contains(c)),
        };
        self.text.trim().is_empty()
            && self.attributes.iter().all(is_switch)
            && self.children.iter().all(Self::has_only_switches)
    }

    fn to_value(&self) -> Value {
        let children: Vec<Value> = self.children.iter().map(Self::to_value).collect();
        Value::Array(vec![json!([self.name, self.attributes, self.text.trim()]), children.into()])
    }
}

/// An element with no name, which holds the file's root.
fn parse(text: &str) -> Option<Element> {
    let mut reader = Reader::from_str(text);
    let mut open = vec![Element::default()];
    loop {
        let event = reader.read_event().ok()?;
        let is_too_deep = open.len() > MAX_DEPTH;
        let current = open.last_mut()?;
        match event {
            Event::Start(_) if is_too_deep => return None,
            Event::Start(tag) => open.push(Element::new(&tag)?),
            Event::Empty(tag) => current.children.push(Element::new(&tag)?),
            Event::End(_) => {
                let element = open.pop()?;
                open.last_mut()?.children.push(element);
            }
            Event::Text(text) => current.text += &text.into_inner(),
            Event::CData(text) => current.text += &text.into_inner(),
            Event::GeneralRef(name) => {
                current.text += &unescape(&format!("&{};", name.into_inner())).ok()?;
            }
            Event::Comment(_) => {}
            // In another encoding, the same bytes could be other elements.
            Event::Decl(declaration) => match declaration.encoding() {
                Some(Ok(name)) if name.eq_ignore_ascii_case("utf-8") => {}
                None => {}
                Some(_) => return None,
            },
            Event::PI(_) | Event::DocType(_) => return None,
            Event::Eof => {
                let document = open.pop()?;
                let is_complete = open.is_empty() && document.text.trim().is_empty();
                return if is_complete { Some(document) } else { None };
            }
        }
    }
}
