// From a ring's control points to Bézier segments, by the rule of `Ring.beziers` in Python, and back.

/** @import {Bezier, Point, Ring} from "../types.js" */

/**
 * A point on the curve where two segments meet. `span` is the knot interval from it to the next one.
 * @typedef {{at: Point, corner: boolean, span: number}} Handle
 */

/** @type {(a: Point, b: Point, t: number) => Point} */
export const mix = (a, b, t) => [a[0] + (b[0] - a[0]) * t, a[1] + (b[1] - a[1]) * t];

/** @type {(a: Point, b: Point) => number} */
export const distance = (a, b) => Math.hypot(b[0] - a[0], b[1] - a[1]);

/** @type {(segment: Bezier, t: number) => Point} */
export function pointOn([a, b, c, d], t) {
  const middle = mix(b, c, t);
  return mix(mix(mix(a, b, t), middle, t), mix(middle, mix(c, d, t), t), t);
}

/** @type {(ring: Ring) => Bezier[]} */
export function beziers(ring) {
  return ring.degree === 2 ? quadratics(ring) : cubics(ring);
}

/** @type {(ring: Ring) => Bezier[]} */
function cubics({ points, corners, spans }) {
  const count = points.length;
  const sharp = new Set(corners);
  const span = (/** @type {number} */ i) => spans?.[(i + count) % count] ?? 1;
  const inner = points.map((point, i) => {
    const next = (i + 1) % count;
    const before = span(sharp.has(i) ? i : i - 1);
    const total = before + span(i) + span(sharp.has(next) ? i : next);
    return [mix(point, points[next], before / total), mix(point, points[next], (before + span(i)) / total)];
  });
  const joints = points.map((point, i) =>
    sharp.has(i) ? point : mix(inner[(i + count - 1) % count][1], inner[i][0], span(i - 1) / (span(i - 1) + span(i))),
  );
  return inner.map(([first, second], i) => [joints[i], first, second, joints[(i + 1) % count]]);
}

/** @type {(ring: Ring) => Bezier[]} */
function quadratics({ points }) {
  return points.map((point, i) => {
    const from = mix(points.at(i - 1) ?? point, point, 0.5);
    const to = mix(point, points[(i + 1) % points.length], 0.5);
    return [from, mix(from, point, 2 / 3), mix(to, point, 2 / 3), to];
  });
}

/** @type {(ring: Ring) => Handle[]} */
export function handlesOf(ring) {
  const sharp = new Set(ring.corners);
  return beziers(ring).map(([at], i) => ({ at, corner: sharp.has(i), span: ring.spans?.[i] ?? 1 }));
}

/**
 * The one cubic ring that passes through these handles: the inverse of `handlesOf`.
 * @type {(handles: Handle[], hole?: boolean) => Ring}
 */
export function ringThrough(handles, hole = false) {
  const [xs, ys] = [0, 1].map((axis) => controlValues(handles, axis));
  const corners = handles.flatMap(({ corner }, i) => (corner ? [i] : []));
  const spans = corners.length < handles.length ? handles.map(({ span }) => span) : undefined;
  return { points: xs.map((x, i) => [x, ys[i]]), corners, spans, hole };
}

/**
 * One coordinate of the control points. The second derivatives at the handles (zero at corners) solve a cyclic
 * tridiagonal system whose diagonal is twice the rest of its row, so each sweep at least halves the error.
 * @type {(handles: Handle[], axis: number) => number[]}
 */
function controlValues(handles, axis) {
  const count = handles.length;
  const slopes = handles.map(({ at, span }, i) => (handles[(i + 1) % count].at[axis] - at[axis]) / span);
  const bends = new Float64Array(count);
  for (let sweep = 0; sweep < 48; sweep++) {
    for (let i = 0; i < count; i++) {
      if (handles[i].corner) continue;
      const last = (i + count - 1) % count;
      const before = handles[last].span;
      const after = handles[i].span;
      const pull = 6 * (slopes[i] - slopes[last]) - before * bends[last] - after * bends[(i + 1) % count];
      bends[i] = pull / (2 * (before + after));
    }
  }
  return handles.map(({ at, corner, span: after }, i) => {
    if (corner) return at[axis];
    const before = handles[(i + count - 1) % count].span;
    const velocity = slopes[i] - (after * (2 * bends[i] + bends[(i + 1) % count])) / 6;
    return at[axis] + (velocity * (after - before)) / 3 - (bends[i] * before * after) / 6;
  });
}
