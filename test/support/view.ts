import { KIND_NAMES, kindOf, parseObject } from '../../src/kube/kinds.ts';
import { Store } from '../../src/kube/store.ts';
import { configSchema } from './features.ts';

export const NOW = Date.parse('2026-01-05T12:00:00Z');
export const ADMIN = { username: 'kubernetes-admin', groups: ['system:authenticated'] };

export const parsed = (raw) => parseObject(kindOf(raw), raw);

/** A view of exactly these objects, with every kind read at `at`. */
export function viewOf(objects, { saved = false, at = NOW, evidence = {} } = {}) {
  const store = new Store({ saved });
  for (const kind of KIND_NAMES) store.cover({ kind }, { at });
  for (const raw of objects.flat(Infinity)) store.put(kindOf(raw), parsed(raw));
  Object.assign(store.evidence, evidence);
  return store;
}

export const contextOf = (config = {}, now = NOW) => ({ now, settings: configSchema.parse(config) });
