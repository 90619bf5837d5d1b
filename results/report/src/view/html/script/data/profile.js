// The native stacks of one metric, as a tree of actions and the functions that they call.

import { Cache } from "page/data/cache.js";
import { amounts, indices, list } from "page/data/unpack.js";

/** @param {Record<keyof Stacks, Packed>} packed */
async function unpackStacks(packed) {
  const [node, unit, file] = await Promise.all(
    [packed.node, packed.unit, packed.file].map(indices),
  );
  return { node, unit, file, value: await amounts(packed.value) };
}

/** @param {Record<keyof Calls, Packed>} packed */
async function unpackCalls(packed) {
  const columns = [packed.node, packed.caller, packed.callee];
  const [node, caller, callee] = await Promise.all(columns.map(indices));
  return { node, caller, callee, count: await amounts(packed.count) };
}

export class Profile {
  /** @type {Cache<Uint8Array>} */
  #withinCache = new Cache(2);
  /** @type {Calls[]} */
  calls = [];
  /** @type {Lines | null} */
  source = null;

  /** @param {PackedProfile} packed */
  static async unpack(packed) {
    const [parent, label] = await Promise.all([packed.parent, packed.label].map(indices));
    const sides = await Promise.all(packed.sides.map(unpackStacks));
    const profile = new Profile(packed, await list(packed.functions), parent, label, sides);
    const { source } = packed;
    profile.calls = await Promise.all(packed.calls.map(unpackCalls));
    profile.source = source && {
      texts: await list(source.texts),
      stacks: await unpackStacks(source.stacks),
      function: await indices(source.function),
      line: await indices(source.line),
      own: await amounts(source.own),
    };
    return profile;
  }

  /**
   * @param {PackedProfile} packed
   * @param {NativeFunction[]} functions
   * @param {Int32Array} parent
   * @param {Int32Array} label
   * @param {Stacks[]} sides
   */
  constructor({ metric, hasCallers, isEstimated, notes }, functions, parent, label, sides) {
    this.metric = metric;
    this.hasCallers = hasCallers;
    this.isEstimated = isEstimated;
    this.notes = notes;
    this.functions = functions;
    this.parent = parent;
    this.label = label;
    this.sides = sides;
    this.size = parent.length;
    /** The node of the innermost action at or above each node, or else the root. */
    this.actionNode = new Int32Array(this.size);
    /** The innermost named function of the compiler's own at or above each node, or else -1. */
    this.owner = new Int32Array(this.size).fill(-1);
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      this.actionNode[node] = label[node] < 0 ? node : this.actionNode[parent[node]];
      const isOwn = functions[label[node]]?.role === "own";
      this.owner[node] = isOwn ? label[node] : this.owner[parent[node]];
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
    this.isRecursive = this.#findRecursion();
  }

  /** Marks the nodes whose function is also above them, so that a total counts a stack once. */
  #findRecursion() {
    const { label, parent, firstChild, nextSibling } = this;
    const isRecursive = new Uint8Array(this.size);
    const open = new Int32Array(this.functions.length);
    let node = firstChild[0];
    while (node) {
      if (label[node] >= 0 && open[label[node]]++ > 0) isRecursive[node] = 1;
      let next = firstChild[node];
      for (; node && !next; node = parent[node]) {
        if (label[node] >= 0) open[label[node]]--;
        next = nextSibling[node];
      }
      node = next;
    }
    return isRecursive;
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) {
      children.push(child);
    }
    return children;
  }

  /**
   * Marks the nodes that are a function or lie below it.
   * @param {number} symbol
   */
  within(symbol) {
    return this.#withinCache.get([symbol], () => {
      const { label, parent, size } = this;
      const marks = new Uint8Array(size);
      for (let node = 1; node < size; node++) {
        marks[node] = label[node] === symbol ? 1 : marks[parent[node]];
      }
      return marks;
    });
  }
}
