import { Api, Daemon, type Lab, until } from '../lab/index.ts';

export interface Peer {
  url: string;
  pid: number;
}

/** A webhook that allows everything, to compare with. */
export async function startBareWebhook(lab: Lab): Promise<Peer> {
  const { site } = lab;
  const host = site.address();
  const { certFile, keyFile } = site.writeKeyPair('bare', await site.ca.issue({ commonName: 'bare', names: [host] }));
  const env = { HOST: host, SSL_CERT_PATH: certFile, SSL_KEY_PATH: keyFile };
  const script = new URL('bare-webhook.js', import.meta.url).pathname;
  const daemon = new Daemon({ command: [process.execPath, script], logFile: site.path('bare.log'), env });
  site.onStop(() => daemon.kill());
  daemon.start();
  const url = `https://${host}:8443/validate`;
  const probe = {
    request: { uid: 'probe', operation: 'CREATE', kind: {}, object: { metadata: {} }, oldObject: { metadata: {} } },
  };
  await until('the bare webhook to answer', () => post(url, site.ca.cert, probe)).catch((error: Error) => {
    throw new Error(`${error.message}\n${daemon.tail()}`);
  });
  return { url, pid: daemon.pid ?? 0 };
}

/** Posts one review, and resolves with whether it was allowed. */
async function post(url: string, ca: string, review: object): Promise<{ allowed: boolean }> {
  const client = Api.connect(url, ca, { token: 'none' });
  try {
    const answer = await client.request<{ response: { allowed: boolean } }>('POST', '', { body: review });
    if (!answer.ok) throw new Error(`${answer.status} ${answer.message}`);
    return answer.body.response;
  } finally {
    client.close();
  }
}
