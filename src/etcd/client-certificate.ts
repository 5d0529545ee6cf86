import 'reflect-metadata';
import { createPrivateKey, KeyObject } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { GUARD_NAME } from '../kube/marks.ts';
import type { EtcdTls } from './connection.ts';

const CLOCK_SKEW_MS = 5 * 60_000;
const LIFETIME_MS = 3_600_000;
const CURVES: Record<string, string> = { prime256v1: 'P-256', secp384r1: 'P-384', secp521r1: 'P-521' };

/** A client certificate for an hour, signed as KubeadmControlPlane signs its own. The CA's key is not kept. */
export async function issueClientCertificate(caCert: string, caKey: string, now: number): Promise<EtcdTls> {
  const authority = createPrivateKey(caKey);
  const curve = CURVES[authority.asymmetricKeyDetails?.namedCurve ?? ''];
  const algorithm = {
    hash: 'SHA-256',
    ...(curve ? { name: 'ECDSA', namedCurve: curve } : { name: 'RSASSA-PKCS1-v1_5' }),
  };
  const der = new Uint8Array(authority.export({ type: 'pkcs8', format: 'der' }));
  const keys = await crypto.subtle.generateKey({ name: 'ECDSA', namedCurve: 'P-256' }, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${GUARD_NAME}`,
    issuer: new x509.X509Certificate(caCert).subjectName,
    notBefore: new Date(now - CLOCK_SKEW_MS),
    notAfter: new Date(now + LIFETIME_MS),
    publicKey: keys.publicKey,
    signingKey: await crypto.subtle.importKey('pkcs8', der, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { ca: Buffer.from(caCert), cert: Buffer.from(certificate.toString('pem')), key: Buffer.from(key) };
}
