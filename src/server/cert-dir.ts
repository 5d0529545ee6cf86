import { existsSync } from 'node:fs';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isPair, type ServingCertificate, splitBundle } from '../base/certificates.ts';
import { causeOf, InputError } from '../base/errors.ts';

/** Reads a folder laid out like a `kubernetes.io/tls` Secret. Without a ca.crt, the end of the chain is trusted. */
export async function readCertDir(dir: string): Promise<ServingCertificate> {
  const read = (name: string): Promise<string> =>
    readFile(join(dir, name), 'utf8').catch((error: unknown) => {
      throw new InputError(`cannot read the certificate in ${dir}: ${causeOf(error)}`);
    });
  const [cert, key] = await Promise.all([read('tls.crt'), read('tls.key')]);
  if (!isPair({ cert, key })) throw new InputError(`${dir}: tls.crt and tls.key are not a PEM certificate and its key`);
  const bundle = existsSync(join(dir, 'ca.crt')) ? await read('ca.crt') : '';
  const authorities = bundle.trim() ? splitBundle(bundle) : splitBundle(cert).slice(-1);
  if (authorities.length === 0) throw new InputError(`${dir}: ca.crt holds no PEM certificate`);
  return { cert, key, authorities };
}

/** Makes a certificate for `hosts`, unless the folder holds any part of one. */
export async function fillCertDir(dir: string, hosts: string[], now: number, lifetime: number): Promise<void> {
  if (['tls.crt', 'tls.key', 'ca.crt'].some((name) => existsSync(join(dir, name)))) return;
  const { issue, makeAuthority } = await import('./issue.ts');
  const authority = await makeAuthority(now, lifetime);
  const { cert, key } = await issue(authority, hosts);
  try {
    await mkdir(dir, { recursive: true });
    await writeFile(join(dir, 'tls.key'), key, { mode: 0o600, flag: 'wx' });
    await writeFile(join(dir, 'tls.crt'), cert);
    await writeFile(join(dir, 'ca.crt'), authority.cert);
  } catch (error) {
    throw new InputError(`cannot write a certificate to ${dir}: ${causeOf(error)}. Pass --cert-dir`);
  }
}
