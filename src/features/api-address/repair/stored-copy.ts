import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { apiPath } from '../../../kube/api/paths.ts';
import { kindOf, parseObject } from '../../../kube/kinds.ts';
import { GUARD_NAME } from '../../../kube/marks.ts';
import { type AddressCopy, copyIn, copyInSecret } from '../copies.ts';
import type { RepairRecord } from '../repair-record.ts';
import { type Edit, recordPatch, type WholeObject } from './edit.ts';

/** managedFields keeps one time for each manager. With its own manager, a new record does not look like a new address. */
export const RECORD_MANAGER = `${GUARD_NAME}-record`;
const MOST_CONFLICTS = 10;

/** Someone else changed the copy, or the guard may no longer act. */
export class Interrupted extends Error {}

export interface Current {
  whole: WholeObject;
  copy: AddressCopy;
}

/** One copy in the cluster itself, read afresh for every step. */
export class StoredCopy {
  readonly #path: string;

  constructor(
    private readonly client: KubeClient,
    private readonly known: AddressCopy,
    private readonly signal: AbortSignal,
  ) {
    const { apiVersion, kind, metadata } = known.object;
    this.#path = apiPath(apiVersion, `${kind.toLowerCase()}s`, metadata.namespace, metadata.name);
  }

  /** Throws Interrupted unless it still holds `url`. */
  async read(url: string): Promise<Current> {
    const whole = await this.client.get<WholeObject>(this.#path, { signal: this.signal }).catch(ignoring(404));
    if (!whole) throw new Interrupted('someone else changed it meanwhile');
    // Secrets are no kind that a view holds.
    const kind = kindOf(this.known.object);
    const copy = kind ? copyIn(parseObject(kind, whole)) : copyInSecret(whole);
    if (copy?.address?.url !== url) throw new Interrupted('someone else changed it meanwhile');
    return { whole, copy };
  }

  /** Writes a record, and any edit with it, on condition that the copy is as it was read and still holds `url`. */
  async write(url: string, change: (current: Current) => { record: RepairRecord; edit?: Edit }): Promise<RepairRecord> {
    for (let conflicts = 0; conflicts < MOST_CONFLICTS; conflicts++) {
      const current = await this.read(url);
      const { record, edit } = change(current);
      const patch = [
        { op: 'replace', path: '/metadata/resourceVersion', value: current.whole.metadata.resourceVersion },
        ...(edit?.patch ?? []),
        ...recordPatch(current.whole, record),
      ];
      const settings = { query: { fieldManager: edit ? GUARD_NAME : RECORD_MANAGER }, signal: this.signal };
      if (await this.client.patch(this.#path, 'json', patch, settings).catch(ignoring(409))) return record;
    }
    throw new Interrupted('someone else keeps changing it');
  }
}
