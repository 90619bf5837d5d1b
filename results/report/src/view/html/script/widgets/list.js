// A ranked list whose rows can be picked. It builds only the first rows, however many there are.

import { set, state } from "page/state.js";
import { button, element, fill, keepingFocus } from "page/widgets/dom.js";
import { count, counted } from "page/widgets/format.js";
import { ranked } from "page/widgets/ranking.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 100;
const PAGE_ROWS = 10;
/** Widths in pixels, which decide what fits without asking the browser for a layout. */
const CHARACTER = 7.3;
const PADDING = 14;
const ROOMY_NAME = 180;
const LEAST_NAME = 130;

export class List {
  #shown = FIRST_ROWS;
  /** The row that Tab lands on. */
  #cursor = -1;
  #width = 0;
  #hadFocus = false;
  /** @type {Listing | null} */
  #listing = null;
  /** The rows that are drawn, in order. @type {number[]} */
  ids = [];

  /**
   * @param {HTMLElement} root
   * @param {string} title
   * @param {string} noun
   * @param {(id: number) => void} onpick
   */
  constructor(root, title, noun, onpick, canSearch = true) {
    this.root = root;
    this.noun = noun;
    this.onpick = onpick;
    this.tally = element("span", { class: "tally" });
    this.search = element("input", {
      type: "search",
      placeholder: "Find",
      tabindex: -1,
      "aria-label": `Find a ${noun}`,
    });
    this.search.oninput = () => set(`${root.id}.find`, this.search.value);
    this.search.onkeydown = (event) => {
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      this.#rows()[0]?.focus();
    };
    this.caption = element("p", { class: "caption" });
    this.grid = element("div", { class: "grid", role: "grid", "aria-label": title });
    this.grid.onkeydown = (event) => this.#move(event);
    const heading = element("h2", {}, title, this.tally);
    fill(root, element("header", {}, heading, canSearch && this.search), this.caption, this.grid);
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width === 0 || Math.abs(contentRect.width - this.#width) < 1) return;
      this.#width = contentRect.width;
      // Drawing changes sizes, which an observer must leave to the next frame.
      requestAnimationFrame(() => keepingFocus(() => this.#draw()));
    }).observe(root);
  }

  /** @param {Listing} listing */
  show(listing) {
    const [previous, top] = [this.#listing, this.ids[0]];
    if (previous?.caption !== listing.caption) this.#shown = FIRST_ROWS;
    if (listing.picked >= 0 && listing.picked !== previous?.picked) this.#cursor = listing.picked;
    this.#listing = listing;
    this.#width ||= this.root.clientWidth;
    this.#draw();
    // Where the focus is, the reader has just clicked, and the rows must hold still.
    const hasMoved = previous?.picked !== listing.picked || top !== this.ids[0];
    if (hasMoved && !this.grid.querySelector(":hover") && !this.#hadFocus) {
      requestAnimationFrame(() => this.#reveal());
    }
  }

  #reveal() {
    const row = this.#rows()[this.ids.indexOf(this.#listing?.picked ?? -1)];
    const below = row ? row.offsetTop + 2 * row.offsetHeight - this.grid.clientHeight : 0;
    this.grid.scrollTop = Math.max(below, 0);
  }

  #rows() {
    return /** @type {HTMLElement[]} */ ([...this.grid.querySelectorAll(".row")]);
  }

  /**
   * Tab goes from view to view, so the arrows lead from the rows to the rest of a list.
   * @param {KeyboardEvent} event
   */
  #beyondRows({ key, target }) {
    const rows = this.#rows();
    const buttons = (/** @type {string} */ query) => [...this.grid.querySelectorAll(query)];
    const [headings, [more]] = [buttons(".head button"), buttons(".foot button")];
    const at = headings.indexOf(/** @type {Element} */ (target));
    /** @type {Record<string, Element | false | undefined>} */
    const moves = {
      ArrowUp:
        target === more ? rows.at(-1) : at >= 0 ? this.search : target === rows[0] && headings[0],
      ArrowDown: at >= 0 ? rows[0] : target === rows.at(-1) && more,
      ArrowLeft: at >= 0 && headings[at - 1],
      ArrowRight: at >= 0 && headings[at + 1],
    };
    return moves[key];
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const beyond = this.#beyondRows(event);
    if (beyond instanceof HTMLElement) {
      event.preventDefault();
      return beyond.focus();
    }
    const rows = this.#rows();
    const at = rows.indexOf(/** @type {HTMLElement} */ (event.target));
    /** @type {Record<string, number>} */
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE_ROWS,
      PageUp: -PAGE_ROWS,
      End: rows.length,
      Home: -rows.length,
    };
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key in steps)
      rows[Math.min(Math.max(at + steps[event.key], 0), rows.length - 1)].focus();
    else if (event.key === "Enter" || event.key === " ") rows[at].click();
    else return;
    event.preventDefault();
  }

  #draw() {
    const listing = this.#listing;
    if (!listing) return;
    this.#hadFocus = this.grid.contains(document.activeElement);
    const query = state.settings.get(`${this.root.id}.find`) ?? "";
    if (this.search.value !== query) this.search.value = query;
    const found = matching(listing, query.trim().toLowerCase());
    const order = this.#order(listing);
    this.ids = ranked(listing, { ids: found, count: this.#shown, ...order });
    if (!this.ids.includes(listing.picked) && found.includes(listing.picked))
      this.ids.push(listing.picked);
    if (!this.ids.includes(this.#cursor)) {
      this.#cursor = this.ids.includes(listing.picked) ? listing.picked : this.ids[0];
    }
    const columns = this.#fit(listing, order.column);
    const sizes = this.ids.map((id) => Math.abs(listing.lead.value(id)) || 0);
    const largest = Math.max(...sizes) || 1;
    const hidden = found.length - this.ids.length;
    this.search.tabIndex = query && found.length === 0 ? 0 : -1;
    fill(this.tally, (query && `${count(found.length)} of `) + count(listing.ids.length));
    fill(this.caption, listing.caption).title = listing.caption;
    fill(
      this.grid,
      element(
        "div",
        { class: "head", role: "row" },
        ...[null, ...columns].map((at) => this.#heading(at, order)),
      ),
      ...this.ids.map((id, at) => this.#row(listing, id, columns, sizes[at] / largest)),
      hidden > 0 && this.#footer(this.#moreButton(hidden)),
      found.length === 0 &&
        this.#footer(`No ${this.noun} ${query ? "has that in its name" : "here"}.`),
    );
  }

  /** @param {Listing} listing */
  #order(listing) {
    const setting = state.settings.get(`${this.root.id}.sort`) ?? "";
    const title = setting.replace(/^-/, "");
    const column =
      title === this.noun ? null : listing.columns.find((column) => column.title === title);
    const isChosen = column !== undefined;
    return {
      column: isChosen ? column : listing.lead,
      isReversed: isChosen && setting !== title,
      isChosen,
    };
  }

  /**
   * A number is never cut. Optional columns give way first, then names get a line of their own,
   * and then numbers go two to a line.
   * @param {Listing} listing
   * @param {Column | null} sorted
   */
  #fit(listing, sorted) {
    const widthOf = (/** @type {Column} */ column) =>
      PADDING +
      CHARACTER *
        Math.max(column.title.length + 1, ...this.ids.map((id) => column.text(id).length));
    const columns = new Set(
      listing.columns.filter((column) => !column.isOptional || column === sorted),
    );
    let room = [...columns].reduce(
      (left, column) => left - widthOf(column),
      this.#width - 2 * PADDING,
    );
    this.grid.classList.toggle("stacked", room < LEAST_NAME);
    const isPaired = this.grid.classList.toggle("paired", room < -2 * PADDING);
    const longest = Math.max(0, ...this.ids.map((id) => listing.name(id).length));
    const forNames = Math.max(LEAST_NAME, Math.min(ROOMY_NAME, PADDING + CHARACTER * longest));
    for (const column of listing.columns.filter((column) => !columns.has(column))) {
      room -= widthOf(column);
      if (room >= forNames) columns.add(column);
    }
    this.grid.style.setProperty("--columns", String(isPaired ? 2 : columns.size));
    return listing.columns.filter((column) => columns.has(column));
  }

  /**
   * @param {Column | null} column
   * @param {{column: Column | null, isReversed: boolean}} order
   */
  #heading(column, order) {
    const title = column?.title ?? this.noun;
    const isSorted = column === order.column;
    const sort = () =>
      set(`${this.root.id}.sort`, isSorted && !order.isReversed ? `-${title}` : title);
    const cell = element("div", { role: "columnheader", class: column ? "number" : "label" });
    if (isSorted)
      cell.ariaSort = order.isReversed === (column === null) ? "descending" : "ascending";
    return fill(cell, button(`${this.root.id} by ${title}`, { tabindex: -1 }, sort, title));
  }

  /**
   * @param {Listing} listing
   * @param {number} id
   * @param {Column[]} columns
   * @param {number} bar
   */
  #row(listing, id, columns, bar) {
    const aside = listing.aside?.(id);
    const label = element(
      "div",
      { role: "gridcell", class: "label", title: listing.wholeName?.(id) ?? listing.name(id) },
      element("span", { class: "name" }, listing.name(id)),
      ...(listing.marks?.(id) ?? []).map((mark) =>
        element("span", { class: `mark ${mark.split(" ")[0]}` }, mark),
      ),
      aside && element("span", { class: "aside" }, aside),
    );
    const cells = columns.map((column) =>
      element(
        "div",
        { role: "gridcell", class: `number ${column.tone?.(id) ?? ""}` },
        column.text(id),
      ),
    );
    const attributes = {
      role: "row",
      "data-key": `${this.root.id} ${id}`,
      "aria-selected": id === listing.picked,
    };
    const row = element("div", attributes, label, ...cells);
    row.className = `row ${listing.lead.tone?.(id) ?? ""}`;
    row.tabIndex = id === this.#cursor ? 0 : -1;
    row.toggleAttribute("data-home", id === this.#cursor);
    row.style.setProperty("--bar", `${100 * bar}%`);
    row.onclick = () => this.onpick(id);
    row.onfocus = () => {
      this.#cursor = id;
      for (const other of this.#rows()) other.tabIndex = other === row ? 0 : -1;
    };
    return row;
  }

  /** @param {number} hidden */
  #moreButton(hidden) {
    const reveal = () => {
      const next = this.#shown;
      this.#shown += MORE_ROWS;
      this.#draw();
      this.#rows()[next]?.focus();
    };
    return button(
      `${this.root.id} more`,
      { class: "link", tabindex: -1 },
      reveal,
      counted(hidden, `more ${this.noun}`),
    );
  }

  /** @param {Node | string} content */
  #footer(content) {
    return element(
      "div",
      { class: "foot", role: "row" },
      element("div", { role: "gridcell" }, content),
    );
  }
}

/**
 * A mark is found by its whole word.
 * @param {Listing} listing
 * @param {string} query
 */
function matching({ ids, name, wholeName, marks }, query) {
  if (!query) return ids;
  const isMarked = (/** @type {number} */ id) =>
    marks?.(id).some((mark) => mark.split(" ")[0] === query);
  return ids.filter((id) => (wholeName ?? name)(id).toLowerCase().includes(query) || isMarked(id));
}
