// Keeps recent answers, since a click leaves most of them as they were.

/** @template T */
export class Cache {
  /** @type {Map<string, T>} */
  #entries = new Map();

  /** @param {number} capacity */
  constructor(capacity) {
    this.capacity = capacity;
  }

  /**
   * @param {unknown[]} question
   * @param {() => T} answer
   */
  get(question, answer) {
    const key = JSON.stringify(question);
    const value = this.#entries.get(key) ?? answer();
    this.#entries.delete(key);
    this.#entries.set(key, value);
    const [oldest] = this.#entries.keys();
    if (this.#entries.size > this.capacity) this.#entries.delete(oldest);
    return value;
  }
}
