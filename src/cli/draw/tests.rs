use serde_json::{Value, json};

use super::layout::{Link, Rect, layout};
use super::mermaid::mermaid;
use super::svg::svg;
use super::*;

fn picture(spec: Value, status: Option<Value>) -> Picture {
    let plan = crate::graph::compile(&serde_json::from_value(spec).unwrap()).result().unwrap();
    Picture::new("flow", &plan, status.map(|status| serde_json::from_value(status).unwrap()).as_ref())
}

#[test]
fn a_run_colours_its_nodes_and_edges() {
    let spec = json!({
        "nodes": [
            {"name": "check", "condition": {"match": "a"}},
            {"name": "each", "forEach": {"node": "one"}},
            {"name": "one", "template": {"text": "a"}},
            {"name": "why", "note": {"text": "Two\nlines", "color": "pink"}},
            {"name": "sorry", "end": {}},
        ],
        "edges": [{"from": "check", "outcome": true, "to": "each"}, {"from": "check", "outcome": "failed", "to": "sorry"}],
    });
    let status = json!({
        "nodes": [{"name": "check", "phase": "Succeeded", "outcome": "true"}, {"name": "sorry", "phase": "Skipped"}],
        "edges": [{"name": "check:true->each", "result": "Taken", "count": 2}, {"name": "check:failed->sorry", "result": "Skipped"}],
    });
    insta::assert_snapshot!(mermaid(&picture(spec, Some(status))));
}

#[test]
fn what_users_write_stays_text() {
    let text = "\"]</text><script>&%%{init}%% `a`\x1b";
    let picture = picture(
        json!({
            "nodes": [
                {"name": "end", "router": {"routes": [{"outcome": text}]}},
                {"name": "b", "end": {}},
                {"name": "c", "note": {"text": text, "color": "red\"/><script>"}},
            ],
            "edges": [{"from": "end", "outcome": text, "to": "b"}],
        }),
        None,
    );
    let (chart, image) = (mermaid(&picture), svg(&picture).unwrap());
    assert!(["<script", "%%", "`", "\x1b"].iter().all(|markup| !chart.contains(markup)), "{chart}");
    assert!(chart.lines().all(|line| matches!(line.matches('"').count(), 0 | 2)), "{chart}");
    assert!(!image.contains("<script") && !image.contains('\x1b') && image.contains("&lt;script&gt;&amp;"), "{image}");
}

#[test]
fn boxes_never_overlap_and_edges_join_them_without_crossing_one() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let count = random.usize(1..12);
        let boxes: Vec<_> = (0..count).map(|_| Rect::sized(random.u8(80..).into(), random.u8(30..70).into())).collect();
        let link = |_| Link { from: random.usize(..count), to: random.usize(..count), label: Rect::sized(40.0, 16.0) };
        let links: Vec<_> = (0..count + 3).map(link).collect();
        let placed = layout(&boxes, &links).unwrap();
        let inside = |rect: &Rect, (x, y): (f64, f64), slack: f64| {
            (x - rect.x).abs() < rect.width / 2.0 + slack && y > rect.top - slack && y < rect.bottom() + slack
        };
        let all: Vec<_> = placed.boxes.iter().chain(placed.routes.iter().map(|route| &route.label)).collect();
        for (index, a) in all.iter().enumerate() {
            assert!(a.left() >= -0.01 && a.left() + a.width <= placed.width + 0.01 && a.bottom() <= placed.height);
            for b in &all[..index] {
                assert!((a.x - b.x).abs() >= (a.width + b.width) / 2.0 || a.bottom() <= b.top || b.bottom() <= a.top);
            }
        }
        for (link, route) in links.iter().zip(&placed.routes) {
            assert!(inside(&placed.boxes[link.from], route.points[0], 0.01));
            assert!(inside(&placed.boxes[link.to], *route.points.last().unwrap(), 0.01));
            let middles = route.points.windows(2).map(|p| (p[0].0.midpoint(p[1].0), p[0].1.midpoint(p[1].1)));
            assert!(middles.into_iter().all(|point| !placed.boxes.iter().any(|rect| inside(rect, point, -0.01))));
        }
    }
}

#[test]
fn branches_are_untangled() {
    let links = [(0, 3), (1, 2)].map(|(from, to)| Link { from, to, label: Rect::default() });
    let placed = layout(&[Rect::sized(80.0, 40.0); 4], &links).unwrap().boxes;
    assert!(links.iter().all(|link| (placed[link.from].x - placed[link.to].x).abs() < 0.5), "{placed:?}");
}
