//! Finds the few rules that could match a message, or fail on it.
//!
//! A *term* is the hash of a property's name and value. Rules hang in a tree whose edges are the
//! terms that they demand, and a message follows every edge whose term it has. So it is quick even
//! if each value is shared by thousands of rules, and only their combination is rare.
//!
//! Whatever is found is then evaluated, so a collision of hashes costs only time.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use tercet_model::Changes;
use unicase::UniCase;

use super::demands::{Choice, Demands};
use crate::Facts;
use crate::datum::{Datum, Key, Kind};
use crate::system::System;
use crate::tree::{Predicate, Property};

/// Terms of one rule that are looked up.
const MAX_PATH_LEN: usize = 16;

type NameHash = u64;
type Term = u64;

/// Rules are known by their positions.
#[derive(Debug, Default)]
pub(super) struct Index {
    hasher: RandomState,
    root: Node,
    /// Every property that the index depends on, with the rules that need it to be of some kind.
    watched: HashMap<NameHash, BTreeMap<Kind, Vec<usize>>>,
    watched_system: Vec<System>,
    watches_user_properties: bool,
}

#[derive(Debug, Default)]
struct Node {
    rules: Vec<usize>,
    children: HashMap<Term, Node>,
}

/// The way to a rule: through all of `terms`, and then through any of `fork`.
struct Path {
    terms: Vec<Term>,
    fork: Vec<Term>,
}

impl Index {
    pub(super) fn new<'a>(predicates: impl Iterator<Item = &'a Predicate>) -> Self {
        let mut index = Self::default();
        let paths: Vec<_> = predicates.enumerate().map(|(rule, it)| index.path(rule, it)).collect();
        index.root = Node::new((0..paths.len()).collect(), &paths, 0);
        index
    }

    fn path(&mut self, rule: usize, predicate: &Predicate) -> Path {
        let Demands { choices, kinds } = Demands::of(predicate);
        for (property, kind) in kinds {
            let name = self.watch(property);
            let rules = self.watched.entry(name).or_default().entry(kind).or_default();
            if rules.last() != Some(&rule) {
                rules.push(rule);
            }
        }
        // A second fork would multiply the paths.
        let fork = choices.iter().find(|choice| choice.len() > 1);
        let mut fork = self.terms(fork.into_iter());
        fork.sort_unstable();
        fork.dedup();
        let terms = self.terms(choices.iter().filter(|it| it.len() == 1).take(MAX_PATH_LEN));
        Path { terms, fork }
    }

    fn terms<'a>(&mut self, choices: impl Iterator<Item = &'a Choice<'a>>) -> Vec<Term> {
        let term = |&(property, key): &(&Property, Key<'_>)| {
            let name = self.watch(property);
            self.term(name, key)
        };
        choices.flatten().map(term).collect()
    }

    fn watch(&mut self, property: &Property) -> NameHash {
        let name = match property {
            Property::System(system) => {
                if !self.watched_system.contains(system) {
                    self.watched_system.push(*system);
                }
                self.hasher.hash_one(system)
            }
            Property::User(name) => {
                self.watches_user_properties = true;
                self.user_name(name)
            }
        };
        self.watched.entry(name).or_default();
        name
    }

    fn user_name(&self, name: &str) -> NameHash {
        self.hasher.hash_one(UniCase::new(name))
    }

    fn term(&self, name: NameHash, key: Key<'_>) -> Term {
        self.hasher.hash_one((name, key))
    }

    /// The positions, in order, of the rules that must be evaluated.
    pub(super) fn candidates(&self, facts: Facts<'_>) -> Vec<usize> {
        let (mut terms, mut misfits) = (Vec::new(), BTreeMap::new());
        let mut note = |name: NameHash, value: Datum<'_>| {
            let Some(kinds) = self.watched.get(&name) else { return };
            terms.push(self.term(name, value.key()));
            for (&kind, rules) in kinds {
                if ![kind, Kind::Null].contains(&value.kind()) {
                    misfits.insert((name, kind), rules);
                }
            }
        };
        let unchanged = Changes::default();
        for system in &self.watched_system {
            let value = system.read(facts, &unchanged).unwrap_or(Datum::Unknown);
            note(self.hasher.hash_one(system), value);
        }
        if self.watches_user_properties {
            for (name, value) in &facts.message.properties {
                note(self.user_name(name), value.into());
            }
        }
        terms.sort_unstable();
        terms.dedup();

        let mut rules: Vec<_> = misfits.into_values().flatten().copied().collect();
        self.root.gather(&terms, &mut rules);
        // The stable sort merges the runs that are in order already.
        rules.sort();
        rules.dedup();
        rules
    }
}

impl Node {
    /// The node of the `rules` whose paths agree for `depth` edges.
    fn new(rules: Vec<usize>, paths: &[Path], depth: usize) -> Self {
        if rules.len() == 1 {
            return Self { rules, ..Self::default() };
        }
        let mut node = Self::default();
        let mut groups: HashMap<Term, Vec<usize>> = HashMap::default();
        for rule in rules {
            match paths[rule].edges(depth) {
                [] => node.rules.push(rule),
                edges => edges.iter().for_each(|&term| groups.entry(term).or_default().push(rule)),
            }
        }
        let child = |(term, rules)| (term, Self::new(rules, paths, depth + 1));
        node.children = groups.into_iter().map(child).collect();
        node
    }

    fn gather(&self, terms: &[Term], rules: &mut Vec<usize>) {
        rules.extend(&self.rules);
        // Either side may have 100,000 terms, so go through the shorter one.
        if terms.len() <= self.children.len() {
            let children = terms.iter().filter_map(|term| self.children.get(term));
            children.for_each(|child| child.gather(terms, rules));
        } else {
            let children = self.children.iter().filter(|(it, _)| terms.binary_search(it).is_ok());
            children.for_each(|(_, child)| child.gather(terms, rules));
        }
    }
}

impl Path {
    fn edges(&self, depth: usize) -> &[Term] {
        match self.terms.get(depth) {
            Some(term) => std::slice::from_ref(term),
            None if depth == self.terms.len() => &self.fork,
            None => &[],
        }
    }
}
