// The folder's labels, their colours, and the one that new shapes get.

import { post } from "./api.js";

/** @import {Label, Outline} from "./types.js" */

const PALETTE = "#38d9c0 #ffc53d #ff6b9a #6ea8ff #b6e84a #c792ff #ff8f4d #5fe0ff #ff6161 #ff7df0".split(" ");
const UNLABELLED = "#c3c9d4";

/**
 * Past the palette, hues a golden angle apart.
 * @param {number} index
 */
function colorOf(index) {
  const channel = (/** @type {number} */ third) => 170 + 85 * Math.cos(index * 2.39996 + (third * 2 * Math.PI) / 3);
  return PALETTE[index] ?? `#${[0, 1, 2].map((third) => Math.round(channel(third)).toString(16)).join("")}`;
}

export class Labels {
  /** @type {Label[]} */ all = [];
  /** @type {Label[]} The server's list. */ #listed = [];
  /** @type {Label[]} Those that objects have, but that are not on the server's list yet. */ #met = [];
  /** @type {Map<string | undefined, string>} */ #colors = new Map();
  current = "";

  /** @param {Label[]} listed */
  constructor(listed) {
    this.#set(listed, []);
  }

  /** @type {(listed: Label[], met: Label[]) => void} */
  #set(listed, met) {
    this.#listed = listed;
    this.#met = met.filter(({ name }) => !listed.some((label) => label.name === name));
    this.all = listed.length || this.#met.length ? [...listed, ...this.#met] : [{ name: "object" }];
    this.#colors = new Map(this.all.map(({ name, color }, i) => [name, color ?? colorOf(i)]));
    if (!this.#colors.has(this.current)) this.current = this.all[0].name;
  }

  /** @param {string | undefined} name */
  color(name) {
    return this.#colors.get(name) ?? UNLABELLED;
  }

  /**
   * List the labels of these outlines too.
   * @param {Outline[]} outlines
   */
  include(outlines) {
    const known = new Set([...this.#listed, ...this.#met].map(({ name }) => name));
    const names = new Set(outlines.flatMap(({ label }) => (label && !known.has(label) ? [label] : [])));
    if (names.size) this.#set(this.#listed, [...this.#met, ...[...names].map((name) => ({ name }))]);
  }

  // The server applies each of these changes to its latest list, so that tabs cannot undo each other's.

  /** @param {Label} label A new one, or a known one with a new colour. */
  async put(label) {
    this.#set(await post("/api/labels/put", { new: [...this.#met, label] }), this.#met);
  }

  /** @type {(name: string, to: string) => Promise<void>} */
  async rename(name, to) {
    const listed = await post("/api/labels/rename", { name, to });
    if (this.current === name) this.current = to;
    this.#set(listed, []);
  }

  /** @param {string} name */
  async remove(name) {
    this.#set(
      await post("/api/labels/remove", { name }),
      this.#met.filter((label) => label.name !== name),
    );
  }
}
