// What happens in the cluster, so that an outage can be shown beside what came just before it.
import type { Entry } from '../../../audit/entry.ts';
import { truncate } from '../../../base/text.ts';
import { isTrue, nameOf } from '../../../kube/objects/fields.ts';
import { isLive, isMirror } from '../../../kube/objects/workloads.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { type Happening, timeOf } from './receipt.ts';

export const MOST_HAPPENINGS = 1000;
const JUST_BEFORE_MS = 30_000;
const MOST_BEFORE = 5;
/** A watch shows a change a moment after a request has already failed by it. */
const SEEN_LATE_MS = 1000;

/** By a key of its own: what to say when it becomes true, and when it stops being so. */
type Facts = Map<string, { begins?: string; ends: string }>;

export class Happenings {
  #facts: Facts | undefined;
  #all: { at: number; what: string }[] = [];

  /** Notes how `view` differs from the last one. */
  observe(view: ClusterView, at: number): void {
    const [old, facts] = [this.#facts, factsOf(view)];
    this.#facts = facts;
    if (!old) return;
    for (const [key, { ends }] of old) if (!facts.has(key)) this.#note(at, ends);
    for (const [key, { begins }] of facts) if (begins && !old.has(key)) this.#note(at, begins);
  }

  decided({ lastAt, outcome, action, object, rule, message }: Entry): void {
    this.#note(Date.parse(lastAt), `the guard, on ${action} ${object}: ${outcome} (${rule}: ${message})`);
  }

  readonly before = (at: number): Happening[] =>
    this.#sorted((one) => one >= at - JUST_BEFORE_MS && one <= at + SEEN_LATE_MS).slice(-MOST_BEFORE);

  list(): Happening[] {
    return this.#sorted(() => true);
  }

  #sorted(keep: (at: number) => boolean): Happening[] {
    const kept = this.#all.filter(({ at }) => keep(at)).sort((a, b) => a.at - b.at);
    return kept.map(({ at, what }) => ({ at: timeOf(at), what }));
  }

  #note(at: number, what: string): void {
    if (this.#all.push({ at, what: truncate(what, 300) }) > MOST_HAPPENINGS) this.#all.shift();
  }
}

function factsOf(view: ClusterView): Facts {
  const facts: Facts = new Map();
  const add = (begins: string, ends: string): unknown => facts.set(begins, { begins, ends });
  for (const node of view.list('Node')) {
    const name = nameOf(node);
    if (node.spec.unschedulable) add(`${name} was cordoned`, `${name} is no longer cordoned`);
    if (isTrue(node.status.conditions, 'Ready')) add(`${name} became Ready`, `${name} is no longer Ready`);
  }
  for (const pod of view.list('Pod').filter((one) => isLive(one) && !isMirror(one))) {
    const where = pod.spec.nodeName ? ` from ${pod.spec.nodeName}` : '';
    facts.set(pod.metadata.uid, { ends: `${nameOf(pod)} was evicted or deleted${where}` });
  }
  for (const { name, member, apiServer } of controlPlaneIn(view).hosts) {
    const [server, etcd] = [`the API server of ${name}`, `the etcd member of ${name}`];
    if (apiServer?.inRotation) add(`${server} entered rotation`, `${server} left rotation`);
    if (member?.down) add(`${etcd} went down`, `${etcd} is no longer reported down`);
  }
  return facts;
}
