// A scrolling list of rows of one height, of which only those in view exist.

import { make } from "./dom.js";

const SPARE_ROWS = 2;

/** @template Item */
export class LongList {
  /** @type {Item[]} */ #items = [];
  /** @type {Map<Item, {row: HTMLElement, look: string}>} */ #rows = new Map();
  #runway = make("div", { className: "runway" });

  /**
   * @param {HTMLElement} scroller
   * @param {object} rows
   * @param {number} rows.height
   * @param {(item: Item) => string} rows.look Whatever a row shows that can change: it is made anew when this differs.
   * @param {(item: Item) => HTMLElement} rows.make
   */
  constructor(scroller, rows) {
    this.scroller = scroller;
    this.rows = rows;
    scroller.append(this.#runway);
    scroller.addEventListener("scroll", () => this.show(this.#items), { passive: true });
    new ResizeObserver(() => this.show(this.#items)).observe(scroller);
  }

  /** @param {Item[]} items */
  show(items) {
    const { height } = this.rows;
    this.#items = items;
    this.#runway.style.height = `${items.length * height}px`;
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / height) - SPARE_ROWS);
    const inView = items.slice(first, first + Math.ceil(this.scroller.clientHeight / height) + 2 * SPARE_ROWS);
    const old = this.#rows;
    this.#rows = new Map();
    for (const item of inView) {
      const look = this.rows.look(item);
      const kept = old.get(item)?.look === look && old.get(item);
      if (kept) old.delete(item);
      this.#rows.set(item, kept || { row: this.rows.make(item), look });
    }
    for (const { row } of old.values()) row.remove();
    let next = this.#runway.firstChild;
    for (const [i, { row }] of [...this.#rows.values()].entries()) {
      Object.assign(row.style, { top: `${(first + i) * height}px`, height: `${height}px` });
      if (row === next) next = next.nextSibling;
      else this.#runway.insertBefore(row, next);
    }
  }

  /**
   * Scroll just far enough to show a row and its neighbours.
   * @param {number} index
   */
  reveal(index) {
    if (index < 0) return;
    const [{ height }, { scrollTop, clientHeight }] = [this.rows, this.scroller];
    this.scroller.scrollTop = Math.min((index - 1) * height, Math.max(scrollTop, (index + 2) * height - clientHeight));
  }
}
