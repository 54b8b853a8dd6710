//! Rules about the repository itself.

use std::fs;
use std::path::Path;

use regex::Regex;
use serde_json::Value;
use walkdir::WalkDir;

use crate::support::repository;

/// The top-level modules that some source names, when it is `depth` modules below the crate's root.
fn modules_used(source: &str, depth: usize) -> Vec<String> {
    let code: Vec<_> = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let tests = code.find("mod tests {").unwrap_or(code.len());
    let tokens = Regex::new(r"\w+|[{},]").unwrap();
    let mut used = Vec::new();
    for root in Regex::new(r"\bcrate::|\b(super::)+").unwrap().find_iter(&code) {
        let depth = depth + usize::from(root.start() > tests);
        if root.as_str() != "crate::" && root.as_str().matches("super").count() < depth {
            continue;
        }
        // One name follows, or braces around several paths, each of which begins with one.
        let (mut open, mut begins_path) = (0, true);
        for token in tokens.find_iter(&code[root.end()..]).map(|token| token.as_str()) {
            match token {
                "{" => open += 1,
                "}" => open -= 1,
                "," => begins_path = open == 1,
                name if std::mem::take(&mut begins_path) => used.push(name.to_owned()),
                _ => {}
            }
            if open == 0 {
                break;
            }
        }
    }
    used
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let source = "
        use crate::{api::{Flow, nodes}, graph};
        use super::sibling;
        // crate::commented
        fn f() { super::super::cli::main(); crate::store::open(a, b) }
        mod tests { use super::super::sibling; use super::super::super::engine; }";
    assert_eq!(modules_used(source, 2), ["api", "graph", "cli", "store", "engine"]);
}

#[test]
fn a_folder_of_src_uses_only_those_listed_above_it_in_lib_rs() {
    let src = repository("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers: Vec<_> = declaration.captures_iter(&lib).map(|found| found[1].to_owned()).collect();
    assert_eq!(layers.first().zip(layers.last()), Some((&"api".into(), &"cli".into())));

    let mut breaches = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for path in WalkDir::new(src.join(layer)).into_iter().map(|entry| entry.unwrap().into_path()) {
            if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&src).unwrap();
                let depth = name.components().count() - usize::from(name.ends_with("mod.rs"));
                let used = modules_used(&fs::read_to_string(&path).unwrap(), depth);
                let below = used.iter().filter(|used| layers[index + 1..].contains(used));
                breaches.extend(below.map(|used| format!("src/{} uses {used}\n", name.display())));
            }
        }
    }
    assert!(breaches.is_empty(), "{}", breaches.concat());
}

fn read_yaml(path: &Path) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// `kubectl apply` keeps a copy of the object in an annotation, and those are limited to 256 KiB.
#[test]
fn each_crd_is_small_enough_for_plain_kubectl_apply() {
    let paths: Vec<_> = fs::read_dir(repository("crds")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), weir::api::KINDS.len());
    for path in paths {
        let size = read_yaml(&path).to_string().len();
        assert!(size < 200_000, "{} is {size} bytes as JSON", path.display());
    }
}

#[test]
fn the_chart_and_the_dockerfile_have_the_versions_of_the_package() {
    let chart = read_yaml(&repository("charts/weir/Chart.yaml"));
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    let builder = concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"), "-");
    assert!(fs::read_to_string(repository("Dockerfile")).unwrap().contains(builder), "the Dockerfile needs {builder}");
}
