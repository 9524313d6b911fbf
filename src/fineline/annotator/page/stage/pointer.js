// Turns pointer events into the active tool's gestures, and pans and zooms whatever the tool.

import { distance } from "../curves/spline.js";
import { element, isTyping } from "../panels/dom.js";
import { clamp } from "./view.js";

/** @import {Editor} from "../editor.js" */
/** @import {Gesture, Point, Pointer} from "../types.js" */

/** A press that moves less than this, in CSS pixels, is a click. */
const TREMOR = 4;

export class PointerInput {
  /** @type {{gesture: Gesture, from: Point, dragging: boolean} | null} */ #pressed = null;
  /** @type {Point | null} Where the pointer is on the stage. */ #screen = null;
  #spaceHeld = false;
  #surface = element("surface");
  #editor;

  /** @param {Editor} editor */
  constructor(editor) {
    this.#editor = editor;
    const surface = this.#surface;
    surface.addEventListener("pointerdown", (event) => this.#press(event));
    surface.addEventListener("pointermove", (event) => this.#move(event));
    surface.addEventListener("pointerup", () => this.#release());
    surface.addEventListener("pointercancel", () => this.cancel());
    surface.addEventListener("pointerleave", () => this.#leave());
    surface.addEventListener("dblclick", (event) =>
      editor.attempt(() => editor.tool?.doubleClick?.(this.#pointer(event))),
    );
    surface.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    surface.addEventListener("contextmenu", (event) => event.preventDefault());
    addEventListener("keydown", (event) => this.#key(event));
    addEventListener("keyup", (event) => this.#key(event));
    addEventListener("blur", () => (this.#spaceHeld = false));
    editor.renderers.push(() => (surface.style.cursor = this.#cursor()));
  }

  get busy() {
    return this.#pressed !== null;
  }

  /** Give up the gesture in progress, leaving everything as it was before the press. */
  cancel() {
    this.#pressed?.gesture.end?.();
    this.#pressed = null;
    this.#editor.changed();
  }

  #cursor() {
    if (this.#pressed?.gesture.pans && this.#pressed.dragging) return "grabbing";
    return this.#spaceHeld ? "grab" : (this.#editor.tool?.cursor() ?? "default");
  }

  /** @type {(event: MouseEvent) => Point} */
  #locate(event) {
    const { left, top } = this.#surface.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** @type {(event: MouseEvent) => Pointer} */
  #pointer(event) {
    const at = this.#editor.view.toPhoto(this.#locate(event));
    return { at, negative: event.shiftKey || event.ctrlKey || event.button === 2, alt: event.altKey };
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (this.#pressed || event.button > 2) return;
    if (event.button === 1) event.preventDefault();
    this.#surface.setPointerCapture(event.pointerId);
    const { tool } = this.#editor;
    const gesture = !tool || this.#spaceHeld || event.button === 1 ? { pans: true } : tool.press(this.#pointer(event));
    this.#screen = this.#locate(event);
    this.#pressed = { gesture, from: this.#screen, dragging: false };
    this.#editor.changed();
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const pressed = this.#pressed;
    const screen = this.#locate(event);
    if (!pressed) {
      this.#editor.tool?.hover(this.#spaceHeld ? null : this.#pointer(event));
    } else if (pressed.dragging || distance(screen, pressed.from) >= TREMOR) {
      const [x, y] = this.#screen ?? screen;
      pressed.dragging = true;
      if (pressed.gesture.pans) this.#editor.view.pan(screen[0] - x, screen[1] - y);
      pressed.gesture.drag?.(this.#pointer(event));
    } else {
      return;
    }
    this.#screen = screen;
    this.#editor.changed();
  }

  #release() {
    if (!this.#pressed) return;
    const { gesture, dragging } = this.#pressed;
    void this.#editor.attempt(() => (dragging ? gesture.drop?.() : gesture.click?.()));
    this.cancel();
  }

  #leave() {
    this.#screen = null;
    this.#editor.tool?.hover(null);
    this.#editor.changed();
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33);
    // A pinch arrives as a wheel with Ctrl, in much smaller steps.
    const growth = clamp(-pixels * (event.ctrlKey ? 0.01 : 0.002), -0.4, 0.4);
    this.#editor.view.zoom(Math.exp(growth), this.#locate(event));
    this.#editor.changed();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (isTyping(event)) return;
    if (event.key === " " && !(event.target instanceof HTMLButtonElement)) {
      this.#spaceHeld = event.type === "keydown";
      event.preventDefault();
    } else if (event.key === "Shift" && this.#screen && !this.#pressed) {
      this.#editor.tool?.hover({ at: this.#editor.view.toPhoto(this.#screen), negative: event.shiftKey, alt: false });
    }
    this.#editor.changed();
  }
}
