//! The shape of a graph: where it begins, its loops, and whether anything is unreachable or cyclic.

use super::plan::{find_cycle, show_cycle};
use super::problem::Problems;
use super::{Edge, NodeId, Plan, When};
use crate::api::nodes::{Role, While};

/// Fills in the plan's entries and loops. Unless the plan is `complete`, a node may be cut off only by a mistyped
/// edge, which has been reported already.
pub(super) fn analyse(plan: &mut Plan, problems: &mut Problems, complete: bool) {
    let graph: Vec<_> =
        (0..plan.nodes.len()).filter(|&n| !plan.nodes[n].called && plan.nodes[n].role != Role::Note).collect();
    let with_role = |role| graph.iter().copied().filter(|&node| plan.nodes[node].role == role).collect::<Vec<_>>();
    let (starts, heads) = (with_role(Role::Start), with_role(Role::While));
    if graph.is_empty() {
        problems.error("nodes", "the Flow has no node that can run".into());
    }
    if let [first, second, ..] = starts[..] {
        let names = format!("`{}` and `{}`", plan.nodes[first].name, plan.nodes[second].name);
        problems.error(format!("nodes.{second}"), format!("a Flow has at most one `start` node, and this has {names}"));
    }

    // Loops are found from every root, so that a part which `start` does not reach is not also called a cycle.
    let roots = roots(plan, &graph, &heads);
    if let Some(&start) = starts.first().filter(|_| complete) {
        let reached = plan.reach(starts.iter().copied(), |_| true);
        for &node in graph.iter().filter(|&&node| !reached[node]) {
            let (name, start) = (&plan.nodes[node].name, &plan.nodes[start].name);
            problems.error(format!("nodes.{node}"), format!("node `{name}` is unreachable from the start, `{start}`"));
        }
    }
    mark_loops(plan, &roots, heads);
    plan.entries = roots;

    let forward =
        |node: NodeId| plan.nodes[node].outgoing.iter().map(|&e| &plan.edges[e]).filter(|e| !e.back).map(|e| e.to);
    if let Some(cycle) = find_cycle(plan.nodes.len(), forward) {
        let shown = show_cycle(&cycle, |node| &plan.nodes[node].name);
        let message = match cycle.iter().map(|&node| &plan.nodes[node]).find(|node| node.role == Role::While) {
            None => format!("the cycle {shown} does not pass through a `while` node"),
            Some(head) => format!(
                "the cycle {shown} is not a loop of the `while` node `{}`: its other nodes must be reachable only \
                 through that node's edges with `outcome: continue`",
                head.name
            ),
        };
        problems.error(format!("nodes.{}", cycle[0]), message);
    }
}

fn continues(edge: &Edge, head: NodeId) -> bool {
    edge.from == head && matches!(&edge.when, When::Ordinary(outcome) if outcome == While::CONTINUE)
}

/// The nodes that can be reached from `roots` only through the `continue` edges of `head`.
fn body(plan: &Plan, roots: &[NodeId], head: NodeId) -> Vec<bool> {
    let all = plan.reach(roots.iter().copied(), |_| true);
    let outside = plan.reach(roots.iter().copied(), |edge| !continues(edge, head));
    all.into_iter().zip(outside).map(|(reached, outside)| reached && !outside).collect()
}

/// The nodes with no incoming edge, and each `while` that has only back edges.
fn roots(plan: &Plan, graph: &[NodeId], heads: &[NodeId]) -> Vec<NodeId> {
    let mut roots: Vec<_> = graph.iter().copied().filter(|&node| plan.nodes[node].incoming.is_empty()).collect();
    let mut reached = plan.reach(roots.iter().copied(), |_| true);
    for &head in heads {
        let only_back_edges = || {
            let body = body(plan, &[head], head);
            let mut edges = plan.nodes[head].incoming.iter().map(|&edge| &plan.edges[edge]);
            edges.all(|edge| body[edge.from] || continues(edge, head))
        };
        // If two loops could each be the other's body, the one that is written first is the outer.
        if !reached[head] && only_back_edges() {
            roots.push(head);
            reached = plan.reach(roots.iter().copied(), |_| true);
        }
    }
    roots.sort_unstable();
    roots
}

fn mark_loops(plan: &mut Plan, roots: &[NodeId], mut heads: Vec<NodeId>) {
    for &head in &heads {
        let body = body(plan, roots, head);
        let is_back = |&edge: &usize| body[plan.edges[edge].from] || continues(&plan.edges[edge], head);
        let (back, incoming): (Vec<_>, _) = plan.nodes[head].incoming.iter().copied().partition(is_back);
        back.iter().for_each(|&edge| plan.edges[edge].back = true);
        let node = &mut plan.nodes[head];
        (node.back, node.incoming, node.body) = (back, incoming, (0..body.len()).filter(|&n| body[n]).collect());
    }
    // Two bodies are nested or apart, so the smallest that holds a node is its innermost.
    heads.sort_by_key(|&head| std::cmp::Reverse(plan.nodes[head].body.len()));
    for head in heads {
        for member in plan.nodes[head].body.clone() {
            plan.nodes[member].within = Some(head);
        }
    }
    for id in 0..plan.edges.len() {
        let edge = &plan.edges[id];
        let lands_in = if edge.back { Some(edge.to) } else { plan.nodes[edge.to].within };
        let source = &plan.nodes[edge.from];
        let innermost = if source.role == Role::While { Some(edge.from) } else { source.within };
        let around = std::iter::successors(innermost, |&head| plan.nodes[head].within);
        if let Some(head) = around.take_while(|&head| Some(head) != lands_in).last() {
            plan.edges[id].leaves = Some(head);
            plan.nodes[head].exits.push(id);
        }
    }
}
