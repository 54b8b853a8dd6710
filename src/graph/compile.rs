//! From a Flow's spec to a plan, reporting every problem on the way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::plan::{find_cycle, show_cycle};
use super::problem::Problems;
use super::{Edge, Node, NodeId, Plan, Problem, Scripts, When, loops};
use crate::api::nodes::{Description, NodeTypes, Part, Role};
use crate::api::{self, FaultKind, FlowSpec, Kind, limits};
use crate::script::{Parameter, Reads};

/// What [`compile`] gives.
pub struct Compiled {
    /// The plan, unless one of the problems is an error.
    pub plan: Option<Arc<Plan>>,
    /// Every error and warning.
    pub problems: Vec<Problem>,
}

impl Compiled {
    /// The plan, or all errors in one message.
    pub fn result(&self) -> Result<Arc<Plan>, String> {
        const SHOWN: usize = 50;
        self.plan.clone().ok_or_else(|| {
            let mut errors = self.problems.iter().filter(|problem| problem.is_error());
            let mut shown: Vec<_> = errors.by_ref().take(SHOWN).map(Problem::to_string).collect();
            shown.extend(Some(errors.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
            shown.join("\n")
        })
    }
}

/// Checks and compiles a Flow. What depends on other objects, such as recursion, is checked by [`super::Program`].
pub fn compile(spec: &FlowSpec) -> Compiled {
    let mut problems = Problems::default();
    for (field, count, limit) in
        [("nodes", spec.nodes.len(), limits::NODES), ("edges", spec.edges.len(), limits::EDGES)]
    {
        if count > limit {
            problems.error(field, format!("the Flow has {count} {field}, and the limit is {limit}"));
            return Compiled { plan: None, problems: problems.0 };
        }
    }
    let plan = Plan {
        spec: Arc::new(spec.clone()),
        nodes: vec![],
        edges: vec![],
        entries: vec![],
        on_failure: None,
        scripts: Scripts::default(),
        by_name: HashMap::new(),
    };
    let mut compiler = Compiler { plan, problems, extras: vec![] };
    let parts: Vec<_> = spec.nodes.iter().map(|node| compiler.declare(node)).collect();
    for (node, parts) in parts.into_iter().enumerate() {
        parts.into_iter().for_each(|(field, part)| compiler.part(node, &field, part));
    }
    compiler.flow_fields(spec);
    let mut names = HashSet::new();
    let complete = spec.edges.iter().enumerate().filter(|(i, edge)| !compiler.edge(*i, edge, &mut names)).count() == 0;
    let Compiler { mut plan, mut problems, .. } = compiler;
    if let Some(cycle) = find_cycle(plan.nodes.len(), |node| plan.nodes[node].callees.iter().copied()) {
        let shown = show_cycle(&cycle, |node| &plan.nodes[node].name);
        problems.error(format!("nodes.{}", cycle[0]), format!("nodes call each other recursively: {shown}"));
    }
    for (id, node) in plan.nodes.iter().enumerate().filter(|(_, node)| !node.called && !node.parameters.is_empty()) {
        problems.warning(format!("nodes.{id}"), format!("node `{}` uses `fromAi`, but is no agent's tool", node.name));
    }
    loops::analyse(&mut plan, &mut problems, complete);
    let sound = !problems.0.iter().any(Problem::is_error);
    Compiled { plan: sound.then(|| Arc::new(plan)), problems: problems.0 }
}

struct Compiler {
    plan: Plan,
    problems: Problems,
    extras: Vec<Vec<&'static str>>,
}

/// Where a part is: its path, and how a message introduces it.
struct Place {
    path: String,
    subject: String,
}

impl Compiler {
    /// Adds a node, and gives the parts that can be checked once all nodes are known.
    fn declare(&mut self, node: &api::Node) -> Vec<(String, Part)> {
        let (id, name) = (self.plan.nodes.len(), Arc::<str>::from(&*node.name));
        let legal = |c: char| c.is_alphanumeric() || " _-.".contains(c);
        if !(1..=63).contains(&name.chars().count()) || !name.chars().all(legal) {
            let rule = "a name is 1 to 63 letters, digits, spaces, `_`, `-` and `.`";
            self.problems.error(format!("nodes.{id}.name"), format!("node {name:.80?}: {rule}"));
        }
        if *self.plan.by_name.entry(name.clone()).or_insert(id) != id {
            self.problems.error(format!("nodes.{id}.name"), format!("duplicate name: two nodes are named `{name}`"));
        }

        let mut description = Description::default();
        let types = node.types.set();
        let kind = if let [(kind, config)] = types[..] {
            config.describe(&mut description);
            kind
        } else {
            let message = match types.iter().map(|(kind, _)| *kind).collect::<Vec<_>>()[..] {
                [] => format!("node `{name}` has no type; give it one of {}", NodeTypes::KEYS.join(", ")),
                ref kinds => format!("node `{name}` must have exactly one type, and has {}", kinds.join(" and ")),
            };
            self.problems.error(format!("nodes.{id}"), message);
            ""
        };
        for (field, _) in &mut description.parts {
            *field = format!("{kind}.{field}").trim_end_matches('.').into();
        }
        description.templates("input", &node.input);
        if let Some(ask) = node.precondition() {
            ask.describe_at("requireApproval.", &mut description);
            description.extras.extend(api::nodes::Ask::EXTRAS);
        }
        description.bound("retry.attempts", node.retry.map(|retry| retry.attempts), 1..=100);

        let Description { role, exclusive, outcomes, extras, parts } = description;
        self.extras.push(extras);
        self.plan.nodes.push(Node { name, kind, role, exclusive, outcomes, ..Node::default() });
        parts
    }

    fn part(&mut self, node: NodeId, field: &str, part: Part) {
        let subject = format!("node `{}`, {field}", self.plan.nodes[node].name);
        let place = Place { path: format!("nodes.{node}.{field}"), subject };
        let scripts = &mut self.plan.scripts;
        let checked = match part {
            Part::Template(text) => scripts.add_template(&text).and_then(|template| {
                self.reads(&place, template.reads());
                template.reads().parameters.iter().try_for_each(|parameter| self.parameter(node, parameter))
            }),
            Part::Expression(text) => scripts.add_expression(&text).map(|code| self.reads(&place, code.reads())),
            Part::Code(text) => scripts.add_code(&text),
            Part::Pattern(text) => scripts.add_pattern(&text),
            Part::Schema(schema) => scripts.add_schema(&schema),
            Part::Callee(name) => self.callee(&name).map(|callee| self.plan.nodes[node].callees.push(callee)),
            Part::Need(object) if object.kind == Kind::Skill && self.plan.spec.skills.contains_key(&object.name) => {
                let mut added = Description::default();
                self.plan.spec.skills[&object.name].describe(&mut added);
                added.parts.retain(|(_, part)| !matches!(part, Part::Need(inner) if inner.kind == Kind::Skill));
                added.parts.into_iter().for_each(|(inner, part)| self.part(node, &format!("{field}.{inner}"), part));
                Ok(())
            }
            Part::Need(object) if is_object_name(&object.name) => {
                self.plan.nodes[node].needs.push(object);
                Ok(())
            }
            Part::Need(object) => {
                Err(format!("no {object} can exist: names are lower-case letters, digits, `-` and `.`"))
            }
            Part::Problem(message) => Err(message),
            Part::Warning(message) => {
                return self.problems.warning(place.path, format!("{}: {message}", place.subject));
            }
        };
        if let Err(message) = checked {
            self.problems.error(place.path, format!("{}: {message}", place.subject));
        }
    }

    /// Calls of `fromAi` with one name are one parameter, with all that any of them says of it.
    fn parameter(&mut self, node: NodeId, new: &Parameter) -> Result<(), String> {
        const MOST: usize = 256;
        let parameters = &mut self.plan.nodes[node].parameters;
        let Some(known) = parameters.iter_mut().find(|known| known.name == new.name) else {
            if parameters.len() == MOST {
                return Err(format!("a node has at most {MOST} `fromAi` parameters"));
            }
            parameters.push(new.clone());
            return Ok(());
        };
        known.required |= new.required;
        for (keyword, value) in new.schema.as_object().into_iter().flatten() {
            if known.schema.get(keyword).is_some_and(|earlier| earlier != value) {
                return Err(format!("another `fromAi` gives `{}` a different {keyword}", new.name));
            }
            known.schema[keyword] = value.clone();
        }
        Ok(())
    }

    fn flow_fields(&mut self, spec: &FlowSpec) {
        if let Some(name) = &spec.on_failure {
            match self.callee(name) {
                Ok(node) => self.plan.on_failure = Some(node),
                Err(message) => self.problems.error("onFailure", format!("onFailure: {message}")),
            }
        }
        if let Some(key) = spec.concurrency.as_ref().and_then(|concurrency| concurrency.key.as_ref()) {
            let checked = self.plan.scripts.add_template(key).and_then(|template| match template.reads().nodes[..] {
                [] => Ok(()),
                _ => Err("it cannot read `nodes`, because none has run yet".into()),
            });
            checked.unwrap_or_else(|message| {
                self.problems.error("concurrency.key", format!("concurrency.key: {message}"))
            });
        }
    }

    fn find(&self, name: &str) -> Result<NodeId, String> {
        match self.plan.find(name) {
            Some(node) if self.plan.nodes[node].role == Role::Note => {
                Err(format!("`{name}` is a note, which never runs"))
            }
            Some(node) => Ok(node),
            None => {
                let hint = self.problems.suggest(name, self.plan.nodes.iter().map(|node| &*node.name));
                Err(format!("there is no node `{name}`{hint}"))
            }
        }
    }

    fn callee(&mut self, name: &str) -> Result<NodeId, String> {
        let id = self.find(name)?;
        let node = &mut self.plan.nodes[id];
        if matches!(node.role, Role::Start | Role::While) {
            return Err(format!("`{name}` is a `{}` node, which cannot be called", node.kind));
        }
        node.called = true;
        Ok(id)
    }

    fn reads(&mut self, Place { path, subject }: &Place, reads: &Reads) {
        let mut subtraction = false;
        for reference in &reads.nodes {
            let name = &reference.node;
            match self.find(name) {
                Ok(node) => {
                    let fields = [&["output", "outcome", "error"], &self.extras[node][..]].concat();
                    if let Some(field) = reference.field.as_deref().filter(|field| !fields.contains(field)) {
                        let (all, hint) = (fields.join(", "), self.problems.suggest(field, fields));
                        self.problems
                            .warning(path, format!("{subject}: `nodes.{name}` has {all}, and no `{field}`{hint}"));
                    }
                }
                Err(message) => {
                    let stem = |full: &str| full.strip_prefix(name).is_some_and(|rest| rest.starts_with(['-', '.']));
                    let message = match self.plan.nodes.iter().find(|node| stem(&node.name)) {
                        Some(node) => {
                            subtraction = true;
                            format!("there is no node `{name}`; did you mean `nodes['{}']`?", node.name)
                        }
                        None => message,
                    };
                    self.problems.error(path, format!("{subject}: {message}"));
                }
            }
        }
        // In `nodes.get-diff`, the unknown name `diff` is the same mistake again.
        for name in reads.unknown.iter().filter(|_| !subtraction) {
            let hint = match self.plan.find(name) {
                Some(_) => format!("; did you mean `nodes.{name}.output`?"),
                None => self.problems.suggest(name, ["input", "state", "run", "nodes"]),
            };
            self.problems.warning(path, format!("{subject}: `{name}` is not defined{hint}"));
        }
    }

    /// Adds an edge, and says whether both of its ends are known.
    fn edge(&mut self, index: usize, edge: &api::Edge, names: &mut HashSet<String>) -> bool {
        let name = edge.shown_name();
        if !names.insert(name.clone()) {
            match edge.name {
                Some(_) => self
                    .problems
                    .error(format!("edges.{index}.name"), format!("duplicate name: two edges are named `{name}`")),
                None => self.problems.warning(format!("edges.{index}"), format!("edge `{name}` is written twice")),
            }
        }
        let [from, to] = [("from", &edge.from), ("to", &edge.to)].map(|(field, end)| {
            let found = self.find(end).and_then(|node| match &self.plan.nodes[node] {
                Node { called: true, .. } => Err(format!("`{end}` is a called node, so it can have no edges")),
                Node { role: Role::Start, .. } if field == "to" => {
                    Err(format!("no edge can lead to the start, `{end}`"))
                }
                _ => Ok(node),
            });
            found.map_err(|message| {
                self.problems.error(format!("edges.{index}.{field}"), format!("edge `{name}`: {message}"))
            })
        });
        let Ok(from) = from else { return false };

        let node = &self.plan.nodes[from];
        let when = edge.outcome.as_deref().map_or(When::Unnamed, |outcome| {
            let fault = FaultKind::ALL.iter().find(|fault| fault.name() == outcome);
            let ordinary = node.outcomes.iter().any(|ordinary| ordinary == outcome);
            if !ordinary && fault.is_none() && !node.kind.is_empty() {
                let all =
                    node.outcomes.iter().map(String::as_str).chain(FaultKind::ALL.iter().map(|fault| fault.name()));
                let (hint, gives) = (self.problems.suggest(outcome, all), node.outcomes.join(", "));
                let message =
                    format!("edge `{name}`: `{}` gives {gives} or a fault, and never `{outcome}`{hint}", node.name);
                self.problems.error(format!("edges.{index}.outcome"), message);
            }
            fault.filter(|_| !ordinary).map_or_else(|| When::Ordinary(outcome.into()), |fault| When::Fault(*fault))
        });
        let Ok(to) = to else { return false };

        let id = self.plan.edges.len();
        self.plan.nodes[from].outgoing.push(id);
        self.plan.nodes[to].incoming.push(id);
        self.plan.edges.push(Edge { name, from, to, when, back: false, leaves: None });
        true
    }
}

fn is_object_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253
        && name.starts_with(plain)
        && name.ends_with(plain)
        && name.chars().all(|c| plain(c) || "-.".contains(c))
}
