import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

/** In PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/** A serving certificate, with the certificates that a client must trust to accept it. */
export interface ServingCertificate extends KeyPair {
  authorities: string[];
}

/** The certificates in a PEM bundle, each written the same way every time. Whatever does not parse is left out. */
export function splitBundle(bundle: string): string[] {
  return (bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).flatMap((pem) => {
    try {
      return [new X509Certificate(pem).toString()];
    } catch {
      return [];
    }
  });
}

export function expiryOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

export function coversHost(cert: string, host: string): boolean {
  const parsed = new X509Certificate(cert);
  return (isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host, { subject: 'never' })) !== undefined;
}

export function isSignedBy(cert: string, authority: string): boolean {
  return new X509Certificate(cert).verify(new X509Certificate(authority).publicKey);
}

/** Whether both parse, and belong together. */
export function isPair({ cert, key }: KeyPair): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}
