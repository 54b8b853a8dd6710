//! Rewrites a template's syntax tree to go through `guard`, and notes what it reads on the way.

use std::collections::HashSet;

use minijinja::Value;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, Expr, Spanned, Stmt};
use minijinja::machinery::{CodeGenerator, Instructions, Span};

use super::{ENVIRONMENT, filters, from_ai, guard};
use crate::script::reads::Path;
use crate::script::{Error, Parameter};

/// Work on a string of up to this many bytes costs about as much as an instruction.
const SHORT_LITERAL: usize = 256;

/// What a template is compiled for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Value,
    Url,
}

/// What was seen in a template.
#[derive(Default)]
pub struct Found {
    pub paths: Vec<Path>,
    pub parameters: Vec<Parameter>,
    /// The names that it gives a value to, anywhere.
    pub bound: HashSet<String>,
    /// Whether it is exactly one `{{ … }}`.
    pub lone: bool,
    /// The path that is all there is inside a lone `{{ … }}`.
    pub lone_path: Option<Path>,
}

pub fn compile<'s>(
    tree: &Stmt<'s>,
    source: &'s str,
    purpose: Purpose,
    found: &mut Found,
) -> Result<Instructions<'s>, Error> {
    let mut lowering =
        Lowering { source, found, placing: purpose == Purpose::Url, in_recursive_loop: false, in_loop: false };
    let mut generator = CodeGenerator::new("template", source);
    match lone(tree) {
        Some(statement @ Stmt::EmitExpr(_)) if purpose == Purpose::Url => {
            generator.compile_stmt(&lowering.statement(statement)?);
        }
        Some(Stmt::EmitExpr(emit)) => {
            generator.compile_expr(&lowering.emitted(&emit.expr)?);
            let (root, keys) = chain(&emit.expr);
            found.lone = true;
            found.lone_path = written_path(root, &keys).filter(|path| path.len() == keys.len() + 1);
        }
        _ => generator.compile_stmt(&lowering.statement(tree)?),
    }
    Ok(generator.finish().0)
}

/// A template's only statement. YAML's block scalars end with a newline that nobody means, so that does not count.
fn lone<'t, 's>(tree: &'t Stmt<'s>) -> Option<&'t Stmt<'s>> {
    let Stmt::Template(template) = tree else { return None };
    match &template.children[..] {
        [only] => Some(only),
        [only, Stmt::EmitRaw(end)] if end.raw == "\n" => Some(only),
        _ => None,
    }
}

/// A step after a value: `.name` or `[subscript]`.
enum Key<'t, 's> {
    Name(&'s str, Span),
    Subscript(&'t Expr<'s>),
}

/// Splits `a.b[c].d` into `a` and its keys.
fn chain<'t, 's>(mut expression: &'t Expr<'s>) -> (&'t Expr<'s>, Vec<Key<'t, 's>>) {
    let mut keys = Vec::new();
    loop {
        let (key, parent) = match expression {
            Expr::GetAttr(get) => (Key::Name(get.name, get.span()), &get.expr),
            Expr::GetItem(get) => (Key::Subscript(&get.subscript_expr), &get.expr),
            _ => break,
        };
        keys.push(key);
        expression = parent;
    }
    keys.reverse();
    (expression, keys)
}

/// A name and its keys, as far as they are written out.
fn written_path(root: &Expr, keys: &[Key]) -> Option<Path> {
    let Expr::Var(name) = root else { return None };
    let keys = keys.iter().map_while(|key| match key {
        Key::Name(name, _) => Some(*name),
        Key::Subscript(Expr::Const(key)) => key.value.as_str(),
        Key::Subscript(_) => None,
    });
    Some(std::iter::once(name.id).chain(keys).map(str::to_owned).collect())
}

/// What a read gives when there is nothing there.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Fails,
    /// Under `default` or `is defined`.
    IsUndefined,
}

struct Lowering<'f, 's> {
    source: &'s str,
    found: &'f mut Found,
    /// Whether what is written now goes straight into a URL.
    placing: bool,
    in_recursive_loop: bool,
    /// Whether this is in a loop's body with only `if`s in between. MiniJinja can leave a loop from nowhere else.
    in_loop: bool,
}

/// Builds a node with the span of the one that it replaces.
macro_rules! node {
    ($variant:path, $old:expr, $new:expr) => {
        $variant(Spanned::new($new, $old.span()))
    };
}

impl<'s> Lowering<'_, 's> {
    fn refuse<T>(&self, message: impl AsRef<str>, span: Span) -> Result<T, Error> {
        Err(Error::at(message, self.source, span.start_offset as usize))
    }

    fn body(&mut self, body: &[Stmt<'s>]) -> Result<Vec<Stmt<'s>>, Error> {
        body.iter().map(|statement| self.statement(statement)).collect()
    }

    fn body_of(&mut self, body: &[Stmt<'s>], is_loop: bool) -> Result<Vec<Stmt<'s>>, Error> {
        let outer = std::mem::replace(&mut self.in_loop, is_loop);
        let body = self.body(body);
        self.in_loop = outer;
        body
    }

    /// A body whose text becomes a value.
    fn captured(&mut self, body: &[Stmt<'s>]) -> Result<Vec<Stmt<'s>>, Error> {
        let placing = std::mem::take(&mut self.placing);
        let body = self.body_of(body, false);
        self.placing = placing;
        body
    }

    fn statement(&mut self, statement: &Stmt<'s>) -> Result<Stmt<'s>, Error> {
        let alone = "a template stands alone: it cannot use `block`, `extends`, `import` or `include`";
        let astray = "only `if` may come between `for` and its `break` or `continue`";
        Ok(match statement {
            Stmt::Template(old) => node!(Stmt::Template, old, ast::Template { children: self.body(&old.children)? }),
            Stmt::EmitRaw(old) => node!(Stmt::EmitRaw, old, ast::EmitRaw { raw: old.raw }),
            Stmt::EmitExpr(old) => node!(Stmt::EmitExpr, old, ast::EmitExpr { expr: self.emitted(&old.expr)? }),
            Stmt::ForLoop(old) => node!(Stmt::ForLoop, old, self.for_loop(old)?),
            Stmt::IfCond(old) => {
                let (expr, true_body) = (self.value(&old.expr)?, self.body(&old.true_body)?);
                node!(Stmt::IfCond, old, ast::IfCond { expr, true_body, false_body: self.body(&old.false_body)? })
            }
            Stmt::WithBlock(old) => {
                let assignments = old.assignments.iter().map(|(target, value)| self.assignment(target, value));
                let assignments = assignments.collect::<Result<_, _>>()?;
                node!(Stmt::WithBlock, old, ast::WithBlock { assignments, body: self.body_of(&old.body, false)? })
            }
            Stmt::Set(old) => {
                let (target, expr) = self.assignment(&old.target, &old.expr)?;
                node!(Stmt::Set, old, ast::Set { target, expr })
            }
            Stmt::SetBlock(old) => {
                let (target, filter) = (self.target(&old.target)?, self.optional(&old.filter)?);
                node!(Stmt::SetBlock, old, ast::SetBlock { target, filter, body: self.captured(&old.body)? })
            }
            Stmt::FilterBlock(old) => {
                let (filter, body) = (self.emitted(&old.filter)?, self.captured(&old.body)?);
                node!(Stmt::FilterBlock, old, ast::FilterBlock { filter, filter_span: old.filter_span, body })
            }
            Stmt::Macro(old) => Stmt::Macro(self.macro_definition(old)?),
            Stmt::CallBlock(old) if self.placing => return self.refuse("a URL cannot use `call`", old.span()),
            Stmt::CallBlock(old) => {
                let (call, macro_decl) = (self.call(&old.call)?, self.macro_definition(&old.macro_decl)?);
                node!(Stmt::CallBlock, old, ast::CallBlock { call, call_expr_span: old.call_expr_span, macro_decl })
            }
            Stmt::Do(old) => node!(Stmt::Do, old, ast::Do { call: self.call(&old.call)? }),
            Stmt::Continue(old) if !self.in_loop => return self.refuse(astray, old.span()),
            Stmt::Break(old) if !self.in_loop => return self.refuse(astray, old.span()),
            Stmt::Continue(old) => node!(Stmt::Continue, old, ast::Continue),
            Stmt::Break(old) => node!(Stmt::Break, old, ast::Break),
            Stmt::AutoEscape(old) => return self.refuse("there is no `autoescape`: use `| escape`", old.span()),
            Stmt::Block(old) => return self.refuse(alone, old.span()),
            Stmt::Extends(old) => return self.refuse(alone, old.span()),
            Stmt::Import(old) => return self.refuse(alone, old.span()),
            Stmt::FromImport(old) => return self.refuse(alone, old.span()),
            Stmt::Include(old) => return self.refuse(alone, old.span()),
        })
    }

    fn for_loop(&mut self, old: &ast::ForLoop<'s>) -> Result<ast::ForLoop<'s>, Error> {
        self.found.bound.insert("loop".into());
        let (target, iter) = (self.target(&old.target)?, self.settled(&old.iter)?);
        let outer = self.in_recursive_loop;
        self.in_recursive_loop |= old.recursive;
        let (filter_expr, body) = (self.optional(&old.filter_expr)?, self.body_of(&old.body, true)?);
        let else_body = self.body(&old.else_body)?;
        self.in_recursive_loop = outer;
        Ok(ast::ForLoop { target, iter, filter_expr, recursive: old.recursive, body, else_body })
    }

    fn macro_definition(&mut self, old: &Spanned<ast::Macro<'s>>) -> Result<Spanned<ast::Macro<'s>>, Error> {
        self.found.bound.extend([old.name.into(), "caller".into()]);
        let args = old.args.iter().map(|argument| self.target(argument)).collect::<Result<_, _>>()?;
        let (defaults, body) = (self.values(&old.defaults)?, self.captured(&old.body)?);
        Ok(Spanned::new(ast::Macro { name: old.name, args, defaults, body }, old.span()))
    }

    fn assignment(&mut self, target: &Expr<'s>, value: &Expr<'s>) -> Result<(Expr<'s>, Expr<'s>), Error> {
        let value = if matches!(target, Expr::Var(_)) { self.value(value)? } else { self.settled(value)? };
        Ok((self.target(target)?, value))
    }

    fn target(&mut self, target: &Expr<'s>) -> Result<Expr<'s>, Error> {
        Ok(match target {
            Expr::Var(old) => {
                self.found.bound.insert(old.id.into());
                variable(old.id, old.span())
            }
            Expr::List(old) => {
                let items = old.items.iter().map(|item| self.target(item)).collect::<Result<_, _>>()?;
                node!(Expr::List, old, ast::List { items })
            }
            Expr::GetAttr(old) => {
                node!(Expr::GetAttr, old, ast::GetAttr { expr: self.value(&old.expr)?, name: old.name })
            }
            other => return self.refuse("syntax error: this cannot be assigned to", other.span()),
        })
    }

    /// The expression of a `{{ … }}`, which alone may end in `| segments`.
    fn emitted(&mut self, expression: &Expr<'s>) -> Result<Expr<'s>, Error> {
        let (value, last_filter) = match expression {
            Expr::Filter(filter) => (self.filter(filter, Missing::Fails)?, filter.name),
            _ => (self.value(expression)?, ""),
        };
        if !self.placing {
            return Ok(value);
        }
        let args = vec![CallArg::Pos(constant(last_filter, expression.span()))];
        Ok(node!(Expr::Filter, expression, ast::Filter { name: guard::PLACE, expr: Some(value), args }))
    }

    fn value(&mut self, expression: &Expr<'s>) -> Result<Expr<'s>, Error> {
        self.expression(expression, Missing::Fails)
    }

    fn values(&mut self, expressions: &[Expr<'s>]) -> Result<Vec<Expr<'s>>, Error> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    fn optional(&mut self, expression: &Option<Expr<'s>>) -> Result<Option<Expr<'s>>, Error> {
        expression.as_ref().map(|expression| self.value(expression)).transpose()
    }

    fn settled(&mut self, expression: &Expr<'s>) -> Result<Expr<'s>, Error> {
        self.value(expression).map(settle)
    }

    fn expression(&mut self, expression: &Expr<'s>, missing: Missing) -> Result<Expr<'s>, Error> {
        Ok(match expression {
            // MiniJinja charges for every string but a literal.
            Expr::Const(old) if old.value.as_str().is_some_and(|text| text.len() > SHORT_LITERAL) => {
                guarded(guard::SETTLE, vec![constant(old.value.clone(), old.span())], old.span())
            }
            Expr::Const(old) => constant(old.value.clone(), old.span()),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.read(expression, missing)?,
            Expr::Slice(old) => {
                let (expr, start) = (self.settled(&old.expr)?, self.optional(&old.start)?);
                let (stop, step) = (self.optional(&old.stop)?, self.optional(&old.step)?);
                settle(node!(Expr::Slice, old, ast::Slice { expr, start, stop, step }))
            }
            Expr::UnaryOp(old) => {
                let op =
                    if matches!(old.op, ast::UnaryOpKind::Not) { ast::UnaryOpKind::Not } else { ast::UnaryOpKind::Neg };
                node!(Expr::UnaryOp, old, ast::UnaryOp { op, expr: self.value(&old.expr)? })
            }
            Expr::BinOp(old) => self.operation(old)?,
            Expr::Compare(old) => {
                let expr = self.settled(&old.expr)?;
                let ops =
                    old.ops.iter().map(|next| Ok(ast::CompareOp { op: next.op, expr: self.settled(&next.expr)? }));
                node!(Expr::Compare, old, ast::Compare { expr, ops: ops.collect::<Result<_, Error>>()? })
            }
            Expr::IfExpr(old) => {
                let (true_expr, test_expr) = (self.expression(&old.true_expr, missing)?, self.value(&old.test_expr)?);
                let false_expr = match &old.false_expr {
                    Some(otherwise) => Some(self.expression(otherwise, missing)?),
                    None => (missing == Missing::Fails).then(|| constant("", old.span())),
                };
                node!(Expr::IfExpr, old, ast::IfExpr { test_expr, true_expr, false_expr })
            }
            Expr::Filter(old) if old.name == "segments" => {
                return self.refuse("`segments` must be the last filter in its `{{ … }}`", old.span());
            }
            Expr::Filter(old) => self.filter(old, missing)?,
            Expr::Test(old) => self.test(old)?,
            Expr::Call(old) if matches!(&old.expr, Expr::Var(function) if function.id == from_ai::NAME) => {
                self.argument(old, missing)?
            }
            Expr::Call(old) => Expr::Call(self.call(old)?),
            Expr::List(old) => settle(node!(Expr::List, old, ast::List { items: self.values(&old.items)? })),
            Expr::Tuple(old) => settle(node!(Expr::Tuple, old, ast::Tuple { items: self.values(&old.items)? })),
            Expr::Map(old) => {
                let keys = old.keys.iter().map(|key| self.settled(key)).collect::<Result<_, _>>()?;
                settle(node!(Expr::Map, old, ast::Map { keys, values: self.values(&old.values)? }))
            }
        })
    }

    fn read(&mut self, expression: &Expr<'s>, missing: Missing) -> Result<Expr<'s>, Error> {
        let (root, keys) = chain(expression);
        self.found.paths.extend(written_path(root, &keys));
        let span = root.span();
        let mut arguments = match root {
            Expr::Var(name) => vec![constant(name.id, span), variable(name.id, span)],
            _ => vec![constant("(…)", span), self.expression(root, missing)?],
        };
        for key in keys {
            arguments.push(match key {
                Key::Name(name, span) => constant(name, span),
                Key::Subscript(subscript) => self.settled(subscript)?,
            });
        }
        Ok(guarded(if missing == Missing::Fails { guard::READ } else { guard::PROBE }, arguments, span))
    }

    fn operation(&mut self, old: &Spanned<ast::BinOp<'s>>) -> Result<Expr<'s>, Error> {
        let (left, right, span) = (self.value(&old.left)?, self.value(&old.right)?, old.span());
        let operation = |left, right| node!(Expr::BinOp, old, ast::BinOp { op: old.op, left, right });
        Ok(match old.op {
            BinOpKind::Concat => guarded(guard::CONCAT, vec![left, right], span),
            BinOpKind::Add | BinOpKind::Mul => settle(operation(left, right)),
            BinOpKind::In => operation(settle(left), guarded(guard::AMONG, vec![right], span)),
            // Against a literal, a comparison never looks inside a list or an object.
            BinOpKind::Eq | BinOpKind::Ne | BinOpKind::Lt | BinOpKind::Lte | BinOpKind::Gt | BinOpKind::Gte
                if !matches!(left, Expr::Const(_)) && !matches!(right, Expr::Const(_)) =>
            {
                operation(settle(left), settle(right))
            }
            _ => operation(left, right),
        })
    }

    fn filter(&mut self, old: &Spanned<ast::Filter<'s>>, missing: Missing) -> Result<Expr<'s>, Error> {
        let (name, span) = (old.name, old.span());
        self.require("filter", name, span)?;
        let named = match name {
            "map" => Some(("filter", 0)),
            "reject" | "select" => Some(("test", 0)),
            "rejectattr" | "selectattr" => Some(("test", 1)),
            _ => None,
        };
        if let Some((kind, position)) = named
            && let Some(CallArg::Pos(Expr::Const(argument))) = old.args.get(position)
            && let Some(name) = argument.value.as_str()
        {
            self.require(kind, name, argument.span())?;
        }

        let operands = if matches!(name, "d" | "default") { Missing::IsUndefined } else { Missing::Fails };
        let expr = old.expr.as_ref().map(|subject| self.expression(subject, operands)).transpose()?;
        let mut args = self.arguments(&old.args, |this, argument| this.expression(argument, operands))?;
        args.insert(0, CallArg::Pos(constant(name, span)));
        let mut filtered = node!(Expr::Filter, old, ast::Filter { name: guard::FILTER, expr, args });
        if missing == Missing::Fails && filters::PARTIAL.contains(&name) {
            let written = self.source.get(span.start_offset as usize..span.end_offset as usize).unwrap_or(name);
            let args = vec![CallArg::Pos(constant(written, span))];
            filtered = node!(Expr::Filter, old, ast::Filter { name: guard::NEED, expr: Some(filtered), args });
        }
        Ok(filtered)
    }

    fn test(&mut self, old: &Spanned<ast::Test<'s>>) -> Result<Expr<'s>, Error> {
        self.require("test", old.name, old.span())?;
        let expr = match old.name {
            "defined" | "undefined" => self.expression(&old.expr, Missing::IsUndefined)?,
            _ if old.args.is_empty() => self.value(&old.expr)?,
            _ => self.settled(&old.expr)?,
        };
        Ok(node!(Expr::Test, old, ast::Test { name: old.name, expr, args: self.arguments(&old.args, Self::settled)? }))
    }

    /// Checks that there is a filter or a test of this name, with the built-in tests `filter` and `test`.
    fn require(&self, kind: &str, name: &str, span: Span) -> Result<(), Error> {
        match ENVIRONMENT.empty_state().perform_test(kind, &[name.into()]) {
            Ok(true) => Ok(()),
            _ => self.refuse(format!("there is no {kind} `{name}`"), span),
        }
    }

    /// An argument that the model left out, and that has no default, is null.
    fn argument(&mut self, old: &Spanned<ast::Call<'s>>, missing: Missing) -> Result<Expr<'s>, Error> {
        let span = old.span();
        let (parameter, default) =
            from_ai::declared(&old.args).or_else(|problem| self.refuse(format!("`fromAi`: {problem}"), span))?;
        let is_undefined = default.is_null() && missing == Missing::IsUndefined;
        let otherwise = if is_undefined { Value::UNDEFINED } else { super::data::constant(default) };
        let arguments = vec![constant(parameter.name.as_str(), span), constant(otherwise, span)];
        self.found.parameters.push(parameter);
        Ok(guarded(guard::ARGUMENT, arguments, span))
    }

    fn call(&mut self, old: &Spanned<ast::Call<'s>>) -> Result<Spanned<ast::Call<'s>>, Error> {
        let (expr, mut args) = match &old.expr {
            Expr::Var(function) => {
                self.found.paths.push(vec![function.id.into()]);
                (variable(function.id, function.span()), Vec::new())
            }
            Expr::GetAttr(method) => {
                let subject = [self.value(&method.expr)?, constant(method.name, method.span())];
                (variable(guard::METHOD, method.span()), subject.map(CallArg::Pos).into())
            }
            callee => (self.value(callee)?, Vec::new()),
        };
        // There, under any name, the callee may be `loop`, which goes over its argument as `for` does.
        args.extend(self.arguments(&old.args, if self.in_recursive_loop { Self::settled } else { Self::value })?);
        Ok(Spanned::new(ast::Call { expr, args }, old.span()))
    }

    fn arguments(
        &mut self,
        arguments: &[CallArg<'s>],
        lower: impl Fn(&mut Self, &Expr<'s>) -> Result<Expr<'s>, Error>,
    ) -> Result<Vec<CallArg<'s>>, Error> {
        let argument = |argument: &CallArg<'s>| {
            Ok(match argument {
                CallArg::Pos(value) => CallArg::Pos(lower(self, value)?),
                CallArg::Kwarg(name, value) => CallArg::Kwarg(name, lower(self, value)?),
                CallArg::PosSplat(values) => CallArg::PosSplat(self.settled(values)?),
                CallArg::KwargSplat(values) => CallArg::KwargSplat(self.settled(values)?),
            })
        };
        arguments.iter().map(argument).collect()
    }
}

fn constant<'s>(value: impl Into<Value>, span: Span) -> Expr<'s> {
    Expr::Const(Spanned::new(ast::Const { value: value.into() }, span))
}

fn variable(id: &str, span: Span) -> Expr<'_> {
    Expr::Var(Spanned::new(ast::Var { id }, span))
}

fn guarded<'s>(function: &'s str, arguments: Vec<Expr<'s>>, span: Span) -> Expr<'s> {
    let args = arguments.into_iter().map(CallArg::Pos).collect();
    Expr::Call(Spanned::new(ast::Call { expr: variable(function, span), args }, span))
}

fn settle(expression: Expr<'_>) -> Expr<'_> {
    let span = expression.span();
    match &expression {
        Expr::Const(_) => expression,
        Expr::Call(call) if matches!(&call.expr, Expr::Var(function) if function.id == guard::SETTLE) => expression,
        _ => guarded(guard::SETTLE, vec![expression], span),
    }
}
