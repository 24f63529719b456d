//! Reads a crate's modules, and works out which file uses which.
//!
//! A name that is re-exported counts as a use of the file that defines it. Test code is left out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// For each file, the other files of its crate that it uses.
pub(super) type Imports = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

/// A Rust path, such as `crate::a::B`, split at each `::`.
type Segments = Vec<String>;

/// Gives the text of a source file.
type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<String>;

/// A chain of re-exports is far shorter than this. `use a::a;` would otherwise be followed for ever.
const MAX_REEXPORTS: usize = 16;

/// The modules of one crate, each under its path from the crate's root.
pub(super) struct Modules(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// The modules that it declares with `mod name;`.
    children: Vec<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    /// Every path that its code mentions.
    mentions: Vec<Segments>,
}

impl Modules {
    /// Reads the crate whose root file is `root`.
    pub(super) fn load(root: &Path, read: ReadFile) -> Result<Self> {
        let mut modules = BTreeMap::new();
        let mut pending = vec![(Segments::new(), root.to_path_buf())];
        while let Some((name, file)) = pending.pop() {
            let source = read(&file).with_context(|| format!("read {file:?}"))?;
            let mut module = Module { file, ..Module::default() };
            module.visit_file(&syn::parse_file(&source)?);

            for child in &module.children {
                let child_name = [name.as_slice(), std::slice::from_ref(child)].concat();
                let directory = root.with_file_name(child_name.join("/"));
                let mut child_file = directory.with_extension("rs");
                if read(&child_file).is_err() {
                    child_file = directory.join("mod.rs");
                }
                pending.push((child_name, child_file));
            }
            modules.insert(name, module);
        }
        Ok(Self(modules))
    }

    pub(super) fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (name, module) in &self.0 {
            let used = imports.entry(module.file.clone()).or_default();
            for path in &module.mentions {
                if let Some(definer) = self.definer(name.clone(), path, MAX_REEXPORTS)
                    && definer.file != module.file
                {
                    used.insert(definer.file.clone());
                }
            }
        }
        imports
    }

    /// The module that defines what `path` names when it is written in the module `current`.
    /// It is `None` for a path that names a module itself, which uses none of its code.
    fn definer(&self, mut current: Segments, path: &[String], budget: usize) -> Option<&Module> {
        let (first, rest) = path.split_first()?;
        let module = self.0.get(&current)?;
        if first == "crate" {
            current.clear();
        } else if first == "super" {
            current.pop();
        } else if module.children.contains(first) {
            current.push(first.clone());
        } else if let Some(target) = module.aliases.get(first) {
            return self.definer(current, &[target, rest].concat(), budget.checked_sub(1)?);
        } else if first != "self" {
            return Some(module);
        }
        self.definer(current, rest, budget)
    }
}

impl Module {
    fn add_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, syn::Visibility::Inherited);
        let mut pending = vec![(Segments::new(), &item.tree)];
        while let Some((mut path, tree)) = pending.pop() {
            let (name, alias) = match tree {
                UseTree::Path(step) => {
                    path.push(step.ident.to_string());
                    pending.push((path, &step.tree));
                    continue;
                }
                UseTree::Group(group) => {
                    pending.extend(group.items.iter().map(|tree| (path.clone(), tree)));
                    continue;
                }
                UseTree::Name(name) => (name.ident.to_string(), None),
                UseTree::Rename(rename) => {
                    (rename.ident.to_string(), Some(rename.rename.to_string()))
                }
                UseTree::Glob(_) => ("*".to_owned(), None),
            };
            if name != "self" {
                path.push(name);
            }
            if let Some(alias) = alias.or_else(|| path.last().cloned()) {
                self.aliases.insert(alias, path.clone());
            }
            if !is_reexport {
                self.mentions.push(path);
            }
        }
    }

    /// Adds the paths in a macro's arguments, which `syn` leaves as tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut colons = 0;
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
                TokenTree::Ident(name) => {
                    self.mentions.push(std::mem::replace(&mut path, vec![name.to_string()]));
                }
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
            colons = 0;
        }
        self.mentions.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(&module.attrs) => {}
            Item::Fn(function) if is_for_tests(&function.attrs) => {}
            Item::Mod(module) if module.content.is_none() => {
                self.children.push(module.ident.to_string());
            }
            Item::Use(item) => self.add_use(item),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
    }
}

/// Whether an item has `#[test]`, or a `#[cfg]` that needs `test`.
fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::Path(path) => path.is_ident("test"),
        syn::Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string();
            condition == "test" || condition.starts_with("all (test")
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_is_traced_to_the_file_that_defines_it() {
        let files = BTreeMap::from([
            ("src/lib.rs", "mod a; mod b; mod c; pub use b::Thing;"),
            ("src/a.rs", "use crate::Thing; #[cfg(test)] mod tests { use crate::c::f; }"),
            ("src/b/mod.rs", "mod inner; pub use inner::Thing; struct Own;"),
            ("src/b/inner.rs", "pub struct Thing(super::Own);"),
            ("src/c.rs", "use crate::a; fn f() { println!(\"{}\", a::NAME); }"),
        ]);
        let read = |path: &Path| match files.get(path.to_str().unwrap()) {
            Some(source) => Ok(source.to_string()),
            None => Err(io::ErrorKind::NotFound.into()),
        };

        let imports = Modules::load(Path::new("src/lib.rs"), &read).unwrap().imports();

        let used_by = |file: &str| Vec::from_iter(&imports[Path::new(file)]);
        assert_eq!(used_by("src/a.rs"), [Path::new("src/b/inner.rs")]);
        assert_eq!(used_by("src/b/inner.rs"), [Path::new("src/b/mod.rs")]);
        assert_eq!(used_by("src/c.rs"), [Path::new("src/a.rs")]);
        assert!(used_by("src/b/mod.rs").is_empty());
        assert!(used_by("src/lib.rs").is_empty());
    }
}
