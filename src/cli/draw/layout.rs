//! A layered layout, top to bottom, after Sugiyama: rank the boxes, order each row, and then place it.
//!
//! Boxes are in even rows. An edge has a waypoint in each row that it crosses, so it never runs through a box, and its
//! label is the first of those.

use anyhow::ensure;

const GAP: f64 = 22.0;
const ROW_GAP: f64 = 22.0;
const SWEEPS: usize = 12;
const MOST_WAYPOINTS: usize = 200_000;

/// A rectangle, by the middle of its top side.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rect {
    pub x: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn sized(width: f64, height: f64) -> Self {
        Self { width, height, ..Self::default() }
    }

    pub fn left(self) -> f64 {
        self.x - self.width / 2.0
    }

    pub fn bottom(self) -> f64 {
        self.top + self.height
    }
}

/// An edge between two boxes, with the size of its label.
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Rect,
}

/// Where an edge runs.
pub struct Route {
    /// From its tail to its head. It is vertical at each of these.
    pub points: Vec<(f64, f64)>,
    pub label: Rect,
}

pub struct Layout {
    pub boxes: Vec<Rect>,
    pub routes: Vec<Route>,
    pub width: f64,
    pub height: f64,
}

/// The boxes, and after them the waypoints.
#[derive(Default)]
struct Vertex {
    rect: Rect,
    row: usize,
    above: Vec<usize>,
    below: Vec<usize>,
}

pub fn layout(boxes: &[Rect], links: &[Link]) -> anyhow::Result<Layout> {
    let ranks = ranks(boxes.len(), links);
    let waypoints: usize = links.iter().map(|link| 2 * ranks[link.from].abs_diff(ranks[link.to])).sum();
    ensure!(waypoints <= MOST_WAYPOINTS, "this flow has too many long edges to draw as SVG; use Mermaid");

    let vertex = |rect, row| Vertex { rect, row, ..Vertex::default() };
    let mut vertices: Vec<_> = boxes.iter().zip(&ranks).map(|(rect, rank)| vertex(*rect, 2 * rank)).collect();
    // Each chain runs downwards, whichever way its edge points. That of an edge from a box to itself just ends.
    let mut chains = Vec::new();
    for link in links {
        let (upper, lower) =
            if ranks[link.from] <= ranks[link.to] { (link.from, link.to) } else { (link.to, link.from) };
        let rows = 2 * ranks[upper] + 1..(2 * ranks[lower]).max(2 * ranks[upper] + 2);
        let mut chain = vec![upper];
        for row in rows {
            chain.push(vertices.len());
            vertices.push(vertex(Rect::default(), row));
        }
        let label = if upper == link.from { chain[1] } else { chain[chain.len() - 1] };
        vertices[label].rect = link.label;
        chain.extend((upper != lower).then_some(lower));
        for pair in chain.windows(2) {
            vertices[pair[0]].below.push(pair[1]);
            vertices[pair[1]].above.push(pair[0]);
        }
        chains.push((chain, label));
    }

    let rows = order(&vertices);
    place_across(&mut vertices, &rows, boxes.len());
    straighten(&mut vertices, &rows, chains.iter().map(|(chain, _)| &chain[1..chain.len() - 1]));
    let left = vertices.iter().map(|vertex| vertex.rect.left()).fold(f64::INFINITY, f64::min);
    vertices.iter_mut().for_each(|vertex| vertex.rect.x -= left);
    let width = vertices.iter().map(|vertex| vertex.rect.left() + vertex.rect.width).fold(0.0, f64::max);
    let (mut bands, mut height) = (Vec::new(), 0.0);
    for row in &rows {
        let tallest = row.iter().map(|&v| vertices[v].rect.height).fold(0.0, f64::max);
        row.iter().for_each(|&v| vertices[v].rect.top = height + (tallest - vertices[v].rect.height) / 2.0);
        bands.push((height, height + tallest));
        height += tallest + ROW_GAP;
    }
    for v in 0..boxes.len() {
        let (mut above, mut below) = (vertices[v].above.clone(), vertices[v].below.clone());
        for side in [&mut above, &mut below] {
            side.sort_by(|&a, &b| vertices[a].rect.x.total_cmp(&vertices[b].rect.x));
        }
        (vertices[v].above, vertices[v].below) = (above, below);
    }
    let routes = links.iter().zip(&chains).map(|(link, (chain, label))| {
        let mut points = route(&vertices, &bands, chain, link.from == link.to);
        if chain[0] != link.from {
            points.reverse();
        }
        Route { points, label: vertices[*label].rect }
    });
    let boxes = vertices[..boxes.len()].iter().map(|vertex| vertex.rect).collect();
    Ok(Layout { boxes, routes: routes.collect(), width, height: (height - ROW_GAP).max(0.0) })
}

/// Each box's rank: the longest path to it, leaving out the edges that close a cycle.
fn ranks(count: usize, links: &[Link]) -> Vec<usize> {
    let (mut next, mut entered) = (vec![Vec::new(); count], vec![false; count]);
    for link in links.iter().filter(|link| link.from != link.to) {
        next[link.from].push(link.to);
        entered[link.to] = true;
    }
    let (mut seen, mut finished) = (vec![false; count], Vec::new());
    for root in (0..count).filter(|&v| !entered[v]).chain(0..count) {
        let mut path = vec![];
        path.extend((!std::mem::replace(&mut seen[root], true)).then(|| (root, next[root].iter())));
        while let Some((v, rest)) = path.last_mut() {
            match rest.next() {
                Some(&to) if !std::mem::replace(&mut seen[to], true) => path.push((to, next[to].iter())),
                Some(_) => {}
                None => {
                    finished.push(*v);
                    path.pop();
                }
            }
        }
    }
    // Against the order of finishing, every edge points forwards except those that close a cycle.
    let (mut ranks, mut done) = (vec![0; count], vec![false; count]);
    for &v in finished.iter().rev() {
        done[v] = true;
        next[v].iter().filter(|&&to| !done[to]).for_each(|&to| ranks[to] = ranks[to].max(ranks[v] + 1));
    }
    ranks
}

/// The rows, each in the order with the fewest crossings that sweeps of the barycentre rule find.
fn order(vertices: &[Vertex]) -> Vec<Vec<usize>> {
    let mut rows = vec![Vec::new(); vertices.iter().map(|vertex| vertex.row + 1).max().unwrap_or(0)];
    let mut place = Vec::new();
    for (v, vertex) in vertices.iter().enumerate() {
        place.push(rows[vertex.row].len());
        rows[vertex.row].push(v);
    }
    let mut best = (usize::MAX, rows.clone());
    for sweep in 0..SWEEPS {
        let down = sweep % 2 == 0;
        for index in 0..rows.len() {
            let row = if down { index } else { rows.len() - 1 - index };
            let centre = |v: usize| match if down { &vertices[v].above } else { &vertices[v].below } {
                near if near.is_empty() => place[v] as f64,
                near => near.iter().map(|&n| place[n] as f64).sum::<f64>() / near.len() as f64,
            };
            let mut keyed: Vec<_> = rows[row].iter().map(|&v| (centre(v), v)).collect();
            keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
            rows[row] = keyed.into_iter().map(|(_, v)| v).collect();
            rows[row].iter().enumerate().for_each(|(index, &v)| place[v] = index);
        }
        let crossings = rows.iter().map(|row| crossings(vertices, row, &place)).sum();
        if crossings < best.0 {
            best = (crossings, rows.clone());
        }
    }
    best.1
}

/// How many pairs of the edges under a row cross.
fn crossings(vertices: &[Vertex], row: &[usize], place: &[usize]) -> usize {
    let (mut ends, mut count) = (Vec::new(), 0);
    for &v in row {
        let mut own: Vec<_> = vertices[v].below.iter().map(|&below| place[below]).collect();
        own.sort_unstable();
        for end in own {
            let at = ends.partition_point(|&earlier| earlier <= end);
            count += ends.len() - at;
            ends.insert(at, end);
        }
    }
    count
}

/// Moves each row in turn as near to its neighbours as its order allows.
fn place_across(vertices: &mut [Vertex], rows: &[Vec<usize>], boxes: usize) {
    for sweep in 0..4 * SWEEPS {
        for index in 0..rows.len() {
            let row = &rows[if sweep % 2 == 0 { index } else { rows.len() - 1 - index }];
            // Less each vertex's offset in the tightly packed row, positions need only be in order. Pooling adjacent
            // violators then finds the nearest ones. A pool is its weight, its weighted sum and its length.
            let (mut offsets, mut pools, mut edge) = (Vec::new(), Vec::<(f64, f64, usize)>::new(), 0.0);
            for &v in row {
                let Vertex { rect, above, below, .. } = &vertices[v];
                let offset = edge + rect.width / 2.0;
                edge += rect.width + GAP;
                offsets.push(offset);
                // The first sweep builds on the rows above. Long edges pull hardest, which keeps them straight.
                let near = above.iter().chain(below.iter().filter(|_| sweep > 0));
                let pulls = near.map(|&n| (if v >= boxes && n >= boxes { 8.0 } else { 1.0 }, vertices[n].rect.x));
                let mut pool = pulls.chain([(0.001, rect.x)]).fold((0.0, 0.0, 1), |(weights, sum, _), (weight, x)| {
                    (weights + weight, sum + weight * (x - offset), 1)
                });
                while let Some(last) = pools.pop_if(|last| last.1 / last.0 > pool.1 / pool.0) {
                    pool = (pool.0 + last.0, pool.1 + last.1, pool.2 + last.2);
                }
                pools.push(pool);
            }
            let shifts = pools.iter().flat_map(|&(weight, sum, length)| std::iter::repeat_n(sum / weight, length));
            row.iter().zip(offsets).zip(shifts).for_each(|((&v, offset), shift)| vertices[v].rect.x = offset + shift);
        }
    }
}

/// Lines each edge's waypoints up, in runs as long as the room between their neighbours allows.
fn straighten<'a>(vertices: &mut [Vertex], rows: &[Vec<usize>], edges: impl Iterator<Item = &'a [usize]> + Clone) {
    let mut sides = vec![(None, None); vertices.len()];
    for pair in rows.iter().flat_map(|row| row.windows(2)) {
        (sides[pair[0]].1, sides[pair[1]].0) = (Some(pair[1]), Some(pair[0]));
    }
    // One edge may have to move before the next has room.
    for mut rest in std::iter::repeat_n(edges, 4).flatten() {
        while !rest.is_empty() {
            let (mut least, mut most, mut length) = (f64::NEG_INFINITY, f64::INFINITY, 0);
            for &v in rest {
                let clear = |n: usize| (vertices[n].rect.width + vertices[v].rect.width + GAP) / 2.0;
                let from = sides[v].0.map_or(least, |n| least.max(vertices[n].rect.x + clear(n)));
                let to = sides[v].1.map_or(most, |n| most.min(vertices[n].rect.x - clear(n)));
                if from > to && length > 0 {
                    break;
                }
                (least, most, length) = (from, to, length + 1);
            }
            let (run, after) = rest.split_at(length);
            let x = (run.iter().map(|&v| vertices[v].rect.x).sum::<f64>() / length as f64).max(least).min(most);
            run.iter().for_each(|&v| vertices[v].rect.x = x);
            rest = after;
        }
    }
}

/// The points of a chain, downwards.
fn route(vertices: &[Vertex], bands: &[(f64, f64)], chain: &[usize], returns: bool) -> Vec<(f64, f64)> {
    // The edges on one side of a box spread along it, in the order of where they lead.
    let port = |rect: Rect, side: &[usize], towards: usize| {
        let index = side.iter().position(|&v| v == towards).unwrap_or_default();
        rect.x + rect.width * 0.8 * ((index as f64 + 0.5) / side.len() as f64 - 0.5)
    };
    let (first, last) = (&vertices[chain[0]], &vertices[chain[chain.len() - 1]]);
    let x = port(first.rect, &first.below, chain[1]);
    if returns {
        let (bottom, turn) = (first.rect.bottom(), bands[last.row].0);
        return vec![(x - 6.0, bottom), (last.rect.x - 6.0, turn), (last.rect.x + 6.0, turn), (x + 6.0, bottom)];
    }
    let mut points = vec![(x, first.rect.bottom()), (x, bands[first.row].1)];
    for waypoint in chain[1..chain.len() - 1].iter().map(|&v| &vertices[v]) {
        points.extend([(waypoint.rect.x, bands[waypoint.row].0), (waypoint.rect.x, bands[waypoint.row].1)]);
    }
    let x = port(last.rect, &last.above, chain[chain.len() - 2]);
    points.extend([(x, bands[last.row].0), (x, last.rect.top)]);
    points.dedup();
    points
}
