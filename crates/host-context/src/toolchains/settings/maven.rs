//! Rebuilds Maven's `settings.xml` with its mirrors, and none of its servers, proxies or profiles.

use roxmltree::{Document, Node};

use super::rebuilt::Rebuilt;
use super::url;

/// The elements of a mirror, apart from its address.
const MIRROR_FIELDS: &[&str] = &["id", "mirrorOf", "layout", "blocked"];

/// A `settings.xml` with the mirrors in `text` whose addresses are safe.
pub(super) fn rebuild(text: &str) -> Rebuilt {
    let mut rebuilt = Rebuilt { text: "<settings>\n<mirrors>\n".into(), had_credential: true };
    // A file that does not parse is assumed to hold a credential. Maven could not use it anyway.
    if let Ok(document) = Document::parse(text) {
        rebuilt.had_credential = document.descendants().any(is_credential);
        for mirror in document.descendants().filter(|node| node.has_tag_name("mirror")) {
            if let Some(element) = render_mirror(mirror) {
                rebuilt.text += &element;
            }
        }
    }
    rebuilt.text += "</mirrors>\n</settings>\n";
    rebuilt
}

fn is_credential(node: Node<'_, '_>) -> bool {
    let name = node.tag_name().name();
    let value = node.text().unwrap_or_default().trim();
    let is_literal = !value.is_empty() && !value.starts_with("${");
    node.is_element()
        && (name == "httpHeaders"
            || url::has_account(value)
            || (is_literal && records::is_secret_name(name)))
}

/// The XML of a mirror, unless it has no address that is safe.
fn render_mirror(mirror: Node<'_, '_>) -> Option<String> {
    let field = |name: &str| {
        let element = mirror.children().find(|child| child.has_tag_name(name))?;
        Some(element.text()?.trim())
    };
    let address = url::without_credentials(field("url")?)?;
    let mut text = format!("<mirror><url>{address}</url>");
    for name in MIRROR_FIELDS {
        if let Some(value) = field(name)
            && !value.contains(['<', '&'])
        {
            text += &format!("<{name}>{value}</{name}>");
        }
    }
    Some(text + "</mirror>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_stay_and_servers_go() {
        let settings = r#"<settings xmlns="http://maven.apache.org/SETTINGS/1.2.0">
            <servers><server><id>corp</id><password>hunter2</password></server></servers>
            <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://r.test/maven2</url></mirror></mirrors>
            </settings>"#;
        let rebuilt = rebuild(settings);
        let mirror =
            "<mirror><url>https://r.test/maven2</url><id>corp</id><mirrorOf>*</mirrorOf></mirror>";
        assert!(rebuilt.had_credential && rebuilt.text.contains(mirror), "{rebuilt:?}");
        assert!(!rebuilt.text.contains("hunter2"));
        assert!(!rebuild("<settings><!-- <password>x</password> --></settings>").had_credential);
    }
}
