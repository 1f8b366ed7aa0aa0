// Requests whose progress a view shows, and the polling that keeps them fresh.

import { redraw } from "./dom.js";

/** Or a tick that came a moment early would put a poll off until the next. */
const JITTER_MS = 100;
const RETRY_MS = 3000;

export class Query {
  value;
  error;
  busy = false;
  /** When it should next be polled, by `performance.now()`. */
  due = 0;
  #turn = 0;

  /** With `every`, in seconds, a view that lists it among its `feeds` has it loaded again. */
  constructor(load, every = Infinity) {
    Object.assign(this, { load, every });
  }

  /** Sets the interval, and counts it from now. */
  pollEvery(seconds) {
    this.every = seconds;
    this.due = performance.now() + seconds * 1000;
  }

  /** A failure leaves the last value, and of overlapping runs only the latest counts. */
  async run(...args) {
    const turn = ++this.#turn;
    this.busy = true;
    this.pollEvery(this.every);
    const outcome = await this.load(...args).then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (turn === this.#turn) Object.assign(this, outcome, { busy: false });
    if (outcome.error) this.due = Math.min(this.due, performance.now() + RETRY_MS);
    redraw();
  }

  /** For a command, whose last outcome says nothing of the next. */
  async runAfresh(...args) {
    if (this.busy) return;
    this.value = this.error = undefined;
    await this.run(...args);
  }
}

/** Loads the one that has waited longest, so that polls cost the same however many there are. */
export function pollOne(feeds) {
  const waiting = feeds.filter((feed) => !feed.busy && feed.due <= performance.now() + JITTER_MS);
  waiting.sort((a, b) => a.due - b.due)[0]?.run();
}
