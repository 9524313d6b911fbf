// "Find everything": the model offers outlines, and the user takes them one by one or all at once.

import { outlineAt } from "../curves/figure.js";
import { newShape } from "../sheet.js";

/** @import {Editor} from "../editor.js" */
/** @import {Painter} from "../stage/painter.js" */
/** @import {Action, Gesture, Outline, Point, Pointer, Tool} from "../types.js" */

/** @implements {Tool} */
export class OffersTool {
  /** @type {Point | null} */ #pointer = null;
  #searching = false;
  #editor;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
  }

  /** Empty while the model is looking, and undefined when this tool is not in use. */
  get offers() {
    const draft = this.#editor.sheet?.state.draft;
    return draft?.tool === "offers" ? draft.offers : undefined;
  }

  find() {
    if (this.offers?.length === 0) return;
    this.#editor.tool?.finish?.();
    this.#editor.selection = new Set();
    this.#editor.sheet?.commit({ draft: { tool: "offers", offers: [] } });
  }

  /** Ask the model whenever the draft is a search that nobody is attending to, as after a redo. */
  async #search() {
    const { sheet, assistant } = this.#editor;
    const draft = sheet?.state.draft;
    if (!sheet || !draft) return;
    const wanted = () => sheet.state.draft === draft;
    /** @type {Outline[]} */
    let offers = [];
    this.#searching = true;
    try {
      const shapes = sheet.state.shapes.map(({ rings }) => ({ rings }));
      offers = (await assistant.ask(sheet.photo, "everything", { shapes }, wanted)) ?? [];
      if (wanted() && !offers.length) this.#editor.tell("The model found nothing new.");
    } finally {
      this.#searching = false;
      if (wanted()) sheet.amend({ draft: offers.length ? { tool: "offers", offers } : null });
    }
  }

  /**
   * Take some offers off the table, and make shapes of them if they are kept.
   * @type {(chosen: Outline[], keep: boolean) => void}
   */
  #resolve(chosen, keep) {
    const { sheet, labels } = this.#editor;
    if (!sheet) return;
    const offers = this.offers?.filter((offer) => !chosen.includes(offer)) ?? [];
    const kept = chosen.map(({ rings, label }) => newShape({ rings, label: label ?? labels.current }));
    const shapes = keep ? [...sheet.state.shapes, ...kept] : sheet.state.shapes;
    sheet.commit({ shapes, draft: offers.length ? { tool: "offers", offers } : null });
  }

  /** @param {Point | null} at */
  #offerAt(at) {
    return at ? outlineAt(this.offers ?? [], at, 0) : undefined;
  }

  /** @param {Pointer | null} pointer */
  hover(pointer) {
    this.#pointer = pointer?.at ?? null;
  }

  /** @type {(pointer: Pointer) => Gesture} */
  press({ at, negative }) {
    const offer = this.#offerAt(at);
    return { pans: true, click: () => offer && this.#resolve([offer], !negative) };
  }

  finish() {
    // A search that never ended is not a state to come back to.
    if (this.offers?.length) this.#editor.sheet?.commit({ draft: null });
    else this.#editor.sheet?.amend({ draft: null });
  }

  /** @param {Painter} painter */
  draw(painter) {
    const { labels } = this.#editor;
    const offer = this.#offerAt(this.#pointer);
    if (this.offers?.length === 0 && !this.#searching) void this.#editor.attempt(() => this.#search());
    if (offer)
      painter.outline(offer.rings, {
        color: labels.color(offer.label ?? labels.current),
        fill: 0.35,
        width: 2,
        halo: true,
      });
  }

  cursor() {
    if (!this.offers?.length) return "progress";
    return this.#offerAt(this.#pointer) ? "pointer" : "default";
  }

  hint() {
    return this.offers?.length ? "Click an outline to accept it. Right-click dismisses it" : "Finding everything…";
  }

  /** @returns {Action[]} */
  actions() {
    /** @type {Outline[]} */
    const offers = this.offers ?? [];
    const close = { title: offers.length ? "Dismiss the rest" : "Cancel", key: "Escape", run: () => this.finish() };
    const all = {
      title: `Accept all ${offers.length}`,
      key: "Enter",
      run: () => this.#resolve(offers, true),
      primary: true,
    };
    return offers.length ? [close, all] : [close];
  }
}
