// The native stacks of one metric, as a tree of actions and the functions that they call.

import { Cache } from "page/data/cache.js";
import { amounts, indices, list } from "page/data/unpack.js";

export class Profile {
  /** @type {Cache<Uint8Array>} */
  #withinCache = new Cache(2);

  /** @param {PackedProfile} packed */
  static async unpack(packed) {
    const sides = packed.sides.map(async (side) => {
      const [node, unit, file] = await Promise.all([side.node, side.unit, side.file].map(indices));
      return { node, unit, file, value: await amounts(side.value) };
    });
    const [parent, label] = await Promise.all([packed.parent, packed.label].map(indices));
    return new Profile(
      packed,
      await list(packed.functions),
      parent,
      label,
      await Promise.all(sides),
    );
  }

  /**
   * @param {PackedProfile} packed
   * @param {NativeFunction[]} functions
   * @param {Int32Array} parent
   * @param {Int32Array} label
   * @param {Stacks[]} sides
   */
  constructor({ metric, hasCallers, notes }, functions, parent, label, sides) {
    this.metric = metric;
    this.hasCallers = hasCallers;
    this.notes = notes;
    this.functions = functions;
    this.parent = parent;
    this.label = label;
    this.sides = sides;
    this.size = parent.length;
    /** The node of the innermost action at or above each node, or else the root. */
    this.actionNode = new Int32Array(this.size);
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      this.actionNode[node] = label[node] < 0 ? node : this.actionNode[parent[node]];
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
