// Decoded photos, each with copies at half the size, a quarter and so on, so that a frame reads few pixels.

import { photoUrl, request } from "../api.js";

/** @import {Photo} from "../types.js" */

const KEPT = 3;
const SMALLEST_SIDE = 1200;

export class Pictures {
  /** @type {Map<Photo, {levels: Promise<ImageBitmap[]>, loading: AbortController}>} Least recently used first. */
  #kept = new Map();

  /** @param {Photo} photo */
  load(photo) {
    const loading = new AbortController();
    const entry = this.#kept.get(photo) ?? { levels: decode(photo, loading.signal), loading };
    this.#kept.delete(photo);
    this.#kept.set(photo, entry);
    entry.levels.catch(() => this.#kept.get(photo) === entry && this.#kept.delete(photo));
    for (const [old, { loading }] of [...this.#kept].slice(0, -KEPT)) {
      loading.abort();
      this.#kept.delete(old);
    }
    return entry.levels;
  }
}

/** @type {(photo: Photo, signal: AbortSignal) => Promise<ImageBitmap[]>} */
async function decode(photo, signal) {
  const file = await (await request(photoUrl(photo, "picture"), { signal })).blob();
  let level = await createImageBitmap(file).catch(() => {
    throw new Error(`${photo.name} is damaged: the browser cannot decode it.`);
  });
  const levels = [level];
  while (Math.max(level.width, level.height) > 2 * SMALLEST_SIDE) {
    signal.throwIfAborted();
    const [resizeWidth, resizeHeight] = [Math.ceil(level.width / 2), Math.ceil(level.height / 2)];
    level = await createImageBitmap(level, { resizeWidth, resizeHeight, resizeQuality: "low" });
    levels.push(level);
  }
  return levels;
}
