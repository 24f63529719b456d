//! Which secret a label means in each layer.
//!
//! The user and a project may use one label for different secrets. The repo layer never reaches a
//! global secret by naming it: only the local layer can bind a project's label to one.

use std::collections::BTreeSet;

use crate::{Document, Layer, Name, Scope, schema};

/// The labels that each layer declares.
#[derive(Default)]
pub(super) struct Labels {
    declared: BTreeSet<(Layer, Name)>,
    /// The labels that the local layer binds with `from = "global"`.
    bound_to_global: BTreeSet<Name>,
}

impl Labels {
    pub(super) fn new(documents: &[&Document]) -> Self {
        let mut labels = Self::default();
        for document in documents {
            for (label, secret) in document.file.secrets.iter().flatten() {
                labels.declared.insert((document.layer, label.value.clone()));
                if document.layer == Layer::Local && binds_to_global(secret) {
                    labels.bound_to_global.insert(label.value.clone());
                } else {
                    // A worktree's own local file outranks its main checkout's.
                    labels.bound_to_global.remove(&label.value);
                }
            }
        }
        labels
    }

    /// Whose secret `label` is when `layer` uses it, or `None` if that layer may not use it.
    pub(super) fn scope(&self, layer: Layer, label: &Name) -> Option<Scope> {
        let is_declared_by = |layer| self.declared.contains(&(layer, label.clone()));
        // A layer sees the project's labels of its own and lower layers.
        let is_project_label = match layer {
            Layer::Global => false,
            Layer::Repo => is_declared_by(Layer::Repo),
            _ => is_declared_by(Layer::Repo) || is_declared_by(Layer::Local),
        };

        if is_project_label && self.bound_to_global.contains(label) {
            Some(Scope::Global)
        } else if is_project_label {
            Some(Scope::Project)
        } else if layer != Layer::Repo && is_declared_by(Layer::Global) {
            Some(Scope::Global)
        } else {
            None
        }
    }

    /// The labels that `layer` itself declares.
    pub(super) fn declared_by(&self, layer: Layer) -> Vec<&str> {
        let own = self.declared.iter().filter(|(declarer, _)| *declarer == layer);
        own.map(|(_, label)| label.as_str()).collect()
    }
}

/// Whether a secret's table has `from = "global"`.
pub(super) fn binds_to_global(secret: &schema::Secret) -> bool {
    secret.from.as_ref().is_some_and(|from| from.value.as_str() == "global")
}
