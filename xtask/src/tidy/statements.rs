//! Finds statements that pack several things into one, or that hide an `if` or an error.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Pat};

/// A statement that should be written another way.
pub(super) struct Problem {
    pub(super) line: usize,
    pub(super) advice: &'static str,
}

pub(super) fn problems(file: &syn::File) -> Vec<Problem> {
    let mut finder = Finder { problems: Vec::new() };
    finder.visit_file(file);
    finder.problems
}

struct Finder {
    problems: Vec<Problem>,
}

impl Finder {
    fn report(&mut self, span: Span, advice: &'static str) {
        self.problems.push(Problem { line: span.start().line, advice });
    }
}

impl Visit<'_> for Finder {
    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(init) = &local.init
            && is_packed(&local.pat, &init.expr)
        {
            self.report(local.span(), "give each value a `let` of its own");
        }
        visit::visit_local(self, local);
    }

    fn visit_expr_assign(&mut self, assign: &syn::ExprAssign) {
        match (&*assign.left, &*assign.right) {
            (Expr::Infer(_), _) => {
                self.report(assign.span(), "`_ =` drops a value: handle, return or report it");
            }
            (Expr::Tuple(_), Expr::Tuple(_)) => {
                self.report(assign.span(), "give each assignment a statement of its own");
            }
            _ => {}
        }
        visit::visit_expr_assign(self, assign);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if is_disguised_if(call) {
            self.report(call.method.span(), "write this condition as an `if`");
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if attribute.path().is_ident("path") {
            self.report(attribute.span(), "use the crate that has this file, not `#[path]`");
        }
    }
}

/// Whether a `let` builds a tuple or an array only to take it apart again.
fn is_packed(pattern: &Pat, value: &Expr) -> bool {
    match (pattern, value) {
        (Pat::Type(typed), _) => is_packed(&typed.pat, value),
        (Pat::Tuple(_), Expr::Tuple(_)) | (Pat::Slice(_), Expr::Array(_)) => true,
        (Pat::Slice(_), Expr::MethodCall(call)) => {
            call.method == "map" && matches!(*call.receiver, Expr::Array(_))
        }
        _ => false,
    }
}

/// Whether a call is `.filter(|_| …)` or `.then_some(())`.
fn is_disguised_if(call: &syn::ExprMethodCall) -> bool {
    match call.args.first() {
        Some(Expr::Closure(closure)) if call.method == "filter" => {
            matches!(closure.inputs.first(), Some(Pat::Wild(_)))
        }
        Some(Expr::Tuple(unit)) if call.method == "then_some" => unit.elems.is_empty(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    fn count(body: &str) -> usize {
        super::problems(&syn::parse_file(&format!("fn f() {{ {body} }}")).unwrap()).len()
    }

    #[test]
    fn packed_and_disguised_statements_are_found() {
        for body in [
            "let (a, b) = (1, 2);",
            "let (a, b): (u8, u8) = (1, 2);",
            "let [a, b] = [1, 2].map(f);",
            "(a, b) = (1, 2);",
            "_ = save();",
            "x.filter(|_| wanted);",
            "wanted.then_some(())?;",
            "#[path = \"x.rs\"] mod x;",
        ] {
            assert_eq!(count(body), 1, "{body}");
        }
    }

    #[test]
    fn plain_statements_pass() {
        assert_eq!(count("let (a, b) = pair(); let c = (a, b); x.filter(|it| it.is_ok());"), 0);
    }
}
