import { InputError } from '../base/errors.ts';
import { hostnameOf } from '../base/urls.ts';
import type { Webhook } from '../engine/installation/installation.ts';
import { GUARD_NAME } from '../kube/marks.ts';

/** Where the API server reaches the guard: the origin of an https URL, or its Service. */
export type Address = `https://${string}` | 'service';

export function parseAddress(advertiseUrl: string | undefined): Address {
  if (advertiseUrl === undefined) return 'service';
  const address = addressIn(advertiseUrl);
  if (address && address !== 'service') return address;
  throw new InputError('--advertise-url: expected https://HOST or https://HOST:PORT, with no path, query or user');
}

export function addressIn(text: string): Address | undefined {
  if (text === 'service') return text;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.protocol === 'https:' && url.href === `${url.origin}/` ? `https://${url.host}` : undefined;
}

/** The name that the API server checks the certificate for. */
export function hostOf(address: Address, namespace: string): string {
  return address === 'service' ? `${GUARD_NAME}.${namespace}.svc` : hostnameOf(address);
}

export function targetOf(address: Address, namespace: string, path: string): Webhook['clientConfig'] {
  return address === 'service'
    ? { service: { namespace, name: GUARD_NAME, port: 443, path } }
    : { url: address + path };
}
