// SPDX-License-Identifier: Apache-2.0
// Where the data comes from: the page itself, or `pyroprof view`. Both sources have these members,
// and those of the server return null until an answer has come, and then call update().
//
// history()  The profile types, each with its `name` and the `start` and `end` of its time.
// sides()    The profile and the range to show, those of the base if there is one, and `isEstimate`.
// series()   A timeline: `values` for each series and `recorded` seconds, in buckets of `step`.
// spikes()   The largest spikes in a timeline that is complete. Only the server looks for them.

const SERIES_MAX = 9;
const LONG_RANGE = 2 * 3600; // seconds; for more, the server applies the labels, to hold less
const ANSWERS_KEPT = 4;
const NO_SPIKES = [];
const PROGRESS_PERIOD = 300; // milliseconds
const SERVICE_PREFIX = "service_name=";

// The server compares the bytes in the files, which a label with a replaced character has lost.
const exactLabels = (labels) => (labels.some((label) => label.includes("\ufffd")) ? "" : labels.join("\n"));

class FileSource {
  constructor(data) {
    this.profile = new Profile(data);
    this.kinds = [{ name: "", start: data.times?.start, end: data.times?.end }];
    this.title = data.title;
    this.sidesFor = memo((range, base) => {
      const side = (text) => ({ profile: this.profile, range: data.times ? rangeOf(text) : null });
      return { main: side(range), base: side(base).range && side(base) };
    });
    this.seriesFor = memo((column, start, end, most, _labels) => this.addUp(column, start, end, most));
  }

  history() {
    return this;
  }

  sides() {
    return this.sidesFor(state.range, state.base);
  }

  series(kind, [start, end], most) {
    const { types, times } = this.profile.data;
    const { column } = chosenType(this.profile.data, false);
    // One file has a gauge only as it was at the end.
    if (types[column].gauge && times.files < 2) return null;
    return this.seriesFor(column, start, end, most, state.labels);
  }

  spikes() {
    return NO_SPIKES;
  }

  addUp(column, start, end, most) {
    const { profile } = this;
    const { times, samples, services, types } = profile.data;
    const step = Math.ceil((end - start) / most / times.step) * times.step;
    const origin = times.origin + Math.floor((start - times.origin) / times.step) * times.step;
    const count = Math.ceil((end - origin) / step);
    const key = services ? "service_name" : "comm";
    const failedKeys = labelFilter(chosenLabels());
    const spread = (values, from, to, amount) => {
      for (let i = Math.max(Math.floor((from - origin) / step), 0); i < count && origin + i * step < to; i++) {
        values[i] += amount * (Math.min(to, origin + (i + 1) * step) - Math.max(from, origin + i * step)) / (to - from);
      }
    };
    const recorded = new Float64Array(count);
    for (const [from, to] of times.recorded) if (to > from) spread(recorded, from, to, to - from);
    const groups = new Map();
    const scale = types[column].gauge ? profile.recorded() : 1;
    samples.values[column].forEach((value, sample) => {
      const owner = profile.owners[samples.owner[sample]];
      if (!value || failedKeys(owner).some((failed) => failed !== key)) return;
      const values = entryOf(groups, owner.labels.get(key) || "", () => new Float64Array(count));
      profile.eachSpan(sample, column, (from, to, fraction) => spread(values, from, to, scale * value * fraction));
    });
    const all = [...groups].map(([name, values]) => ({ name, values, total: sumOf(values, Number) }))
      .filter(({ total }) => total).sort((a, b) => b.total - a.total);
    const isShown = ({ name }, rank) => rank < SERIES_MAX || chosenLabels().includes(`${key}=${name}`);
    const others = all.filter((group, rank) => !isShown(group, rank));
    const rest = { count: others.length, values: recorded.map((_, i) => sumOf(others, ({ values }) => values[i])) };
    const coarse = Math.max(times.coarse, times.step);
    return { ...types[column], start: origin, end, step, key, recorded, coarse, series: all.filter(isShown), rest, isFiltered: true };
  }
}

// One kind of question to the server. Asking another cancels the one before, there too.
class Request {
  constructor(route) {
    this.route = route;
    this.kept = new Map(); // answers by query, so that Back is quick
  }

  static async get(route, query, signal) {
    const response = await fetch(`${route}${location.search}&${query}`, { signal }).catch(() => {
      throw new Error("The server does not answer. Is pyroprof view still running?");
    });
    if (!response.ok) throw new Error((await response.text()).trim());
    return response.json();
  }

  // Returns the answer if one has come. If @isPartial says so of it, the question is asked again,
  // and then without the parameters of @first.
  ask(parameters, isPartial = () => false, first = {}) {
    const query = String(new URLSearchParams(parameters));
    if (query === this.query) return this.answer;
    this.cancel();
    this.query = query;
    this.answer = this.kept.get(query) || null;
    if (this.answer) return this.answer;
    const { signal } = this.pending = new AbortController();
    const send = (sent) => Request.get(this.route, sent, signal).then((answer) => {
      if (signal.aborted) return;
      this.answer = answer;
      if (isPartial(answer)) {
        send(query);
        return;
      }
      this.pending = null;
      this.kept.set(query, answer);
      if (this.kept.size > ANSWERS_KEPT) this.kept.delete(this.kept.keys().next().value);
    }, (error) => {
      if (!signal.aborted) [this.pending, this.problem] = [null, error.message];
    }).then(() => signal.aborted || update());
    send(new URLSearchParams({ ...parameters, ...first }));
    return null;
  }

  cancel() {
    this.pending?.abort();
    this.query = this.answer = this.pending = this.problem = null;
  }

  forget() {
    this.cancel();
    this.kept.clear();
  }
}

class ServerSource {
  constructor() {
    this.requests = {
      history: new Request("history"),
      timeline: new Request("timeline"),
      spikes: new Request("spikes"),
      main: new Request("profile"),
      base: new Request("profile"),
    };
    this.progress = null; // of the range that the server is reading
    this.sidesFor = memo((main, base) => {
      const shared = base && new Map();
      const side = (answer) => answer && { profile: new Profile(answer.data, shared) };
      return { main: side(main), base: side(base), isEstimate: main.isEstimate || Boolean(base?.isEstimate) };
    });
    setInterval(() => this.askProgress(), PROGRESS_PERIOD);
  }

  get problem() {
    return Object.values(this.requests).find((request) => request.problem)?.problem;
  }

  refresh() {
    for (const request of Object.values(this.requests)) request.forget();
  }

  async askProgress() {
    const isReading = () => this.requests.main.pending || this.requests.base.pending;
    if (!isReading() || this.isAsking) return;
    this.isAsking = true;
    this.progress = await Request.get("progress", "").catch(() => null);
    this.isAsking = false;
    if (isReading()) update();
  }

  history() {
    return this.requests.history.ask({});
  }

  typeName(kind) {
    return chosenType(kind, false).name;
  }

  side(request, kind, text) {
    const range = rangeOf(text);
    // Files are split by the second only for a sample type that is no gauge.
    const type = kind.types.some(({ gauge }) => gauge) ? this.typeName(kind) : "";
    const labels = range && range[1] - range[0] > LONG_RANGE ? exactLabels(chosenLabels()) : "";
    return request.ask({ profile: kind.name, type, range: rangeText(range), labels },
      (answer) => answer.isEstimate, { estimate: 1 });
  }

  sides(kind) {
    const { main, base } = this.requests;
    const compares = Boolean(rangeOf(state.base));
    if (!compares) base.cancel();
    const answers = [this.side(main, kind, state.range), compares && this.side(base, kind, state.base)];
    if (answers.includes(null)) return null;
    if (!main.pending && !base.pending) this.progress = null;
    return this.sidesFor(answers[0], answers[1] || null);
  }

  overTime(kind, window) {
    const labels = exactLabels(chosenLabels().filter((label) => !label.startsWith(SERVICE_PREFIX)));
    return { profile: kind.name, type: this.typeName(kind), range: rangeText(window), labels };
  }

  series(kind, window, buckets) {
    const services = chosenLabels().filter((label) => label.startsWith(SERVICE_PREFIX))
      .map((label) => label.slice(SERVICE_PREFIX.length)).join("\n");
    return this.requests.timeline.ask({ ...this.overTime(kind, window), services, buckets }, (answer) => answer.left);
  }

  spikes(kind, window) {
    return this.requests.spikes.ask(this.overTime(kind, window));
  }
}
