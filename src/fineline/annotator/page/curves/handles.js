// Edits of a ring. Handles lie on the curve, and an edit of one leaves every other where it is.

import { beziers, distance, handlesOf, pointOn, ringThrough } from "./spline.js";

/** @import {Point, Ring} from "../types.js" */
/** @import {Handle} from "./spline.js" */

/** The distance from a handle to the next, padded so that it can be divided by. */
const chord = (/** @type {Handle[]} */ handles, /** @type {number} */ i) =>
  distance(handles[i].at, handles[(i + 1) % handles.length].at) + 0.5;

/** @type {(ring: Ring, index: number, to: Point) => Ring} */
export function moveHandle(ring, index, to) {
  const before = handlesOf(ring);
  const handles = before.map((handle, i) => ({ ...handle, at: i === index ? to : handle.at }));
  // Spans stretch with their chords. Otherwise a short one, pulled long, would fling its neighbours outwards.
  for (const i of [(index + handles.length - 1) % handles.length, index]) {
    handles[i].span *= chord(handles, i) / chord(before, i);
  }
  return ringThrough(handles, ring.hole);
}

/**
 * Insert a knot at `t` along a segment, which leaves the curve as it is. The new handle's index is `segment + 1`.
 * @type {(ring: Ring, segment: number, t: number) => Ring}
 */
export function addHandle(ring, segment, t) {
  const handles = handlesOf(ring);
  const from = handles[segment];
  const corner = from.corner && handles[(segment + 1) % handles.length].corner;
  const added = { at: pointOn(beziers(ring)[segment], t), corner, span: from.span * (1 - t) };
  handles.splice(segment, 1, { ...from, span: from.span * t }, added);
  return ringThrough(handles, ring.hole);
}

/** @type {(ring: Ring, index: number) => Ring} */
export function removeHandle(ring, index) {
  const handles = handlesOf(ring);
  if (handles[index].corner) smooth(handles, index);
  handles[(index + handles.length - 1) % handles.length].span += handles[index].span;
  handles.splice(index, 1);
  return ringThrough(handles, ring.hole);
}

/** @type {(ring: Ring, index: number) => Ring} */
export function toggleCorner(ring, index) {
  const handles = handlesOf(ring);
  if (handles[index].corner) smooth(handles, index);
  else handles[index].corner = true;
  return ringThrough(handles, ring.hole);
}

/**
 * Make a corner smooth, in place. The runs on its two sides may have spans of any scale, so match their speeds.
 * @type {(handles: Handle[], index: number) => void}
 */
function smooth(handles, index) {
  handles[index].corner = false;
  if (!handles.some(({ corner }) => corner)) return;
  const last = (index + handles.length - 1) % handles.length;
  const factor = (handles[last].span / chord(handles, last)) * (chord(handles, index) / handles[index].span);
  for (let i = index; !handles[i].corner; i = (i + 1) % handles.length) handles[i].span *= factor;
}

/**
 * A ring through the pen's stops. Centripetal spans keep it free of loops however unevenly they lie.
 * @type {(stops: {at: Point, corner: boolean}[]) => Ring}
 */
export function ringFromStops(stops) {
  const handles = stops.map((stop) => ({ ...stop, span: 1 }));
  return ringThrough(handles.map((handle, i) => ({ ...handle, span: Math.sqrt(chord(handles, i)) })));
}
