//! Holds the modules within each crate to a layout that Cargo's edges cannot express.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use syn::{Item, UseTree, Visibility};

/// Such as `["deploy", "plan", "edit"]`.
type Module = Vec<String>;

#[derive(Default)]
struct Source {
    text: String,
    defines: BTreeSet<String>,
    /// Each is a path from the crate's root, or into another crate.
    imports: Vec<Module>,
    exports: Vec<Module>,
}

fn read_tree(directory: &Path, module: &Module, sources: &mut BTreeMap<Module, Source>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let child = [module.clone(), vec![stem.clone()]].concat();
        if path.is_dir() {
            read_tree(&path, &child, sources);
        } else if path.extension().unwrap() == "rs" && stem != "main" {
            let module = if stem == "mod" || stem == "lib" { module.clone() } else { child };
            sources.insert(module.clone(), parse(&module, fs::read_to_string(path).unwrap()));
        }
    }
}

fn parse(module: &Module, text: String) -> Source {
    let mut source = Source::default();
    for item in syn::parse_file(&text).unwrap().items {
        let name = match item {
            Item::Use(item) => {
                let is_export = !matches!(item.vis, Visibility::Inherited);
                let list = if is_export { &mut source.exports } else { &mut source.imports };
                flatten(&item.tree, module.clone(), list);
                continue;
            }
            Item::Const(item) => item.ident,
            Item::Enum(item) => item.ident,
            Item::Fn(item) => item.sig.ident,
            Item::Struct(item) => item.ident,
            Item::Trait(item) => item.ident,
            Item::Type(item) => item.ident,
            _ => continue,
        };
        source.defines.insert(name.to_string());
    }
    Source { text, ..source }
}

fn flatten(tree: &UseTree, mut path: Module, found: &mut Vec<Module>) {
    let mut follow = |name: &syn::Ident| match name.to_string().as_str() {
        "crate" => path.truncate(1),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.to_owned()),
    };
    match tree {
        UseTree::Path(step) => {
            follow(&step.ident);
            return flatten(&step.tree, path, found);
        }
        UseTree::Group(group) => {
            return group.items.iter().for_each(|item| flatten(item, path.clone(), found));
        }
        UseTree::Name(name) => follow(&name.ident),
        UseTree::Rename(rename) => follow(&rename.ident),
        UseTree::Glob(_) => path.push("*".to_owned()),
    }
    found.push(path);
}

/// The file that defines what `path` names, behind any `pub use`.
fn origin(path: &[String], sources: &BTreeMap<Module, Source>) -> Option<Module> {
    let (name, module) = path.split_last()?;
    if sources.contains_key(path) {
        return Some(path.to_vec());
    }
    let source = sources.get(module)?;
    if source.defines.contains(name) {
        return Some(module.to_vec());
    }
    source.exports.iter().find_map(|export| {
        let (last, from) = export.split_last()?;
        (last == name || last == "*")
            .then(|| origin(&[from, std::slice::from_ref(name)].concat(), sources))?
    })
}

static SOURCES: LazyLock<BTreeMap<Module, Source>> = LazyLock::new(|| {
    let mut sources = BTreeMap::new();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    read_tree(&root.join("src"), &vec!["command".to_owned()], &mut sources);
    for entry in fs::read_dir(root.join("crates")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        read_tree(&entry.path().join("src"), &vec![name], &mut sources);
    }
    sources
});

/// What each module imports, with paths cut to `depth` names.
fn graph(depth: usize) -> BTreeMap<String, BTreeSet<String>> {
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    let name = |module: &Module| module[..module.len().min(depth)].join("::");
    for (module, source) in &*SOURCES {
        let imported = source.imports.iter().filter_map(|path| origin(path, &SOURCES));
        let others = imported.map(|other| name(&other)).filter(|other| *other != name(module));
        graph.entry(name(module)).or_default().extend(others);
    }
    graph
}

#[test]
fn no_import_runs_in_a_circle() {
    for depth in [2, 3, usize::MAX] {
        let mut graph = graph(depth);
        assert!(
            graph.values().map(BTreeSet::len).sum::<usize>() > 30,
            "the imports were not found"
        );
        // A module that imports nothing, or that nothing imports, is in no circle.
        while let Some(loose) = graph.keys().find(|name| {
            graph[*name].is_empty() || graph.values().all(|imports| !imports.contains(*name))
        }) {
            let loose = loose.clone();
            graph.remove(&loose);
            graph.values_mut().for_each(|imports| imports.retain(|name| *name != loose));
        }
        assert!(graph.is_empty(), "{graph:#?}");
    }
}

#[test]
fn each_client_stays_in_its_own_module() {
    for (word, home) in [
        ("bollard", "collect::backend::docker::api"),
        ("container.size_rw(", "collect::backend::docker"),
        ("kube::", "collect::cluster"),
    ] {
        let users = SOURCES.iter().filter(|(_, source)| source.text.contains(word));
        let users: Vec<_> = users.map(|(module, _)| module.join("::")).collect();
        let are_at_home = users.iter().all(|user| user.starts_with(home));
        assert!(!users.is_empty() && are_at_home, "{word}: {users:?}");
    }
}
