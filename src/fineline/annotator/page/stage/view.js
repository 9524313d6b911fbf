// Where the photo lies on the stage: screen = photo × scale + offset, in CSS pixels.

/** @import {Bounds, Point} from "../types.js" */

/** Room for the floating bars when the whole photo is shown. */
const MARGIN = { side: 24, top: 68, bottom: 76 };
const LARGEST_SCALE = 64;
/** How much of the photo, in CSS pixels, cannot be pushed off the stage. */
const FOOTHOLD = 80;

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export class View {
  scale = 1;
  x = 0;
  y = 0;
  /** The stage's size. */
  width = 1;
  height = 1;
  #photo = { width: 1, height: 1 };
  #fitted = true;

  /** @param {{width: number, height: number}} photo */
  show({ width, height }) {
    this.#photo = { width, height };
    this.fit();
  }

  get photo() {
    return this.#photo;
  }

  /** @type {(width: number, height: number) => void} */
  resize(width, height) {
    Object.assign(this, { width, height });
    if (this.#fitted) this.fit();
  }

  get #fitScale() {
    const across = (this.width - 2 * MARGIN.side) / this.#photo.width;
    const down = (this.height - MARGIN.top - MARGIN.bottom) / this.#photo.height;
    return clamp(Math.min(across, down), 0.001, LARGEST_SCALE);
  }

  fit() {
    this.scale = this.#fitScale;
    this.x = (this.width - this.#photo.width * this.scale) / 2;
    this.y = (this.height + MARGIN.top - MARGIN.bottom - this.#photo.height * this.scale) / 2;
    this.#fitted = true;
  }

  /**
   * @param {number} factor
   * @param {Point} screen The point that stays put.
   */
  zoom(factor, screen = [this.width / 2, this.height / 2]) {
    const [x, y] = this.toPhoto(screen);
    this.scale = clamp(this.scale * factor, Math.min(1, this.#fitScale / 2), LARGEST_SCALE);
    this.#place(screen[0] - x * this.scale, screen[1] - y * this.scale);
  }

  /** @type {(dx: number, dy: number) => void} */
  pan(dx, dy) {
    this.#place(this.x + dx, this.y + dy);
  }

  /**
   * Bring a part of the photo to the middle, and let it fill most of the stage.
   * @param {Bounds} bounds
   */
  frame([left, top, right, bottom]) {
    this.scale = Math.min(16, 0.7 * Math.min(this.width / (right - left), this.height / (bottom - top)));
    this.#place((this.width - (left + right) * this.scale) / 2, (this.height - (top + bottom) * this.scale) / 2);
  }

  /** @type {(x: number, y: number) => void} */
  #place(x, y) {
    this.x = clamp(x, FOOTHOLD - this.#photo.width * this.scale, this.width - FOOTHOLD);
    this.y = clamp(y, FOOTHOLD - this.#photo.height * this.scale, this.height - FOOTHOLD);
    this.#fitted = false;
  }

  /** @type {(screen: Point) => Point} */
  toPhoto([x, y]) {
    return [(x - this.x) / this.scale, (y - this.y) / this.scale];
  }

  /** @type {(point: Point) => Point} */
  toScreen([x, y]) {
    return [x * this.scale + this.x, y * this.scale + this.y];
  }

  /** @type {(point: Point) => boolean} */
  inPhoto([x, y]) {
    return x >= 0 && y >= 0 && x < this.#photo.width && y < this.#photo.height;
  }

  /**
   * The nearest point of the photo, its frame included.
   * @type {(point: Point) => Point}
   */
  confine([x, y]) {
    return [clamp(x, 0, this.#photo.width), clamp(y, 0, this.#photo.height)];
  }

  /** @returns {Bounds} The part of the photo's plane that the stage shows. */
  get bounds() {
    return [...this.toPhoto([0, 0]), ...this.toPhoto([this.width, this.height])];
  }

  /** Equal for two views that look the same. */
  get signature() {
    return [this.scale, this.x, this.y, this.width, this.height, devicePixelRatio].join();
  }
}
