import { count, listOf } from '../../base/text.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import type { ClusterView } from '../../kube/view.ts';
import { isCutOff } from './consumers.ts';
import type { AddressCopy } from './copies.ts';
import type { Probe } from './evidence.ts';
import { probeOf, siteOf, type Vantage, wantedAt } from './site.ts';

export interface InventoryRow {
  object: string;
  field: string;
  address?: string;
  result: Probe['result'] | 'local-proxy' | 'unreadable' | 'not-probed';
  note?: string;
}

export interface Inventory {
  wanted?: { url: string; source: string };
  rows: InventoryRow[];
}

/** Every copy of one cluster's address, with what a probe of it found. */
export function inventoryOf(view: ClusterView, vantage: Vantage): Inventory {
  const site = siteOf(view, vantage);
  const wanted = wantedAt(site);
  const rows = site.copies.map((copy) => rowOf(view, copy));
  return {
    wanted: wanted && { url: wanted.url, source: wanted.source },
    rows: rows.length > 0 ? [...rows, kubeletRow(view)] : [],
  };
}

function rowOf(view: ClusterView, { object, field, address, problem, indirect }: AddressCopy): InventoryRow {
  const row = { object: nameOf(object), field, address: address?.url };
  if (!address) return { ...row, result: 'unreadable', note: problem };
  if (indirect) return { ...row, result: 'local-proxy' };
  const probe = probeOf(view, address);
  const names = probe?.names && `the certificate covers ${listOf(probe.names, 20)}`;
  return {
    ...row,
    result: probe?.result ?? 'not-probed',
    note: names ?? (address.serverName && `as ${address.serverName}`),
  };
}

function kubeletRow(view: ClusterView): InventoryRow {
  const silent = view.list('Node').filter(isCutOff);
  const note = `on each node's disk${silent.length > 0 ? `; ${count(silent.length, 'node')} not reporting` : ''}`;
  return { object: 'kubelets', field: 'kubelet.conf', result: 'not-probed', note };
}
