//! Checks a Skill by itself, as the Flow of an agent that has only that Skill.

use super::problem::Problems;
use super::{Compiled, compile};
use crate::api::nodes::{Agent, Llm, NodeTypes};
use crate::api::{FlowSpec, Kind, Node, ObjectRef, SkillSpec};

const AGENT: &str = "the Skill itself";

/// Every problem of a Skill, by its path in the spec, and the objects that it uses.
pub fn check_skill(skill: &SkillSpec) -> (Compiled, Vec<ObjectRef>) {
    let llm = Llm { instructions: skill.instructions.clone(), ..Llm::default() };
    let agent = Some(Box::new(Agent { llm, tools: skill.tools.clone(), ..Agent::default() }));
    let agent = Node { name: AGENT.into(), types: NodeTypes { agent, ..NodeTypes::default() }, ..Node::default() };
    let nodes = skill.nodes.iter().cloned().chain([agent]).collect();
    let Compiled { plan, problems } = compile(&FlowSpec { nodes, ..FlowSpec::default() });

    let mut problems = Problems(problems);
    let (path, subject) = (format!("nodes.{}.agent.", skill.nodes.len()), format!("node `{AGENT}`, agent."));
    for problem in &mut problems.0 {
        problem.path = problem.path.trim_start_matches(&path).into();
        problem.message = problem.message.trim_start_matches(&subject).into();
    }
    for (index, _) in skill.tools.iter().enumerate().filter(|(_, tool)| tool.skill.is_some()) {
        problems.error(format!("tools.{index}.skill"), format!("tools.{index}.skill: a Skill cannot load another"));
    }
    let mut needs = vec![];
    if let Some((agent, nodes)) = plan.as_ref().and_then(|plan| plan.nodes.split_last()) {
        // In a Flow, a node that nothing calls would run by itself.
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.called) {
            problems.error(format!("nodes.{index}.name"), format!("node `{}`: no tool calls it", node.name));
        }
        let of_tools = agent.needs.iter().filter(|need| need.kind != Kind::Model);
        needs.extend(nodes.iter().flat_map(|node| &node.needs).chain(of_tools).cloned());
    }
    let sound = !problems.0.iter().any(|problem| problem.is_error());
    (Compiled { plan: plan.filter(|_| sound), problems: problems.0 }, needs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(yaml: &str) -> Result<Vec<String>, Vec<String>> {
        let (compiled, needs) = check_skill(&serde_saphyr::from_str(yaml).unwrap());
        let paths = compiled.problems.into_iter().map(|problem| problem.path).collect();
        compiled.plan.map(|_| needs.iter().map(ToString::to_string).collect()).ok_or(paths)
    }

    #[test]
    fn a_skill_needs_what_its_tools_do_and_no_model_of_its_own() {
        let skill = "{tools: [{mcp: docs}, {node: get}], nodes: [{name: get, http: {connection: api}}]}";
        assert_eq!(check(skill).unwrap(), ["Connection `api`", "Connection `docs`"]);
    }

    #[test]
    fn problems_have_the_paths_of_the_skills_own_fields() {
        assert_eq!(check("{instructions: '{{', tools: [{node: x}]}").unwrap_err(), ["instructions", "tools.0.node"]);
        assert_eq!(check("{nodes: [{name: idle, template: {text: x}}]}").unwrap_err(), ["nodes.0.name"]);
        assert_eq!(check("{tools: [{skill: other}]}").unwrap_err(), ["tools.0.skill"]);
    }
}
