//! Stacks as the tree of frames that a flamegraph shows.

use crate::folded::{UNIT, frame};
use crate::{Function, Stacks};
use std::collections::HashMap;

/// No sampler goes deeper, even with inlined frames, so a deeper stack is from a damaged file.
const DEEPEST: usize = 16384;

/// What frames with one name have in common.
pub struct Label {
    /// The whole name, as one frame of folded text.
    pub name: String,
    /// `None` for an action or a unit.
    pub function: Option<Function>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub label: usize,
    parent: usize,
    children: Vec<usize>,
    /// These three include the node's callees.
    pub width: u64,
    pub base: u64,
    pub new: u64,
    /// Whether the function was ever called here, and not inlined.
    pub is_called: bool,
}

/// The first node is the picture's bottom frame, and each node comes after its parent.
pub struct Tree {
    pub labels: Vec<Label>,
    nodes: Vec<Node>,
    /// The node that stacks are added to.
    root: usize,
    by_name: HashMap<String, usize>,
    by_parent_and_label: HashMap<(usize, usize), usize>,
}

impl Default for Tree {
    fn default() -> Self {
        let (labels, nodes) =
            (vec![Label { name: "all".into(), function: None }], vec![Node::default()]);
        let (by_name, by_parent_and_label) = Default::default();
        Self { labels, nodes, root: 0, by_name, by_parent_and_label }
    }
}

impl Tree {
    /// A tree whose root stands on the bottom frame, so that another tower fits beside the root.
    pub fn with_root_frame() -> Self {
        let mut tree = Self::default();
        tree.root = tree.child(0, 0);
        tree
    }

    pub fn bottom(&self) -> &Node {
        &self.nodes[0]
    }

    pub fn root(&self) -> &Node {
        &self.nodes[self.root]
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    /// By name, with the removed stacks last.
    pub fn children<'a>(&'a self, node: &Node) -> Vec<&'a Node> {
        let mut children = Vec::from_iter(node.children.iter().map(|&child| &self.nodes[child]));
        children.sort_by_key(|child| (child.new == 0, &self.labels[child.label].name));
        children
    }

    fn label(&mut self, name: &str, function: Option<&Function>) -> usize {
        let (name, next) = (frame(name), self.labels.len());
        let index = *self.by_name.entry(name.clone()).or_insert(next);
        match self.labels.get_mut(index) {
            Some(known) if function.is_some_and(|at| at.file.is_some()) => {
                known.function = function.cloned();
            }
            Some(_) => {}
            None => self.labels.push(Label { name, function: function.cloned() }),
        }
        index
    }

    fn child(&mut self, parent: usize, label: usize) -> usize {
        *self.by_parent_and_label.entry((parent, label)).or_insert_with(|| {
            let index = self.nodes.len();
            self.nodes.push(Node { label, parent, ..Node::default() });
            self.nodes[parent].children.push(index);
            index
        })
    }

    /// Hands each stack's value to `count`, with every node on its way.
    pub fn add(&mut self, stacks: &Stacks, by_unit: bool, count: impl Fn(&mut Node, u64)) {
        let labels =
            Vec::from_iter(stacks.functions.iter().map(|at| self.label(&at.name, Some(at))));
        for (place, values) in &stacks.places {
            let actions = place.actions.iter().map(|(kind, name)| format!("[{kind}] {name}"));
            let unit = by_unit.then(|| format!("{UNIT} {}", place.unit));
            let sum = values.values().fold(0, |sum: u64, value| sum.saturating_add(*value));
            let mut innermost = self.root;
            count(&mut self.nodes[innermost], sum);
            for name in actions.chain(unit).take(DEEPEST) {
                let label = self.label(&name, None);
                innermost = self.child(innermost, label);
                count(&mut self.nodes[innermost], sum);
            }
            for (frames, &value) in values {
                let mut node = innermost;
                for &function in frames.iter().take(DEEPEST) {
                    node = self.child(node, labels[function as usize]);
                    self.nodes[node].is_called |= !stacks.functions[function as usize].inlined;
                    count(&mut self.nodes[node], value);
                }
            }
        }
    }

    /// Makes each node as wide as its new value, and copies those that have none to a tower `name`.
    pub fn set_removed_apart(&mut self, name: &str) {
        let mut removed =
            Vec::from_iter(self.nodes.iter().map(|at| if at.new == 0 { at.base } else { 0 }));
        for (index, node) in self.nodes.iter().enumerate().skip(self.root + 1).rev() {
            if self.nodes[node.parent].new > 0 {
                removed[node.parent] = removed[node.parent].saturating_add(removed[index]);
            }
        }
        self.nodes.iter_mut().for_each(|node| node.width = node.new);
        self.nodes[0].width = self.root().new.saturating_add(removed[self.root]);
        let (tower, mut copies) = (self.label(name, None), vec![0; removed.len()]);
        for (index, gone) in removed.into_iter().enumerate().filter(|(_, gone)| *gone > 0) {
            let Node { label, parent, is_called, .. } = self.nodes[index];
            let copy = self.child(copies[parent], if index == self.root { tower } else { label });
            let node = &mut self.nodes[copy];
            (node.width, node.base, node.is_called, copies[index]) = (gone, gone, is_called, copy);
        }
    }
}
