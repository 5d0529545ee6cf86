import type { KubeClient } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { pathTo } from '../kube/api/paths.ts';
import { GUARD_NAME, OWN_LABELS } from '../kube/marks.ts';
import type { Entry } from './entry.ts';
import { AUDIT_LABEL, decodeSegment, encodeSegment, type Segment, type StoredSegment } from './segment.ts';

export interface RingSize {
  slots: number;
  /** Of one ConfigMap, which each write sends whole and etcd keeps until it compacts. */
  bytes: number;
}

const SIZE: RingSize = { slots: 32, bytes: 128 * 1024 };
const MOST_CONFLICTS = 20;

/**
 * The audit history: numbered segments in a fixed set of ConfigMaps, the newest overwriting the oldest. Replicas
 * share it by compare-and-swap.
 */
export class Ring {
  #sequence: number | undefined;

  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string,
    private readonly size = SIZE,
  ) {}

  /** The segments, and the version from which to watch for more. */
  async read(signal?: AbortSignal): Promise<{ segments: Segment[]; resourceVersion: string }> {
    const { items, metadata } = await this.client.get<{
      items: StoredSegment[] | null;
      metadata: { resourceVersion: string };
    }>(pathTo('ConfigMap', this.namespace), { query: { labelSelector: AUDIT_LABEL }, signal, attemptMs: 30_000 });
    return { segments: (items ?? []).map(decodeSegment), resourceVersion: metadata.resourceVersion };
  }

  /** Writing an entry again replaces it, so a write whose answer was lost can be repeated. */
  async append(entries: readonly Entry[], signal: AbortSignal): Promise<void> {
    if (this.#sequence === undefined) {
      const { segments } = await this.read(signal);
      this.#sequence = Math.max(0, ...segments.map(({ sequence }) => sequence));
    }
    let pending = entries;
    let conflicts = 0;
    while (pending.length > 0) {
      const written = await this.#writeSome(this.#sequence, pending, signal);
      if (written === 'full') this.#sequence++;
      else if (written === 'conflict') conflicts++;
      else pending = pending.slice(written);
      if (conflicts > MOST_CONFLICTS) throw new Error('other replicas keep writing the audit history first');
    }
  }

  /** Resolves with how many of `pending` it wrote. */
  async #writeSome(
    sequence: number,
    pending: readonly Entry[],
    signal: AbortSignal,
  ): Promise<number | 'full' | 'conflict'> {
    const { client, namespace, size } = this;
    const name = `${GUARD_NAME}-audit-${String(sequence % size.slots).padStart(2, '0')}`;
    const path = pathTo('ConfigMap', namespace, name);
    const stored = await client.get<StoredSegment>(path, { signal }).catch(ignoring(404));
    const segment = stored && decodeSegment(stored);
    if (segment && segment.sequence > sequence) {
      // The others have gone once round the ring since this replica last wrote.
      this.#sequence = segment.sequence;
      return 'conflict';
    }
    const current = segment?.sequence === sequence ? segment : undefined;
    // After a downgrade, what the newer version wrote is left to age out.
    if (current?.newerFormat) return 'full';

    const lines = new Map(current?.entries.map((entry) => [entry.id, JSON.stringify(entry)]));
    let bytes = Buffer.byteLength([...lines.values()].join('\n'));
    let taken = 0;
    for (const entry of pending) {
      const line = JSON.stringify(entry);
      bytes += Buffer.byteLength(line) + 1 - Buffer.byteLength(lines.get(entry.id) ?? '');
      if (bytes > size.bytes && lines.size > 0) break;
      lines.set(entry.id, line);
      taken++;
    }
    if (taken === 0) return 'full';

    const labels = { ...OWN_LABELS, [AUDIT_LABEL]: 'true' };
    const body = {
      metadata: { name, labels, resourceVersion: stored?.metadata.resourceVersion },
      data: encodeSegment(sequence, [...lines.values()]),
    };
    const written = await (stored
      ? client.replace(path, body, { signal }).catch(ignoring(404, 409))
      : client.create(pathTo('ConfigMap', namespace), body, { signal }).catch(ignoring(409)));
    return written ? taken : 'conflict';
  }
}
