//! The tools that an agent offers, and the running of a turn's calls.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::parameters::Parameters;
use super::skill::Skill;
use super::{facts, result};
use crate::api::nodes::AgentTool;
use crate::api::{Fault, FaultKind};
use crate::clients::models::{ToolCall, ToolResult};
use crate::graph::did_you_mean;
use crate::nodes::mcp::{self, McpTool};
use crate::nodes::{Context, Stop, Tool, tools_of, toolset};

/// The most calls that one turn runs, since they all run at once.
const CALLS_PER_TURN: usize = 128;

/// The tools of one execution of an agent.
pub struct Toolbox<'a> {
    cx: &'a Context<'a>,
    offers: Vec<Offer<'a>>,
    by_name: HashMap<String, usize>,
    /// The Skills whose tools are among the offers.
    loaded: HashSet<&'a str>,
    /// Every call so far, for the extra `toolCalls`.
    pub log: Vec<Value>,
}

struct Offer<'a> {
    tool: Tool,
    parameters: Parameters,
    target: Target<'a>,
    entry: Option<&'a AgentTool>,
}

enum Target<'a> {
    Node(&'a str),
    Operation(&'a str, String),
    Mcp(&'a str, McpTool),
    Skill(Skill<'a>),
    Facts,
}

impl<'a> Offer<'a> {
    fn declared(tool: Tool, target: Target<'a>, entry: Option<&'a AgentTool>) -> Self {
        Self { parameters: Parameters::declared(tool.parameters.clone().into()), tool, target, entry }
    }

    /// Whether it is one of several, and so has a name that the Flow's author did not choose.
    fn is_listed(&self) -> bool {
        matches!(self.target, Target::Operation(..) | Target::Mcp(..))
    }
}

impl<'a> Toolbox<'a> {
    pub fn new(cx: &'a Context<'a>) -> Self {
        Self { cx, offers: vec![], by_name: HashMap::new(), loaded: HashSet::new(), log: vec![] }
    }

    /// What the model is shown. Tools are only ever added, and at the end.
    pub fn offered(&self) -> impl Iterator<Item = &Tool> {
        self.offers.iter().map(|offer| &offer.tool)
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Adds what the entries offer. Servers and toolsets are asked at once, as effects whose keys begin with `key`.
    pub async fn add(&mut self, key: &str, entries: &'a [AgentTool]) -> Result<(), Stop> {
        let cx = self.cx;
        let found =
            join_all(entries.iter().zip(1..).map(|(entry, number)| offers(cx, format!("{key}{number}"), entry)));
        let mut found: Vec<_> = found.await.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        found.sort_by_key(Offer::is_listed);
        found.into_iter().for_each(|offer| self.insert(offer));
        Ok(())
    }

    /// Adds the Skill whose instructions the agent has from the start.
    pub async fn equip(&mut self, skill: Skill<'a>) -> Result<(), Stop> {
        if !skill.spec.files.is_empty() {
            self.insert(Offer::declared(skill.tool(true), Target::Skill(skill), None));
        }
        self.load(skill).await
    }

    async fn load(&mut self, skill: Skill<'a>) -> Result<(), Stop> {
        if self.loaded.insert(skill.name) {
            self.add(&format!("skill:{}:tools", skill.name), &skill.spec.tools).await?;
        }
        Ok(())
    }

    pub fn add_facts(&mut self) {
        facts::tools().into_iter().for_each(|tool| self.insert(Offer::declared(tool, Target::Facts, None)));
    }

    /// A name that is taken gets that of its source before it, and then a number after it.
    fn insert(&mut self, mut offer: Offer<'a>) {
        let name = &mut offer.tool.name;
        if self.has(name) {
            let stem = format!("{}_{name}", offer.entry.and_then(AgentTool::own_name).unwrap_or("agent"));
            let mut others = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
            *name = others.find(|name| !self.has(name)).unwrap_or_default();
        }
        self.by_name.insert(name.clone(), self.offers.len());
        self.offers.push(offer);
    }

    /// Runs a turn's calls at once, and gives a result for each. With `cut_off`, the last was not written to its end.
    pub async fn run(&mut self, turn: &str, calls: &[ToolCall], cut_off: bool) -> Result<Vec<ToolResult>, Stop> {
        let (this, ending) = (&*self, &CancellationToken::new());
        let ends = join_all(calls.iter().zip(1..).map(|(call, number)| async move {
            let ended = match number {
                _ if cut_off && number == calls.len() => Err(refusal("it was cut off at the token limit")),
                ..=CALLS_PER_TURN => this.call(&format!("{turn}/tool{number}"), call, ending).await,
                _ => Err(refusal(format_args!("a turn has at most {CALLS_PER_TURN} calls"))),
            };
            // After these the model must not be asked again, or it could pay twice.
            match ended {
                Ok(value) => Ok(Ok(value)),
                Err(Stop::Fault(fault, _)) if !is_final(&fault) => Ok(Err(fault)),
                Err(stop) => {
                    ending.cancel();
                    this.cx.host.halt_callees();
                    Err(stop.within(format_args!("tool `{}`", call.name)))
                }
            }
        }))
        .await;
        let stops = ends.iter().filter_map(|ended| ended.as_ref().err());
        if let Some(stop) = stops.min_by_key(|stop| matches!(stop, Stop::Cancelled)) {
            return Err(stop.clone());
        }

        let (mut results, mut skills) = (vec![], vec![]);
        for (call, ended) in calls.iter().zip(ends.into_iter().flatten()) {
            let target = self.by_name.get(&call.name).map(|&index| &self.offers[index].target);
            let skill = if let (Some(Target::Skill(skill)), Ok(_)) = (target, &ended) { Some(*skill) } else { None };
            let (result, entry) = result::tell(call, &ended, skill.is_some());
            results.push(result);
            skills.extend(skill);
            self.log.push(entry);
        }
        for skill in skills {
            self.load(skill).await?;
        }
        Ok(results)
    }

    async fn call(&self, key: &str, call: &ToolCall, ending: &CancellationToken) -> Result<Arc<Value>, Stop> {
        let (cx, name) = (self.cx, &call.name);
        let Some(offer) = self.by_name.get(name).map(|&index| &self.offers[index]) else {
            let hint = did_you_mean(name, self.offered().map(|tool| &tool.name));
            return Err(refusal(format_args!("there is no tool `{name:.100}`{hint}")));
        };
        let invalid = |miss| refusal(format_args!("its arguments are not valid: {miss}"));
        let mut input = Arc::new(offer.parameters.accept(&call.arguments).map_err(invalid)?);
        if let Some(ask) = offer.entry.and_then(|entry| entry.require_approval.as_ref()?.ask()) {
            let (key, prompt) = (format!("{key}-approval"), format!("Let `{}` call `{name}`?", cx.config().name));
            let ruling = ending.run_until_cancelled(Box::pin(cx.ask(&key, &ask, &prompt, input))).await;
            input = ruling.ok_or(Stop::Cancelled)??.result?;
            let fits = offer.parameters.check(&input);
            fits.map_err(|miss| refusal(format_args!("a reviewer's edits are not valid: {miss}")))?;
        }
        match &offer.target {
            Target::Node(node) => cx.host.call(key, node, input).await.result(),
            Target::Operation(node, name) => cx.host.call(key, node, toolset::invoking(name, &input)).await.result(),
            Target::Mcp(connection, tool) => noting_faults(cx, key, mcp::call(cx, key, connection, tool, input)).await,
            Target::Skill(skill) => Ok(Arc::new(skill.read(cx, &input)?.into())),
            Target::Facts => Ok(facts::change(cx, key, &input).await?.into()),
        }
    }
}

fn refusal(cause: impl std::fmt::Display) -> Stop {
    Fault::failed(format!("the call was not made: {cause}")).into()
}

fn is_final(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Interrupted | FaultKind::OverBudget)
}

/// A retry of the Run inherits no failed effect, but it does inherit the later turns that answered one. It must not
/// make that call again, with nobody to hear the result.
async fn noting_faults(
    cx: &Context<'_>,
    key: &str,
    call: impl Future<Output = Result<Arc<Value>, Stop>>,
) -> Result<Arc<Value>, Stop> {
    let key = format!("{key}-fault");
    if let Some(fault) = cx.host.noted(&key).and_then(|noted| Fault::deserialize(&*noted).ok()) {
        return Err(fault.into());
    }
    let result = Box::pin(call).await;
    if let Err(Stop::Fault(fault, _)) = &result
        && !is_final(fault)
    {
        cx.host.note(&key, json!(fault));
    }
    result
}

/// What one entry offers.
async fn offers<'a>(cx: &'a Context<'a>, key: String, entry: &'a AgentTool) -> Result<Vec<Offer<'a>>, Stop> {
    let name = entry.own_name().unwrap_or_default();
    let described = |own: Option<&str>| entry.description.as_deref().or(own).unwrap_or_default().to_owned();
    let mut listed: Vec<_> = if let Some(skill) = &entry.skill {
        let skill = Skill::pinned(cx, skill)?;
        let tool = skill.tool(false);
        let tool = Tool { name: name.into(), description: described(Some(&tool.description)), ..tool };
        return Ok(vec![Offer::declared(tool, Target::Skill(skill), Some(entry))]);
    } else if let Some(connection) = &entry.mcp {
        let offer = |tool: McpTool| {
            let (name, description) = (tool.name.clone(), tool.description.clone());
            let shown = Tool { name, description, parameters: Value::clone(&tool.input_schema) };
            Offer::declared(shown, Target::Mcp(connection, tool), Some(entry))
        };
        Box::pin(mcp::list(cx, &key, connection)).await?.into_iter().map(offer).collect()
    } else {
        let target = entry.node.as_deref().unwrap_or_default();
        let node = cx.plan.find(target).expect("a compiled Flow has every node that a tool names");
        let callee = Context { node, ..cx.clone() };
        let operations = tools_of(&callee, &key).await.map_err(|stop| stop.within(format_args!("tool `{name}`")))?;
        let Some(operations) = operations else {
            let schema = entry.input_schema.as_ref().map(|schema| cx.schema(schema)).transpose()?;
            let parameters = Parameters::of_node(schema, &cx.plan.nodes[node].parameters);
            let description = described(callee.config().description.as_deref());
            let tool = Tool { name: name.into(), description, parameters: parameters.shown() };
            return Ok(vec![Offer { tool, parameters, target: Target::Node(target), entry: Some(entry) }]);
        };
        let offer = |tool: Tool| {
            let target = Target::Operation(target, tool.name.clone());
            Offer::declared(tool, target, Some(entry))
        };
        operations.into_iter().map(offer).collect()
    };

    listed.retain(|offer| entry.allows(&offer.tool.name));
    for absent in
        entry.allow.iter().flatten().filter(|allowed| !listed.iter().any(|offer| offer.tool.name == allowed.0))
    {
        cx.warn(format!("`allow` names `{absent}`, which `{name}` does not offer"));
    }
    for Offer { tool, .. } in &mut listed {
        entry.name.iter().for_each(|prefix| tool.name = format!("{prefix}_{}", tool.name));
        entry.description.iter().for_each(|lead| tool.description = format!("{lead}\n{}", tool.description));
    }
    Ok(listed)
}
