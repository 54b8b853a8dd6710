//! Makes `state.score` read a key, by editing an expression's source, and notes what it reads on the way.
//!
//! An attribute that is called is left alone, so it is a method. Any other becomes a call of a helper that reads a
//! dict's key or another object's attribute.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, CmpOp, Comprehension, Expr, ModExpression};
use ruff_python_parser::Parsed;
use ruff_text_size::{Ranged, TextRange, TextSize};

use crate::script::Error;
use crate::script::nesting::too_deep;
use crate::script::reads::Path;
use crate::script::worker::python::MODULES;

const HELPER: &str = "__member__";
const HELPER_DEFINITION: &str = "def __member__(o, k):\n return o[k] if isinstance(o, dict) else getattr(o, k)\n";
/// A built-in that the interpreter lacks.
const FORMAT_DEFINITION: &str = "def format(v, s=''):\n return f'{v:{s}}'\n";
/// The interpreter refuses trees deeper than 200, and the edits add some levels.
const MAX_DEPTH: usize = 150;

pub struct Rewritten {
    /// The statements that must come before the expression.
    pub prelude: String,
    pub body: String,
    pub paths: Vec<Path>,
    /// The names that `:=` binds.
    pub assigned: HashSet<String>,
}

pub fn rewrite(parsed: &Parsed<ModExpression>, source: &str) -> Result<Rewritten, Error> {
    let mut walk = Walk {
        parsed,
        source,
        edits: Vec::new(),
        prelude: BTreeSet::new(),
        paths: Vec::new(),
        assigned: HashSet::new(),
        locals: Vec::new(),
        depth: 0,
        error: None,
    };
    walk.visit_expr(parsed.expr());
    if let Some(error) = walk.error {
        return Err(error);
    }
    // The sort is stable, so edits at one place stay in the order in which the walk made them.
    walk.edits.sort_by_key(|(range, _)| range.start());
    let (mut body, mut copied) = (String::new(), 0);
    for (range, text) in &walk.edits {
        body += &source[copied..range.start().into()];
        body += text;
        copied = range.end().into();
    }
    body += &source[copied..];
    Ok(Rewritten { prelude: walk.prelude.into_iter().collect(), body, paths: walk.paths, assigned: walk.assigned })
}

struct Walk<'a> {
    parsed: &'a Parsed<ModExpression>,
    source: &'a str,
    /// Ranges that never overlap, each with the text that replaces it.
    edits: Vec<(TextRange, String)>,
    prelude: BTreeSet<String>,
    paths: Vec<Path>,
    assigned: HashSet<String>,
    /// The variables of the comprehensions and lambdas around this point.
    locals: Vec<&'a str>,
    depth: usize,
    error: Option<Error>,
}

impl<'a> Walk<'a> {
    fn refuse(&mut self, what: &str, at: impl Ranged) {
        self.error.get_or_insert_with(|| {
            Error::at(format!("an expression cannot use {what}"), self.source, at.start().into())
        });
    }

    fn insert(&mut self, at: TextSize, text: impl Into<String>) {
        self.edits.push((TextRange::empty(at), text.into()));
    }

    /// Visits an expression of which only the member at `keys`, innermost last, is used.
    fn member_of(&mut self, expression: &'a Expr, mut keys: Vec<&'a str>) {
        if self.depth == MAX_DEPTH {
            self.error.get_or_insert_with(too_deep);
            return;
        }
        self.depth += 1;
        match expression {
            Expr::Name(name) if name.ctx.is_load() => self.name(name.id.as_str(), &keys),
            Expr::Attribute(attribute) if attribute.ctx.is_load() => {
                keys.push(attribute.attr.as_str());
                self.prelude.insert(HELPER_DEFINITION.into());
                // The space keeps the name apart from a keyword, as in `not(a).b`.
                self.insert(attribute.start(), format!(" {HELPER}("));
                self.member_of(&attribute.value, keys);
                let mut before = self.parsed.tokens().before(attribute.attr.start()).iter().rev();
                let dot =
                    before.find(|token| token.kind() == TokenKind::Dot).map_or(attribute.attr.start(), Ranged::start);
                self.edits.push((TextRange::new(dot, attribute.end()), format!(", '{}')", attribute.attr)));
            }
            Expr::Subscript(subscript) if subscript.ctx.is_load() => {
                keys = literal(&subscript.slice).map_or_else(Vec::new, |key| [keys, vec![key]].concat());
                self.member_of(&subscript.value, keys);
                self.visit_expr(&subscript.slice);
            }
            Expr::Call(call) => self.call(call),
            Expr::Compare(compare) => match (&*compare.ops, literal(&compare.left), &*compare.comparators) {
                ([CmpOp::In | CmpOp::NotIn], Some(key), [container]) => self.member_of(container, vec![key]),
                _ => visitor::walk_expr(self, expression),
            },
            Expr::Named(named) => {
                self.assigned.extend(named.target.as_name_expr().map(|name| name.id.to_string()));
                self.visit_expr(&named.value);
            }
            Expr::Lambda(lambda) => self.lambda(lambda),
            Expr::ListComp(list) => self.comprehension(&list.generators, [Some(&list.elt), None]),
            Expr::SetComp(set) => self.comprehension(&set.generators, [Some(&set.elt), None]),
            Expr::Generator(generator) => self.comprehension(&generator.generators, [Some(&generator.elt), None]),
            Expr::DictComp(dict) => self.comprehension(&dict.generators, [dict.key.as_deref(), Some(&dict.value)]),
            Expr::Set(set) if matches!(&set.elts[..], [Expr::Set(_)]) => {
                self.refuse("`{{ }}`, which belongs in templates: write only what is inside", expression);
            }
            Expr::Await(_) => self.refuse("`await`", expression),
            Expr::Yield(_) | Expr::YieldFrom(_) => self.refuse("`yield`", expression),
            Expr::TString(_) => self.refuse("t-strings", expression),
            Expr::NumberLiteral(number) if number.value.is_complex() => self.refuse("complex numbers", expression),
            _ => visitor::walk_expr(self, expression),
        }
        self.depth -= 1;
    }

    fn name(&mut self, mut name: &'a str, keys: &[&'a str]) {
        if self.locals.contains(&name) {
            return;
        }
        if name == "value" {
            self.prelude.insert("value = input\n".into());
            name = "input";
        } else if MODULES.contains(&name) {
            self.prelude.insert(format!("import {name}\n"));
        } else if name == "format" {
            self.prelude.insert(FORMAT_DEFINITION.into());
            return;
        }
        self.paths.push(std::iter::once(name).chain(keys.iter().rev().copied()).map(str::to_owned).collect());
    }

    fn call(&mut self, call: &'a ast::ExprCall) {
        let arguments = &call.arguments;
        match &*call.func {
            Expr::Attribute(method) => {
                let key = arguments.args.first().and_then(literal).filter(|_| method.attr.as_str() == "get");
                self.member_of(&method.value, key.into_iter().collect());
            }
            function => self.visit_expr(function),
        }
        let function = call.func.as_name_expr().map(|name| name.id.as_str());
        for (position, argument) in arguments.args.iter().enumerate() {
            // The interpreter gives lists for generators, `map` and the like, and `next` needs an iterator.
            if position == 0 && function == Some("next") && !argument.is_starred_expr() {
                self.insert(argument.start(), "iter(");
                self.visit_expr(argument);
                self.insert(argument.end(), ")");
            } else {
                self.argument(argument, position == 0 && matches!(function, Some("filter" | "map")));
            }
        }
        for keyword in &arguments.keywords {
            let is_key = keyword.arg.as_ref().is_some_and(|name| name.as_str() == "key");
            let sorts = matches!(function, Some("max" | "min" | "sorted"));
            self.argument(&keyword.value, is_key && sorts);
        }
    }

    /// The interpreter has no methods as values, so one that is passed to be called, as in `max(d, key=d.get)` or
    /// `map(str.strip, lines)`, is wrapped in a lambda.
    fn argument(&mut self, argument: &'a Expr, is_function: bool) {
        let Some(method) = argument.as_attribute_expr().filter(|_| is_function) else {
            return self.visit_expr(argument);
        };
        if method.value.as_name_expr().is_some_and(|name| matches!(name.id.as_str(), "dict" | "list" | "str")) {
            let wrapper = format!("(lambda __self__, *__rest__: __self__.{}(*__rest__))", method.attr);
            return self.edits.push((method.range(), wrapper));
        }
        self.insert(method.start(), "(lambda *__rest__: ");
        self.visit_expr(&method.value);
        self.insert(method.end(), "(*__rest__))");
    }

    fn lambda(&mut self, lambda: &'a ast::ExprLambda) {
        let outer = self.locals.len();
        if let Some(parameters) = &lambda.parameters {
            parameters.iter().filter_map(|parameter| parameter.default()).for_each(|default| self.visit_expr(default));
            self.locals.extend(parameters.iter().map(|parameter| parameter.name().as_str()));
        }
        self.visit_expr(&lambda.body);
        self.locals.truncate(outer);
    }

    fn comprehension(&mut self, generators: &'a [Comprehension], results: [Option<&'a Expr>; 2]) {
        let outer = self.locals.len();
        for generator in generators {
            if generator.is_async {
                self.refuse("`async for`", generator);
            }
            self.visit_expr(&generator.iter);
            self.bind(&generator.target);
            generator.ifs.iter().for_each(|condition| self.visit_expr(condition));
        }
        results.into_iter().flatten().for_each(|result| self.visit_expr(result));
        self.locals.truncate(outer);
    }

    fn bind(&mut self, target: &'a Expr) {
        match target {
            Expr::Name(name) => self.locals.push(name.id.as_str()),
            Expr::Starred(starred) => self.bind(&starred.value),
            Expr::Tuple(ast::ExprTuple { elts, .. }) | Expr::List(ast::ExprList { elts, .. }) => {
                elts.iter().for_each(|target| self.bind(target));
            }
            _ => self.refuse("anything but names between `for` and `in`", target),
        }
    }
}

impl<'a> Visitor<'a> for Walk<'a> {
    fn visit_expr(&mut self, expression: &'a Expr) {
        self.member_of(expression, Vec::new());
    }

    /// `f"{a.b=}"` prints its own source, which must be what the user wrote: it becomes `f"{'a.b='}{a.b!r}"`.
    fn visit_interpolated_string_element(&mut self, element: &'a ast::InterpolatedStringElement) {
        let Some((field, debug)) =
            element.as_interpolation().and_then(|field| Some((field, field.debug_text.as_ref()?)))
        else {
            return visitor::walk_interpolated_string_element(self, element);
        };
        let escaped = debug.as_str().chars().fold(String::new(), |mut escaped, c| {
            let _ = write!(escaped, "\\U{:08x}", u32::from(c));
            escaped
        });
        self.insert(field.start(), format!("{{'{escaped}'}}"));
        visitor::walk_interpolated_string_element(self, element);
        let after = self.parsed.tokens().after(field.expression.end());
        if let Some(equals) = after.iter().find(|token| token.kind() == TokenKind::Equal) {
            let is_plain = field.conversion.is_none() && field.format_spec.is_none();
            self.edits.push((equals.range(), if is_plain { "!r" } else { "" }.into()));
        }
    }
}

fn literal(expression: &Expr) -> Option<&str> {
    expression.as_string_literal_expr().map(|literal| literal.value.to_str())
}
